"""Triton cannot compile under an embedded Python, which lacks the C headers."""

from torchkeeper.knowledge import derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import PASS, UNKNOWN, Outcome


def judge(facts: Facts) -> Outcome:
    has_triton = bool({"triton", "triton-windows"} & facts.fingerprint.packages.keys())
    line = derive.error_line(
        facts, r"Python\.h'?(: No such file| not found)|(tcc|cl)\.exe.{0,2000}non-zero exit status"
    )
    if not line and not (has_triton and facts.fingerprint.python_headers is False):
        return PASS if facts.fingerprint.stamp else UNKNOWN
    return Finding(
        "warning",
        "Triton cannot compile: this Python lacks its header files",
        "SageAttention and torch.compile fail, and the app falls back to slower attention.",
        (line or "Triton is installed, but include\\Python.h or the libs folder is missing.",),
        (
            offers.manual(
                "Add Python's include and libs folders",
                f"Install Python {facts.python_version or 'of the same version'} from python.org.",
                "Copy its include and libs folders into the folder that holds this app's python.exe.",
            ),
        ),
    )
