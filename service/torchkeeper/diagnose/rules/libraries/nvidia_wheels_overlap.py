"""NVIDIA's wheels for two CUDA versions wrote to the same files."""

import re

from torchkeeper.diagnose.offers.commands import pip_command, run_these
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.packages import install
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH, SLOWNESS
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import listing, nonempty

# Their wheels for CUDA 12 and 13 have the same file names.
_SAME_FOLDER = ("nccl", "cudnn", "cusparselt", "nvshmem")
_TITLE = "NVIDIA libraries for two CUDA versions have overwritten each other"
_EFFECT = "torch fails to start, or fails in the middle of a job."


def _from_names(facts: Facts) -> Judgement:
    """Judges pasted text.

    Pasted text lists packages, not files. Having both often does no harm, so it takes the error too.
    """
    for library in _SAME_FOLDER:
        both = [name for name in facts.fingerprint.packages if re.fullmatch(rf"nvidia-{library}-cu\d\d", name)]
        if len(both) > 1 and (line := fact_queries.known_line(facts, "nvidia-wheels-overlap", library)):
            break
    else:
        return UNKNOWN
    steps = (
        *run_these(facts, pip_command(facts, "uninstall", *both)),
        "Then this, which leaves torch as it is and installs the one that it asks for:",
        pip_command(facts, "install", "torch"),
    )
    return Finding(
        "error",
        _TITLE,
        _EFFECT,
        (f"{listing(both)} are installed, and use the same file names.", line),
        (manual("Put the right one back", *steps),),
        basis=repr(both),
        covers=NO_TORCH,
    )


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    packages = facts.fingerprint.packages
    if fact_queries.backend(facts) not in ("cuda", None):
        return PASS
    if facts.is_from_log:
        return _from_names(facts)
    line = fact_queries.known_line(facts, "nvidia-wheels-overlap", "nccl")
    if torch is None or not numbers(torch.cuda):
        return UNKNOWN
    own_suffix = f"cu{numbers(torch.cuda)[0]}"
    overwritten = [(name, other) for name, other in facts.fingerprint.overlaps if name.endswith(own_suffix)]
    if not overwritten:
        return PASS
    wanted = [f"{name}=={packages[name]}" for name in dict(overwritten)]
    intruders = list(dict.fromkeys(other for _, other in overwritten))
    failed = bool(line or fact_queries.core_failures(facts))
    return Finding(
        "error" if failed else "warning",
        _TITLE,
        _EFFECT,
        nonempty(*(f"{other} replaced files of {name}, which this torch needs." for name, other in overwritten), line),
        (install("Put the right ones back", *wanted, remove=intruders),),
        basis=repr(overwritten),
        covers=(*NO_TORCH, "install-damaged") if failed else SLOWNESS,
    )


RULE = Rule("nvidia-wheels-overlap", judge, restorable=True)
