"""The work that is timed, shaped like the parts of an image or video model: one Spec for each kernel.

Changing a kernel's work means a new VERSION, which starts new baselines.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Callable, NamedTuple

VERSION = 1


class Work(NamedTuple):
    run: Callable[[], Any]
    # Takes run's output; gives a corner of it, and that corner worked out in float64 on the CPU.
    corner: Callable[[Any], tuple[Any, Any]] | None = None
    flops: float | None = None
    on_host: bool = False
    moved_bytes: int | None = None  # its inputs and its output


def exact(tensor: Any) -> Any:
    return tensor.cpu().double()


def is_out_of_memory(error: BaseException) -> bool:
    return "out of memory" in str(error).lower() or "ALLOC_FAILED" in str(error)


class Kernels:
    """Builds each kind of work, with its FLOPs, its bytes and its reference result.

    `shrink` divides the image's sides: 1 for large cards, 2 and 4 for smaller ones.
    """

    def __init__(self, torch: Any, device: str, shrink: int, has_bf16: bool) -> None:
        self.torch = torch
        self.device = device
        self.shrink = shrink
        self.has_bf16 = has_bf16
        self.half, self.single = torch.float16, torch.float32
        self.brain = torch.bfloat16 if has_bf16 else self.half
        self.small = 128 // shrink
        self.medium = 256 // shrink
        self.large = 512 // shrink
        # A smaller card's rating needs one matmul at full size, in the precision that apps use on that card.
        self.needs_full_size = False
        self.apps_half = self.half

    def random(self, shape: tuple[int, ...], dtype: Any, scale: float = 1.0) -> Any:
        return self.torch.empty(shape, dtype=dtype, device=self.device).normal_(0, scale)

    def matmul(self, side: int, dtype: Any) -> Work:
        left, right = self.random((side, side), dtype), self.random((side, side), dtype, side**-0.5)
        return Work(
            lambda: self.torch.matmul(left, right),
            lambda out: (out[:8, :8], self.torch.matmul(exact(left[:8]), exact(right[:, :8]))),
            2.0 * side**3,
        )

    def conv(self, shape: tuple[int, ...], outputs: int, dtype: Any, channels_last: bool = False) -> Work:
        sides = len(shape) - 2
        convolve = self.torch.nn.functional.conv3d if sides == 3 else self.torch.nn.functional.conv2d
        image = self.random(shape, dtype)
        weight = self.random((outputs, shape[1]) + (3,) * sides, dtype, (shape[1] * 3**sides) ** -0.5)
        if channels_last:
            image, weight = (item.contiguous(memory_format=self.torch.channels_last) for item in (image, weight))

        def corner(out: Any) -> tuple[Any, Any]:
            patch = image[(slice(1), slice(None)) + (slice(4),) * sides]
            return out[(slice(1), slice(8)) + (slice(1, 3),) * sides], convolve(exact(patch), exact(weight[:8]))

        return Work(lambda: convolve(image, weight, padding=1), corner, 2.0 * math.prod(shape) * outputs * 3**sides)

    def plain_attention(self, head_size: int) -> Callable[[Any, Any, Any], Any]:
        matmul, scale = self.torch.matmul, head_size**-0.5
        return lambda query, key, value: matmul(matmul(query * scale, key.transpose(-2, -1)).softmax(-1), value)

    def attention(self, shape: tuple[int, ...], dtype: Any) -> Work:
        torch = self.torch
        query, key, value = (self.random(shape, dtype) for _ in range(3))
        plain = self.plain_attention(shape[-1])
        attend = getattr(torch.nn.functional, "scaled_dot_product_attention", None)
        fits = [attend is not None]

        def run() -> Any:
            if attend and fits[0]:
                try:
                    return attend(query, key, value)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    fits[0] = False
            # With no fused kernel, the same work goes one head at a time to stay within the memory limit.
            heads = [(slice(b, b + 1), slice(h, h + 1)) for b in range(shape[0]) for h in range(shape[1])]
            return torch.cat([(attend or plain)(query[head], key[head], value[head]) for head in heads])

        return Work(
            run,
            lambda out: (out[0, 0, :4], plain(exact(query[0, 0, :4]), exact(key[0, 0]), exact(value[0, 0]))),
            4.0 * math.prod(shape) * shape[2],
            moved_bytes=4 * math.prod(shape) * (4 if self.device == "cpu" else 2),
        )

    def copy(self, megabytes: int, from_host: bool = False) -> Work:
        torch, count = self.torch, megabytes * 2**20
        target = torch.empty((count,), dtype=torch.uint8, device=self.device)
        source = torch.empty((count,), dtype=torch.uint8, device="cpu" if from_host else self.device)
        if self.device == "cpu":
            source.fill_(1)  # untouched pages would all be one page of zeros
        if from_host:
            source = source.pin_memory()
        on_host = from_host or self.device == "cpu"
        return Work(lambda: target.copy_(source, non_blocking=True), on_host=on_host, moved_bytes=2 * count)

    def launch(self) -> Work:
        tiny = self.random((16,), self.torch.float32)
        return Work(tiny.neg_, on_host=True)

    def allocation(self) -> Work:
        return Work(lambda: self.torch.empty((2**20,), dtype=self.torch.uint8, device=self.device), on_host=True)

    def for_card(self) -> dict[str, Callable[[], Work]]:
        in_turn = sorted(SPECS, key=lambda spec: spec.turn)
        return {spec.name: partial(spec.on_card, self) for spec in in_turn if spec.runs_if(self)}

    def for_cpu(self) -> dict[str, Callable[[], Work]]:
        in_turn = sorted(SPECS, key=lambda spec: spec.cpu_turn or spec.turn)
        return {spec.name: partial(spec.on_cpu, self) for spec in in_turn if spec.on_cpu}


class Spec(NamedTuple):
    name: str  # begins with matmul, conv, attention or copy if the rating counts it as that part
    label: str
    on_card: Callable[[Kernels], Work]
    on_cpu: Callable[[Kernels], Work] | None = None
    used_by: tuple[str, ...] = ()  # the blocks that do this work too
    # Light work follows each large matmul, whose draw of power would lower the clock for the next kernel.
    turn: float = math.inf
    cpu_turn: float | None = None  # where it differs
    is_attention: bool = False  # cuDNN makes a plan for it, which serves only the thread that asked
    loads: str | None = None  # kernels that name the same part of cuBLAS or cuDNN load it in one thread
    runs_if: Callable[[Kernels], bool] = lambda k: True
    warm_up_s: float = 0.003


UNET = "block-unet"
VAE = "block-vae"
DIT = "block-dit"
EVERY_BLOCK = (UNET, VAE, DIT)
# In the order in which they are shown.
SPECS = (
    Spec(
        "matmul-fp16",
        "matrix maths (fp16)",
        on_card=lambda k: k.matmul(4096 // k.shrink, k.half),
        used_by=(UNET, DIT),
        turn=4,
        loads="fp16 matmul",
    ),
    Spec(
        "matmul-bf16",
        "matrix maths (bf16)",
        on_card=lambda k: k.matmul(4096 // k.shrink, k.brain),
        used_by=(DIT,),
        turn=6,
        loads="bf16 matmul",
        runs_if=lambda k: k.has_bf16,
    ),
    Spec(
        "matmul-fp32",
        "matrix maths (fp32)",
        on_card=lambda k: k.matmul(2048 if k.shrink == 1 else 1024, k.single),
        on_cpu=lambda k: k.matmul(320, k.single),
        turn=3,
        loads="fp32 matmul",
    ),
    Spec(
        "matmul-large",
        "matrix maths (large)",
        on_card=lambda k: k.matmul(4096, k.apps_half),
        used_by=(UNET, DIT),
        turn=15,
        runs_if=lambda k: k.needs_full_size,
    ),
    Spec(
        "conv2d-unet",
        "UNet convolution",
        on_card=lambda k: k.conv((2, 320, k.small, k.small), 320, k.half),
        on_cpu=lambda k: k.conv((2, 96, 16, 16), 96, k.single),
        used_by=(UNET,),
        turn=8,
        loads="fp16 convolution",
    ),
    Spec(
        "conv2d-unet-nhwc",
        "UNet convolution (channels last)",
        on_card=lambda k: k.conv((2, 320, k.small, k.small), 320, k.half, channels_last=True),
        on_cpu=lambda k: k.conv((2, 96, 16, 16), 96, k.single, channels_last=True),
        used_by=(UNET,),
        turn=9,
        loads="fp16 convolution",
    ),
    Spec(
        "conv2d-vae",
        "VAE convolution",
        on_card=lambda k: k.conv((1, 256, k.medium, k.medium), 256, k.half),
        on_cpu=lambda k: k.conv((1, 64, 32, 32), 64, k.single),
        used_by=(VAE,),
        turn=10,
        loads="fp16 convolution",
    ),
    Spec(
        "conv2d-vae-fp32",
        "VAE convolution (fp32)",
        on_card=lambda k: k.conv((1, 512, k.small, k.small), 512, k.single),
        turn=11,
        loads="other convolution",
    ),
    Spec(
        "conv2d-upscaler",
        "upscaler convolution",
        on_card=lambda k: k.conv((2, 64, k.large, k.large), 32, k.half),
        on_cpu=lambda k: k.conv((2, 64, 32, 32), 32, k.single),
        turn=12,
        loads="fp16 convolution",
    ),
    Spec(
        "conv3d-video",
        "video convolution",
        on_card=lambda k: k.conv((1, 96, 5, k.small, k.small), 96, k.brain),
        on_cpu=lambda k: k.conv((2, 32, 4, 16, 16), 32, k.single),
        turn=13,
        loads="other convolution",
    ),
    Spec(
        "attention",
        "attention",
        on_card=lambda k: k.attention((2, 10, 4096 // k.shrink, 64), k.half),
        on_cpu=lambda k: k.attention((1, 4, 256, 64), k.single),
        used_by=(UNET, DIT),
        turn=14,
        is_attention=True,
    ),
    Spec(
        "copy-device",
        "memory copy",
        on_card=lambda k: k.copy(128 if k.shrink < 4 else 64),
        on_cpu=lambda k: k.copy(4),
        used_by=EVERY_BLOCK,
        turn=2,
        cpu_turn=15,
        warm_up_s=0.04,  # the first real work brings the card up from its idle clocks, and this takes little power
    ),
    Spec("copy-to-device", "upload to the card", on_card=lambda k: k.copy(16, from_host=True), turn=7),
    Spec("launch", "starting small operations", Kernels.launch, Kernels.launch, used_by=EVERY_BLOCK, turn=1),
    Spec(
        "allocation",
        "memory allocation",
        Kernels.allocation,
        Kernels.allocation,
        used_by=EVERY_BLOCK,
        turn=5,
        cpu_turn=2,
    ),
)
