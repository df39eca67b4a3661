"""Words and offers that the rules about real runs share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from torchkeeper.diagnose.offers import flags
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.switch import switch_off
from torchkeeper.diagnose.rules.app import load_failures
from torchkeeper.diagnose.runs import symptoms
from torchkeeper.diagnose.runs.flag_trials import waiting_line
from torchkeeper.diagnose.runs.suspects import is_addition, name_of
from torchkeeper.model import Change, Facts, Fix, RealRuns, Regression, Trouble, digest
from torchkeeper.wording import change_line, listing, local_time

T = TypeVar("T", bound=Trouble)
_MOST_CHANGES = 8


def open_ones(runs: RealRuns, troubles: Mapping[str, T]) -> list[tuple[str, T, Regression]]:
    """Those that nothing may have mended, the latest first."""
    found = [(key, trouble, runs.regressions[key]) for key, trouble in troubles.items()]
    return sorted((each for each in found if not each[2].is_pending), key=lambda each: each[1].seen.at, reverse=True)


def updates_of(found: Sequence[tuple[str, Trouble, Regression]]) -> tuple[str, ...]:
    """One update gives one notification, however many workflows it turns out to hit."""
    return tuple(sorted({digest(regression.changes[:1]) for _, _, regression in found}))


def happened(change: Change) -> str:
    return load_failures.happened(change) if change.kind in ("package", "driver") else change_line(change)


def since(regression: Regression) -> str:
    """The end of a title. Where packages changed together, nothing shows which of them it was."""
    if not regression.changes:
        return ""
    if len(regression.suspects) > 1 and not regression.is_likely:
        return f" since {listing([name.rpartition(':')[2] for name in regression.suspects], 2)} changed"
    return f" since {happened(regression.changes[0])}"


def change_lines(trouble: Trouble, regression: Regression) -> Iterator[str]:
    if regression.tried:
        yield f'"{regression.tried}" did not mend it.'
    if trouble.worked is None:
        return
    changes = regression.changes
    if changes:
        yield f"Changed since {local_time(trouble.worked.at)}, likeliest cause first:"
    else:
        yield f"The code and the packages are as on {local_time(trouble.worked.at)}, so no update is the cause."
    yield from (f"- {happened(change)}" for change in changes[:_MOST_CHANGES])
    if len(changes) > _MOST_CHANGES:
        yield f"- and {len(changes) - _MOST_CHANGES} more"
    if options := trouble.worked.other_options(trouble.seen):
        yield f"The launch options differ too: {listing(options, 6)}."


def for_trouble(key: str, fixes: Sequence[Fix]) -> tuple[Fix, ...]:
    return tuple(replace(fix, parts=(key,)) for fix in fixes)


def without_additions(regression: Regression) -> list[Fix]:
    """A new node can change how the app works, even for workflows that do not use it."""
    added = [name_of(change) for change in regression.changes if is_addition(change)]
    suspects = [part for part in added if part in regression.suspects]
    return [switch_off(suspects)] if suspects else []


def by_hand(regression: Regression) -> Fix:
    if not regression.changes:
        return manual("Restart the PC", "Restart the PC, and close other programs that use the card.")
    return manual("Take back the latest change", f"Most likely: {happened(regression.changes[0])}.")


def fixes_for_error(facts: Facts, key: str, regression: Regression) -> tuple[Fix, ...]:
    """The same as if the app check had found the error. The ways back are added to any finding later."""
    part = regression.part
    if part is None or part.failure is None:
        return for_trouble(key, (*without_additions(regression), by_hand(regression)))
    row = symptoms.rows().get(symptoms.of_error(part.failure.message) or "")
    trials = flags.trials(facts, symptoms.cures_in(row) if row else (), "cure", key)
    if regression.changes and regression.changes[0].kind == "app" and not part.wanted:
        part = replace(part, failure=replace(part.failure, kind="app-name"))
    return for_trouble(key, (*without_additions(regression), *trials, *load_failures.fixes(facts, [part])))


def awaited(runs: RealRuns) -> tuple[str, ...]:
    """A sentence for each trouble that a change may have mended."""
    pending = {key for key, regression in runs.regressions.items() if regression.is_pending}
    lines = [
        f"Only a job can show whether your {failed.workflow} workflow works again. Run it once."
        for key, failed in runs.log.failed_jobs.items()
        if key in pending
    ]
    lines += [
        f"Only jobs can show whether your {slowed.workflow} workflow is as fast as before. Run it a few times."
        for key, slowed in runs.log.slowed.items()
        if key in pending
    ]
    if types := [failed.node_type for key, failed in runs.log.vanished.items() if key in pending]:
        lines.append(f"Only the next start can show whether {listing(types)} {'are' if types[1:] else 'is'} back.")
    lines += [waiting_line(record) for record in runs.on_trial if record.trial.goal == "cure"]
    return tuple(dict.fromkeys(lines))
