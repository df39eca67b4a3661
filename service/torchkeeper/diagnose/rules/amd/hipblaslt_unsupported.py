"""torch prefers hipBLASLt on a card that it does not serve."""

from torchkeeper.diagnose.offers.hook import set_defaults
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding

_NAME = "TORCH_BLAS_PREFER_HIPBLASLT"


def judge(facts: Facts) -> Judgement:
    line = fact_queries.known_line(facts, "hipblaslt-unsupported")
    if line is None:
        return PASS if facts.probe else UNKNOWN
    return Finding(
        "error",
        "torch uses a maths library (hipBLASLt) that your card does not support",
        "Generating fails with a HIPBLAS error.",
        (line,),
        (set_defaults("Use the plain maths library", {_NAME: "0"}, overrule=_NAME in fact_queries.variables(facts)),),
        covers=NO_GPU,
    )


RULE = Rule("hipblaslt-unsupported", judge, restorable=True)
