"""MIOpen's convolutions crash on this card and build."""

from torchkeeper.diagnose.offers.hook import drop_variables
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.apps.comfyui import MIOPEN_SWITCH
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) != "rocm":
        return PASS if fact_queries.backend(facts) else UNKNOWN
    failure = next((item for item in fact_queries.core_failures(facts) if item.step.startswith("kernel:conv")), None)
    line = fact_queries.known_line(facts, "miopen-crash")
    segfault = fact_queries.known_line(facts, "miopen-crash", "segfault")
    if segfault and fact_queries.known_line(facts, "miopen-crash", "convolution"):
        line = "The log shows a segmentation fault inside a convolution."
    if failure is None and line is None:
        return PASS if facts.probe else UNKNOWN
    by_hand = manual(
        "Turn MIOpen off in the app",
        "Look in the app's settings for cuDNN or MIOpen and turn it off. A newer ROCm build of torch may also help.",
    )
    return Finding(
        "error",
        "AMD's convolution library (MIOpen) crashes on this card",
        "The app closes or fails while decoding or upscaling an image.",
        nonempty(failure.message if failure else line),
        (drop_variables([MIOPEN_SWITCH]) if fact_queries.variables(facts).get(MIOPEN_SWITCH) == "1" else by_hand,),
        covers=(*NO_GPU, "miopen-defaults"),
    )


RULE = Rule("miopen-crash", judge, restorable=True)
