"""The Python under an environment went to another minor version, which cannot use its packages."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    probe = facts.probe
    fingerprint = facts.fingerprint
    made_for = fingerprint.torch_python
    runs = (probe.python_version if probe else None) or fingerprint.running_python
    if probe and "import" in probe.passed:
        return PASS
    if not (made_for and runs):
        return UNKNOWN if facts.is_from_log else PASS
    if made_for == runs:
        return PASS
    return Finding(
        "error",
        f"Python changed from {made_for} to {runs}, and the packages did not",
        "The app cannot start: packages work only with the Python version that they were installed for.",
        (f"torch was installed for Python {made_for}, and this environment now starts Python {runs}.",),
        (
            manual(
                "Give the environment its Python back, or build it anew",
                f"Install Python {made_for} again, and make the environment's python point to it.",
                "Or rename the environment's folder and run the app's installer, so that it builds a new one.",
            ),
        ),
        basis=f"{made_for} {runs}",
        covers=(*NO_TORCH, "torch-missing", "install-damaged"),
    )


RULE = Rule("python-changed", judge)
