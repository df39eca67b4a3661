"""The CPU hands out work more slowly than the card finishes it."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import duration

_SLOW_LAUNCH_S = 10e-6
_SMALL_LAYER_FLOPS = 0.5e9


def judge(facts: Facts) -> Judgement:
    measurement = facts.measurement
    if measurement is None or measurement.inconclusive or not measurement.on_gpu:
        return UNKNOWN
    launch = measurement.kernels.get("launch")
    matmul = measurement.kernels.get("matmul-fp16")
    if launch is None or matmul is None or not matmul.flops:
        return UNKNOWN
    layer_s = _SMALL_LAYER_FLOPS / matmul.flops * matmul.median_s
    if launch.median_s < max(_SLOW_LAUNCH_S, layer_s):
        return PASS
    cpu = facts.hardware.cpu if facts.hardware and facts.hardware.cpu else "The CPU"
    return Finding(
        "info",
        "With small models the card waits for the CPU",
        "Small images, small batches and text generation leave the card partly idle. Large jobs are not affected.",
        (f"{cpu} takes {duration(launch.median_s)} to start a step that the card does in {duration(layer_s)}.",),
        (manual("Give the card larger pieces", "Use larger batches, and set the power plan to high performance."),),
    )


RULE = Rule("launch-bound", judge)
