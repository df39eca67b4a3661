"""Finds what a launch flag may cure: in a job's error, in what it printed, or in its times."""

import re
from functools import cache

from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.signatures import Signature
from torchkeeper.model import Sample, digest

WAITS = "waits"  # a row of the table of slow jobs
NOTICEABLE_S = 20


def cures_in(row: Signature) -> list[str]:
    """Each is "add FLAG" or "drop FLAG"."""
    return [fix[0] for fix in row.fixes if len(fix) == 1 and fix[0].startswith(("add ", "drop "))]


@cache
def rows() -> dict[str, Signature]:
    """The known messages that a flag may cure, by an id."""
    return {digest(row.pattern): row for row in signatures.with_remedy() if cures_in(row)}


def _first(text: str, log: str, only_lines: bool) -> str | None:
    lowered = text.lower()
    for key, row in rows().items():
        if (only_lines and not row.anywhere) or not signatures.may_match(row.pattern, lowered):
            continue
        if row.search(text) and re.search(row.within, log) and row.fits_log(log):
            return key
    return None


def of_error(line: str, traceback: str = "") -> str | None:
    return _first(line, f"{traceback}\n{line}", only_lines=False)


def is_mostly_waiting(seconds: float, sampling_s: float) -> bool:
    return seconds > max(3 * sampling_s, NOTICEABLE_S)


def of_finished(log: str, sample: Sample, has_no_cache: bool) -> str | None:
    """Some nodes ask to be run again for every job, so that alone is no symptom."""
    is_waiting = sample.sampling_s is not None and is_mostly_waiting(sample.seconds, sample.sampling_s)
    return _first(log, log, only_lines=True) or (WAITS if sample.repeated and (is_waiting or has_no_cache) else None)
