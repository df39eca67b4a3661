"""Windows cannot load torch's DLLs for want of the Visual C++ runtime."""

from torchkeeper._fix_kinds.build import install_build
from torchkeeper._fix_kinds.manual import manual
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.rules.outcome import NO_TORCH, PASS, UNKNOWN, Outcome, Rule

_CORE_DLL = r"(fbgemm|c10|shm|asmjit|torch_cpu|torch_python)\.dll"
_SIGNS = (
    rf"\[WinError (126|1114)\][^\[]{{0,400}}\b{_CORE_DLL}"
    r"|Visual C\+\+ Redistributable is not installed"
    r"|(vcruntime|msvcp|libomp)140[\w.]{0,12}\.dll.{0,40}(missing|not found)"
)


def judge(facts: Facts) -> Outcome:
    line = fact_queries.error_line(facts, _SIGNS)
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
    if torch and torch.version.startswith("2.4.0+"):  # needs a DLL that the runtime does not include
        fixes.insert(0, install_build(facts, [torch.version.replace("2.4.0", "2.4.1")]))
    return Finding(
        "error",
        "The Visual C++ runtime that torch needs is missing or too old",
        "The app stops at its start with a DLL error.",
        (line,),
        tuple(fixes),
        covers=NO_TORCH,
    )


RULE = Rule("vc-runtime", judge, restorable=True)
