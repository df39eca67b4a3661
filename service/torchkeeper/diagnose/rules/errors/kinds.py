"""Asks the kinds, in their order, about one error."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.commands import setting_line
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.errors import compiled, known, misfit, missing, own_code, remedies
from torchkeeper.diagnose.rules.errors.case import Case, Cause, Told, present
from torchkeeper.model import Crash, Facts, Raised

_KINDS = (
    known.explain,
    own_code.lacks_own_module,
    misfit.demands_version,
    missing.explain,
    misfit.lacks_name,
    compiled.explain,
    own_code.mistake,
    known.explain_symptom,
    misfit.bad_call,
    misfit.fails_inside,
    own_code.misfit_with_app,
)
_USER_SITE = re.compile(r"(?i)Roaming[\\/]Python[\\/]|/\.local/lib/")


def _unexplained(case: Case) -> Cause:
    who = case.name_of(case.raiser) if case.raiser else None
    paste = manual(
        "Paste more",
        f"Copy all that {case.app_name} printed, from its first line to the end of the error, and explain that.",
        "If the answer stays the same, send that text to the authors of the code named above.",
    )
    reason = f"{who} raised an error" if who else "the cause is not known"
    if not case.error.line:
        reason = "the text does not give the error"
    fixes = present((paste, remedies.update_the_code(case) if case.part.kind == "node" else None))
    return Cause("unexplained-error", reason, fixes, is_note=True)


def _known(cases: Sequence[Case], kinds: Sequence[Callable[[Case], Cause | None]]) -> list[Told]:
    return [(case, cause) for case in cases if (cause := next(filter(None, (kind(case) for kind in kinds)), None))]


def _with_user_site(case: Case, cause: Cause) -> Told:
    """A package in the user's personal folder comes before the app's own, unless that folder is kept out."""
    frames = (frame for frame in reversed(case.error.frames) if frame.owner == "package")
    stray = next((frame for frame in frames if _USER_SITE.search(frame.folder)), None)
    if stray is None or cause.is_note or not (case.pasted.python and re.search(r"[\\/]", case.pasted.python)):
        return case, cause
    line = setting_line(case.facts, "PYTHONNOUSERSITE", "1")
    keep_out = manual("Keep your personal packages out", f"Add this line near the top of the app's launcher: {line}")
    evidence = f"{case.name_of(stray)} was loaded from your personal packages folder, not from the app's own."
    return case, replace(cause, fixes=(keep_out, *cause.fixes), evidence=(*cause.evidence, evidence))


def judge(facts: Facts, crash: Crash) -> Told:
    cases = [Case(facts, crash, error) for error in crash.errors or (Raised("", ""),)]
    # A message may go on in the next lines. Those count only where its first line says nothing that is known.
    longer = [
        replace(case, error=replace(case.error, message=glue.join([case.error.message, *lines]), more=""))
        for case in cases
        for glue in (" ", "")
        if case.error.message and (lines := case.error.more.splitlines()[:4])
    ]
    told = _known(cases, _KINDS)
    if all(cause.is_guess or cause.follows or cause.rule == "unexplained-error" for _, cause in told):
        told += _known(longer, (known.explain,) if told else (known.explain, known.explain_symptom))
    # A chain's first link is the likeliest cause, but a later one may be the one that is known.
    told.sort(key=lambda pair: (pair[1].follows, pair[1].rule == "unexplained-error", pair[1].is_guess))
    return _with_user_site(*told[0]) if told else (cases[0], _unexplained(cases[0]))
