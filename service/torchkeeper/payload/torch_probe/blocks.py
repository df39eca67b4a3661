"""Slices of real models, with the norms and elementwise work that lie between their large kernels.

Each mixes its parts as the whole model does, so it slows down by about as much: tests/benchmarks/models.py checks that.
Layers share their weights to save memory. Changing the work means a new kernels.VERSION.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, NamedTuple

Run = Callable[[], Any]


class Blocks:
    """Builds the blocks. `kernels` is the module of that name, and `suite` its Kernels."""

    def __init__(self, kernels: Any, suite: Any) -> None:
        self.kernels = kernels
        self.random = suite.random
        self.plain_attention = suite.plain_attention
        self.torch = suite.torch
        self.functional = suite.torch.nn.functional

    def weight(self, outputs: int, inputs: int, dtype: Any) -> Any:
        return self.random((outputs, inputs), dtype, inputs**-0.5)

    def attention(self, heads: int, head_size: int) -> Callable[[Any, Any, Any], Any]:
        """The attention function for a block.

        With no fused kernel it takes gigabytes, so the heads then go in as many turns as it takes to fit.
        """
        attend = getattr(self.functional, "scaled_dot_product_attention", self.plain_attention(head_size))
        at_once = heads

        def run(*inputs: Any) -> Any:
            nonlocal at_once
            while True:
                try:
                    if at_once == heads:
                        return attend(*inputs)
                    turns = zip(*(item.split(at_once, 1) for item in inputs))
                    return self.torch.cat([attend(*turn) for turn in turns], 1)
                except RuntimeError as error:
                    if at_once == 1 or not self.kernels.is_out_of_memory(error):
                        raise
                    at_once = max(at_once // 6, 1)  # well within the limit, where the allocator need not keep freeing

        return run

    def resnet(self, shape: tuple[int, ...], dtype: Any) -> Run:
        """All that a VAE decoder does at full size, and a UNet's convolutions."""
        functional, channels = self.functional, shape[1]
        image, scale = self.random(shape, dtype), self.random((channels,), dtype)
        weight = self.random((channels, channels, 3, 3), dtype, (channels * 9) ** -0.5)

        def run() -> Any:
            hidden = image
            for _ in range(2):
                hidden = functional.silu(functional.group_norm(hidden, 32, scale, scale), inplace=True)
                hidden = functional.conv2d(hidden, weight, scale, padding=1)
            return image + hidden

        return run

    def transformer(self, tokens: int, heads: int, dtype: Any, layers: int, attend: Any, batch: int = 1) -> Run:
        """As in SDXL: layers that also attend to a prompt."""
        functional, linear = self.functional, self.functional.linear
        width = heads * 64
        latent, prompt = self.random((batch, tokens, width), dtype), self.random((batch, 77, width), dtype)
        square, scale = self.weight(width, width, dtype), self.random((width,), dtype)
        up, down = self.weight(width * 8, width, dtype), self.weight(width, width * 4, dtype)
        up_bias = self.random((width * 8,), dtype)

        def norm(hidden: Any) -> Any:
            return functional.layer_norm(hidden, (width,), scale, scale)

        def output(hidden: Any, weight: Any) -> Any:
            """The calls that change nothing here count too: on a fast card, SDXL waits for the CPU."""
            return functional.dropout(linear(hidden.to(dtype).contiguous(), weight, scale), training=False)

        def attention(hidden: Any, source: Any) -> Any:
            inputs = (
                linear(item, square).view(batch, -1, heads, 64).transpose(1, 2) for item in (hidden, source, source)
            )
            return output(attend(*inputs).transpose(1, 2).reshape(batch, -1, width), square)

        def run() -> Any:
            hidden = latent
            for _ in range(layers):
                normed = norm(hidden)
                hidden = hidden + attention(normed, normed)
                hidden = hidden + attention(norm(hidden), prompt)
                expanded = linear(norm(hidden), up, up_bias)
                hidden = hidden + output(expanded[..., : width * 4] * functional.gelu(expanded[..., width * 4 :]), down)
            return hidden

        return run

    def unet(self, tokens: int, heads: int, side: int, dtype: Any, layers: int = 4) -> Run:
        transformer = self.transformer(tokens, heads, dtype, layers, self.attention(heads, 64))
        resnet = self.resnet((1, heads * 32, side, side), dtype)

        def run() -> Any:
            resnet()
            return transformer()

        return run

    def dit(self, tokens: int, heads: int, dtype: Any) -> Run:
        """As in Flux, at half its width. Four MLPs make up the share of matrix maths that the narrowing takes away."""
        functional, linear = self.functional, self.functional.linear
        width = heads * 128
        latent, modulation = self.random((1, tokens, width), dtype), self.random((1, 1, width), dtype)
        turn, square = self.random((tokens, 128), self.torch.float32), self.weight(width, width, dtype)
        up, down = self.weight(width * 3, width, dtype), self.weight(width, width * 3, dtype)
        attend = self.attention(heads, 128)

        def modulated(hidden: Any) -> Any:
            return functional.layer_norm(hidden, (width,)) * modulation + modulation

        def split(hidden: Any) -> Any:
            return linear(hidden, square).view(1, tokens, heads, 128).transpose(1, 2)

        def rotated(hidden: Any) -> Any:
            """RMSNorm and the rotary embedding, which models work out in fp32."""
            exact = hidden.float()
            exact = exact * (exact * exact).mean(-1, keepdim=True).rsqrt()
            return (exact * turn + exact).to(dtype)

        def run() -> Any:
            normed = modulated(latent)
            attended = attend(rotated(split(normed)), rotated(split(normed)), split(normed))
            hidden = latent + modulation * linear(attended.transpose(1, 2).reshape(1, tokens, width), square)
            normed = modulated(hidden)
            for _ in range(4):
                hidden = hidden + linear(functional.gelu(linear(normed, up)), down)
            return hidden

        return run

    def _work(self, build: Callable[..., Run], *size: Any) -> Callable[[], Any]:
        return lambda: self.kernels.Work(build(self, *size))

    def for_card(self, shrink: int, half: Any, brain: Any) -> dict[str, Callable[[], Any]]:
        """`half` and `brain` are what apps use on this card for fp16 and bf16 models."""
        return {spec.name: self._work(spec.on_card, shrink, half, brain) for spec in SPECS}

    def for_cpu(self) -> dict[str, Callable[[], Any]]:
        return {spec.name: self._work(spec.on_cpu, self.torch.float32) for spec in SPECS}

    def attention_calls(self, shrink: int, half: Any, brain: Any) -> dict[str, Run]:
        return {spec.name: partial(spec.attends, self, shrink, half, brain) for spec in SPECS if spec.attends}

    def attend_once(self, tokens: int, heads: int, size: int, dtype: Any, *other_sources: int) -> None:
        for count in (tokens, *other_sources):
            query, source = (self.random((1, n, heads, size), dtype).transpose(1, 2) for n in (tokens, count))
            self.functional.scaled_dot_product_attention(query, source, source)
        self.elementwise(dtype)  # cuBLAS sets itself up for each thread

    def elementwise(self, *dtypes: Any) -> None:
        """One call of each small operation in the transformer blocks."""
        for dtype in dtypes:
            item = self.functional.gelu(self.functional.layer_norm(self.random((8, 64), dtype), (64,)))
            self.functional.linear(item, item, self.random((8,), dtype))
            (item * item + item).neg_().float().mean(-1).rsqrt().to(dtype)


class Spec(NamedTuple):
    name: str  # begins with block-
    label: str
    on_card: Callable[[Blocks, int, Any, Any], Run]  # takes the arguments of `Blocks.for_card`
    on_cpu: Callable[[Blocks, Any], Run]
    attends: Callable[[Blocks, int, Any, Any], None] | None = None  # its attention alone, in the same shapes
    loads: str | None = None  # the rest is as in kernels.Spec
    warm_up_s: float = 0.003


SPECS = (
    Spec(
        "block-unet",
        "SDXL-like steps",
        on_card=lambda b, shrink, half, brain: b.unet(1280 // shrink, 20, 72 // shrink, half),
        on_cpu=lambda b, single: b.unet(64, 2, 10, single, layers=1),
        attends=lambda b, shrink, half, brain: b.attend_once(1280 // shrink, 20, 64, half, 77),
    ),
    Spec(
        "block-vae",
        "VAE decodes",
        on_card=lambda b, shrink, half, brain: b.resnet((1, 256, 320 // shrink, 320 // shrink), half),
        on_cpu=lambda b, single: b.resnet((1, 64, 24, 24), single),
        loads="other convolution",
    ),
    Spec(
        "block-dit",
        "Flux-like steps",
        on_card=lambda b, shrink, half, brain: b.dit(4608 // shrink, 12, brain),
        on_cpu=lambda b, single: b.dit(96, 1, single),
        attends=lambda b, shrink, half, brain: b.attend_once(4608 // shrink, 12, 128, brain),
    ),
)
