"""NVIDIA's wheels for two CUDA versions wrote to the same files."""

from torchkeeper.knowledge import derive
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import NO_TORCH, PASS, SLOWNESS, UNKNOWN, Outcome, lines

_SYMBOL = r"undefined symbol:? nccl\w"


def _guess_from_names(facts: Facts, suffix: str) -> list[tuple[str, str]]:
    """Pasted text lists packages, not files. These two keep their file names across CUDA versions."""
    names = facts.fingerprint.packages
    return [
        (stem + suffix, other)
        for stem in ("nvidia-nccl-", "nvidia-cudnn-")
        for other in names
        if stem + suffix in names and other.startswith(stem + "cu") and other != stem + suffix
    ]


def judge(facts: Facts) -> Outcome:
    torch, packages, line = facts.fingerprint.torch, facts.fingerprint.packages, derive.error_line(facts, _SYMBOL)
    if derive.backend(facts) not in ("cuda", None):
        return PASS
    if torch is None or not numbers(torch.cuda):
        return UNKNOWN
    suffix = f"cu{numbers(torch.cuda)[0]}"
    if facts.fingerprint.stamp:
        overwritten = [pair for pair in facts.fingerprint.overlaps if pair[0].endswith(suffix)]
    else:
        overwritten = _guess_from_names(facts, suffix)
        if not (overwritten and line):
            return UNKNOWN
    if not overwritten:
        return PASS
    wanted, intruders = dict(overwritten), list(dict.fromkeys(other for _, other in overwritten))
    failed = bool(line or derive.core_failures(facts))
    return Finding(
        "error" if failed else "warning",
        "NVIDIA libraries for two CUDA versions have overwritten each other",
        "torch fails to start, or fails in the middle of a job.",
        lines(*(f"{other} replaced files of {name}, which this torch needs." for name, other in overwritten), line),
        (offers.install("Put the right ones back", *(f"{n}=={packages[n]}" for n in wanted), remove=intruders),),
        basis=repr(overwritten),
        covers=(*NO_TORCH, "install-damaged") if failed else SLOWNESS,
    )
