"""Times slices of whole jobs under two of the app's settings, in turns.

The speed test's blocks are cut to fit any card. These have the true sizes, on which the gain of another attention
depends. tests/benchmarks/tune.py holds them against real jobs.
"""

from __future__ import annotations

import statistics
import time
from typing import Any, Callable

Run = Callable[[], Any]
KINDS = {"sdxl": "SDXL pictures", "flux": "Flux pictures", "large": "Video and large pictures"}
_FLUX_TOKENS = {
    "flux": 4608,
    "large": 16896,
}  # at 1024 pixels; and at 2048, which is about as many as a short video has
_TURNS = {"sdxl": 25, "flux": 9, "large": 9}  # on a fast card SDXL waits for the CPU, which is less even
_SAMPLE_S = 0.03
# Of a module that does nothing, for each layer. They take as long as ComfyUI's own Python, which a fast card waits for.
_LAYER_CALLS = 360


class Steps:
    """Builds a slice of a sampling step under one setting, which is a model.JobSetting."""

    def __init__(self, blocks: Any, suite: Any, accelerators: Any, setting: dict[str, Any]) -> None:
        self.blocks, self.suite, self.accelerators, self.setting = blocks, suite, accelerators, setting
        self.torch, self.functional = suite.torch, suite.torch.nn.functional
        self.kitchen: Any = None

    def switch(self) -> None:
        backends = self.torch.backends
        backends.cudnn.benchmark = self.setting["cudnn_search"]
        # torch would use one side's convolutions for both. It keeps them apart by this, which does nothing in fp16.
        backends.cudnn.allow_tf32 = not self.setting["cudnn_search"]
        if hasattr(getattr(backends.cuda, "matmul", None), "allow_fp16_accumulation"):
            backends.cuda.matmul.allow_fp16_accumulation = self.setting["fp16_accumulation"]
        if self.setting["kitchen"]:
            self.kitchen = self.accelerators.kitchen(self.setting["kitchen"])

    def attention(self, has_tokens_first: bool) -> Any:
        if self.setting["attention"]:
            return self.accelerators.attention(self.setting["attention"], has_tokens_first)
        return self.accelerators.plain_attention(self.torch, self.setting["first_attention"])

    def sdxl(self) -> Run:
        """A tenth of a step at 1024 pixels, for the prompt and the negative one."""
        half, attend = self.suite.apps_half, self.attention(True)
        parts = [
            self.blocks.resnet((2, 320, 128, 128), half),
            self.blocks.transformer(4096, 10, half, 1, attend, batch=2),
            self.blocks.resnet((2, 1280, 32, 32), half),
            self.blocks.transformer(1024, 20, half, 6, attend, batch=2),
        ]
        idle = self.torch.nn.Identity()

        def run() -> None:
            for part in parts:
                part()
            for _ in range(7 * _LAYER_CALLS):
                idle(None)

        return run

    def rotated(self, heads: Any, turns: Any) -> Any:
        if self.kitchen:
            return self.kitchen.apply_rope1(heads, turns)
        pairs = heads.float().reshape(1, 24, -1, 64, 1, 2)
        turned = (turns[..., 0] * pairs[..., 0]).addcmul_(turns[..., 1], pairs[..., 1])
        return turned.reshape(1, 24, -1, 128).type_as(heads)

    def flux(self, tokens: int) -> Run:
        """One of Flux's 57 blocks. With fp16 accumulation, the app runs it in fp16."""
        functional, random, width = self.functional, self.suite.random, 3072
        dtype = self.suite.half if self.setting["fp16_accumulation"] else self.suite.brain
        latent, modulation = random((1, tokens, width), dtype), random((1, 1, width), dtype)
        up, down = self.blocks.weight(width * 7, width, dtype), self.blocks.weight(width, width * 5, dtype)
        bias, scale = random((width * 7,), dtype), random((128,), dtype)
        turns, attend = random((1, 1, tokens, 64, 2, 2), self.suite.single), self.attention(False)
        norm = getattr(functional, "rms_norm", functional.layer_norm)

        def run() -> None:
            expanded = functional.linear(
                modulation.addcmul(functional.layer_norm(latent, (width,)), modulation), up, bias
            )
            heads = expanded[..., : width * 3].view(1, tokens, 3, 24, 128).permute(2, 0, 3, 1, 4)
            query, key = (self.rotated(norm(heads[index], (128,), scale), turns) for index in range(2))
            attended = attend(query, key, heads[2]).transpose(1, 2).reshape(1, tokens, width)
            both = self.torch.cat((attended, functional.gelu(expanded[..., width * 3 :])), 2)
            output = latent + modulation * functional.linear(both, down)
            if dtype is self.suite.half:
                output.nan_to_num()

        return run

    def seconds(self, run: Run, calls: int) -> float:
        self.switch()
        started = time.perf_counter()
        for _ in range(calls):
            run()
        self.torch.cuda.synchronize()
        return (time.perf_counter() - started) / calls

    def build(self, kind: str) -> Run:
        run = self.flux(_FLUX_TOKENS[kind]) if kind in _FLUX_TOKENS else self.sdxl()
        self.seconds(run, 2)
        return run


def compare(kind: str, present: Steps, other: Steps) -> dict[str, Any]:
    """Taking turns lets a change in the card's clock or the host's load touch both alike."""
    present.torch.cuda.empty_cache()
    sides = [(steps, steps.build(kind)) for steps in (present, other)]
    calls = max(round(_SAMPLE_S / present.seconds(sides[0][1], 1)), 1)
    times: list[list[float]] = [[], []]
    for turn in range(_TURNS[kind]):
        for side in (1, 0) if turn % 2 else (0, 1):
            steps, run = sides[side]
            times[side].append(steps.seconds(run, calls))
    ratios = [round(after / before, 4) for before, after in zip(*times)]
    return {"seconds": statistics.median(times[0]), "ratios": ratios}
