"""torch prefers hipBLASLt on a card that it does not serve."""

from torchkeeper.knowledge import derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome

_NAME = "TORCH_BLAS_PREFER_HIPBLASLT"


def judge(facts: Facts) -> Outcome:
    line = derive.error_line(facts, r"HIPBLAS_STATUS_NOT_SUPPORTED|Error: Attempting to use hipBLASLt")
    if line is None:
        return PASS if facts.probe else UNKNOWN
    return Finding(
        "error",
        "torch uses a maths library (hipBLASLt) that your card does not support",
        "Generating fails with a HIPBLAS error.",
        (line,),
        (offers.set_defaults("Use the plain maths library", {_NAME: "0"}, overrule=_NAME in derive.variables(facts)),),
        covers=NO_GPU,
    )
