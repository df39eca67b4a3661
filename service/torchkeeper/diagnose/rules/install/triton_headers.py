"""Triton cannot compile, because this Python lacks its C headers. An embedded Python always does."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding


def _in_log(facts: Facts) -> str | None:
    if line := fact_queries.known_line(facts, "triton-headers"):
        return line
    if "tcc.exe" in facts.log and "python_embeded" in facts.log:
        return fact_queries.known_line(facts, "triton-headers", "compiler")
    return None


def judge(facts: Facts) -> Judgement:
    has_triton = bool({"triton", "triton-windows"} & facts.fingerprint.packages.keys())
    line = _in_log(facts)
    if not line and not (has_triton and facts.fingerprint.python_headers is False):
        return UNKNOWN if facts.is_from_log else PASS
    if facts.platform == "linux":
        fix = manual("Install Python's headers", "Install your system's python3-dev or python3-devel package.")
    else:
        fix = manual(
            "Add Python's include and libs folders",
            f"Install Python {facts.python_version or 'of the same version'} from python.org.",
            "Copy its include and libs folders into the folder that holds this app's python.exe.",
        )
    return Finding(
        "warning",
        f"Triton cannot compile: this Python {'seems to lack' if line else 'lacks'} its header files",
        "SageAttention and torch.compile fail, and the app falls back to slower attention.",
        (line or "Triton is installed, but include\\Python.h or the libs folder is missing.",),
        (fix,),
    )


RULE = Rule("triton-headers", judge)
