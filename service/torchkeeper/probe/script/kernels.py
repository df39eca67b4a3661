"""The work that is timed, shaped like the parts of an image or video model. Changing it means a new VERSION."""

from __future__ import annotations

import math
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
    """`shrink` divides the image's sides: 1 for large cards, 2 and 4 for smaller ones."""

    def __init__(self, torch: Any, device: str, shrink: int, has_bf16: bool) -> None:
        self.torch, self.device, self.shrink, self.has_bf16 = torch, device, shrink, has_bf16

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
        """Light work follows each large matmul, whose draw of power would lower the clock for the next kernel."""
        torch, shrink = self.torch, self.shrink
        half, single = torch.float16, torch.float32
        video = torch.bfloat16 if self.has_bf16 else half
        small, medium, large = 128 // shrink, 256 // shrink, 512 // shrink
        suite = {
            "launch": self.launch,
            "copy-device": lambda: self.copy(128 if shrink < 4 else 64),
            "matmul-fp32": lambda: self.matmul(2048 if shrink == 1 else 1024, single),
            "matmul-fp16": lambda: self.matmul(4096 // shrink, half),
            "allocation": self.allocation,
            "matmul-bf16": lambda: self.matmul(4096 // shrink, torch.bfloat16),
            "copy-to-device": lambda: self.copy(16, from_host=True),
            "conv2d-unet": lambda: self.conv((2, 320, small, small), 320, half),
            "conv2d-unet-nhwc": lambda: self.conv((2, 320, small, small), 320, half, channels_last=True),
            "conv2d-vae": lambda: self.conv((1, 256, medium, medium), 256, half),
            "conv2d-vae-fp32": lambda: self.conv((1, 512, small, small), 512, single),
            "conv2d-upscaler": lambda: self.conv((2, 64, large, large), 32, half),
            "conv3d-video": lambda: self.conv((1, 96, 5, small, small), 96, video),
            "attention": lambda: self.attention((2, 10, 4096 // shrink, 64), half),
        }
        return {name: build for name, build in suite.items() if self.has_bf16 or name != "matmul-bf16"}

    def for_cpu(self) -> dict[str, Callable[[], Work]]:
        single = self.torch.float32
        return {
            "launch": self.launch,
            "allocation": self.allocation,
            "matmul-fp32": lambda: self.matmul(320, single),
            "conv2d-unet": lambda: self.conv((2, 96, 16, 16), 96, single),
            "conv2d-unet-nhwc": lambda: self.conv((2, 96, 16, 16), 96, single, channels_last=True),
            "conv2d-vae": lambda: self.conv((1, 64, 32, 32), 64, single),
            "conv2d-upscaler": lambda: self.conv((2, 64, 32, 32), 32, single),
            "conv3d-video": lambda: self.conv((2, 32, 4, 16, 16), 32, single),
            "attention": lambda: self.attention((1, 4, 256, 64), single),
            "copy-device": lambda: self.copy(4),
        }
