"""MIOpen's convolutions crash on this card and build."""

from torchkeeper.knowledge import derive
from torchkeeper.knowledge.amd import MIOPEN_SWITCH
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome, lines


def judge(facts: Facts) -> Outcome:
    if derive.backend(facts) != "rocm":
        return PASS if derive.backend(facts) else UNKNOWN
    failure = next((item for item in derive.core_failures(facts) if item.step.startswith("kernel:conv")), None)
    line = derive.error_line(facts, r"miopenStatus(UnknownError|InternalError)")
    if derive.error_line(facts, r"Segmentation fault") and derive.error_line(facts, r"in _conv_forward"):
        line = "The log shows a segmentation fault inside a convolution."
    if failure is None and line is None:
        return PASS if facts.probe else UNKNOWN
    by_hand = offers.manual(
        "Turn MIOpen off in the app",
        "Look in the app's settings for cuDNN or MIOpen and turn it off. A newer ROCm build of torch may also help.",
    )
    return Finding(
        "error",
        "AMD's convolution library (MIOpen) crashes on this card",
        "The app closes or fails while decoding or upscaling an image.",
        lines(failure.message if failure else line),
        (offers.drop_variables([MIOPEN_SWITCH]) if derive.variables(facts).get(MIOPEN_SWITCH) == "1" else by_hand,),
        covers=(*NO_GPU, "miopen-defaults"),
    )
