"""Python finds another torch before the environment's own."""

from torchkeeper.diagnose.offers.commands import setting_line
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    other = facts.fingerprint.other_torch
    if other is None:
        return UNKNOWN if facts.is_from_log else PASS
    by_path = str(other.parent) in facts.launch.variables.get("PYTHONPATH", "")
    where = facts.launch.sources.get("PYTHONPATH")
    if by_path and where:
        step = f"Take {other.parent} out of PYTHONPATH, which is set in {where}."
    elif by_path:
        step = f"Take {other.parent} out of PYTHONPATH."
    else:
        line = setting_line(facts, "PYTHONNOUSERSITE", "1")
        step = f"Add this line near the top of the script that starts the app: {line}"
    return Finding(
        "error",
        "Another torch is loaded instead of this environment's",
        "Whatever you install here has no effect, and the app may run on the CPU or fail.",
        (f"Python finds {other} first, through {'PYTHONPATH' if by_path else 'your personal packages folder'}.",),
        (manual("Keep the other torch out", step),),
        basis=str(other),
        covers=(*NO_TORCH, "cpu-build", "wrong-vendor-build", "arch-unsupported", "cudnn-outdated"),
    )


RULE = Rule("torch-shadowed", judge)
