"""Windows cannot load torch's DLLs for want of the Visual C++ runtime."""

from torchkeeper.diagnose.offers.build import install_build
from torchkeeper.diagnose.offers.commands import pip_command
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding

_LACKS = "needs a DLL that Windows does not have"
_NEEDS_OPENMP = f"torch 2.4.0 {_LACKS}"


def judge(facts: Facts) -> Judgement:
    line = fact_queries.known_line(facts, "vc-runtime")
    if line is None or (facts.probe and "import" in facts.probe.passed):
        return PASS if facts.probe or facts.platform == "linux" else UNKNOWN
    torch = facts.fingerprint.torch
    fixes = [
        manual(
            "Install Microsoft's Visual C++ runtime",
            "Download and run https://aka.ms/vs/17/release/vc_redist.x64.exe, then restart the PC.",
            "If Miniconda or Anaconda is on your PATH, take it off: it carries older copies of the same files.",
            "Never download single DLL files from other sites.",
        )
    ]
    title = "The Visual C++ runtime that torch needs is missing or too old"
    version = torch.version if torch else ""
    if version.startswith("2.4.0+"):
        title = _NEEDS_OPENMP
        fixes.insert(0, install_build(facts, [version.replace("2.4.0", "2.4.1")]))
    elif version in ("", "2.4.0") and fact_queries.known_line(facts, "vc-runtime", "2.4.0"):
        title = _NEEDS_OPENMP if version else f"This looks like torch 2.4.0, which {_LACKS}"
        steps = (
            "torch 2.4.0 needs libomp140, which the usual Visual C++ runtime does not include. 2.4.1 does without it.",
            "Run the app's own updater for its Python packages. This shows which torch you have:",
            pip_command(facts, "show", "torch"),
        )
        fixes.insert(0, manual("Move to torch 2.4.1 or later", *steps))
    return Finding(
        "error",
        title,
        "The app stops at its start with a DLL error.",
        (line,),
        tuple(fixes),
        covers=NO_TORCH,
    )


RULE = Rule("vc-runtime", judge, restorable=True)
