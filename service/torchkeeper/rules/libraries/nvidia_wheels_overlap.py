"""NVIDIA's wheels for two CUDA versions wrote to the same files."""

from torchkeeper._fix_kinds.commands import pip_command
from torchkeeper._fix_kinds.manual import manual
from torchkeeper._fix_kinds.packages import install
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Finding
from torchkeeper.rules.outcome import NO_TORCH, PASS, SLOWNESS, UNKNOWN, Outcome, Rule, lines
from torchkeeper.wording import listing

_TITLE = "NVIDIA libraries for two CUDA versions have overwritten each other"
_EFFECT = "torch fails to start, or fails in the middle of a job."


def _from_names(facts: Facts, line: str | None) -> Outcome:
    """Judges pasted text.

    Pasted text lists packages, not files. Having both often does no harm, so it takes the error too.
    """
    both = [name for name in facts.fingerprint.packages if name.startswith("nvidia-nccl-cu")]
    if len(both) < 2 or line is None:
        return UNKNOWN
    steps = (pip_command(facts, "uninstall", *both), "Then install your torch again: it brings the right one.")
    return Finding(
        "error",
        _TITLE,
        _EFFECT,
        (f"{listing(both)} are installed, and use the same file names.", line),
        (manual("Put the right one back", "With the app closed, run:", *steps),),
        basis=repr(both),
        covers=NO_TORCH,
    )


def judge(facts: Facts) -> Outcome:
    torch, packages = facts.fingerprint.torch, facts.fingerprint.packages
    if fact_queries.backend(facts) not in ("cuda", None):
        return PASS
    line = fact_queries.error_line(facts, r"undefined symbol:? nccl\w")
    if facts.is_from_log:
        return _from_names(facts, line)
    if torch is None or not numbers(torch.cuda):
        return UNKNOWN
    overwritten = [pair for pair in facts.fingerprint.overlaps if pair[0].endswith(f"cu{numbers(torch.cuda)[0]}")]
    if not overwritten:
        return PASS
    wanted = [f"{name}=={packages[name]}" for name in dict(overwritten)]
    intruders = list(dict.fromkeys(other for _, other in overwritten))
    failed = bool(line or fact_queries.core_failures(facts))
    return Finding(
        "error" if failed else "warning",
        _TITLE,
        _EFFECT,
        lines(*(f"{other} replaced files of {name}, which this torch needs." for name, other in overwritten), line),
        (install("Put the right ones back", *wanted, remove=intruders),),
        basis=repr(overwritten),
        covers=(*NO_TORCH, "install-damaged") if failed else SLOWNESS,
    )


RULE = Rule("nvidia-wheels-overlap", judge, restorable=True)
