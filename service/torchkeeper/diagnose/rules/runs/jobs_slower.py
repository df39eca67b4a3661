"""Like jobs have taken longer, one after the other, since a change."""

from collections.abc import Iterator
from statistics import median

from torchkeeper.diagnose.offers import flags
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.runs import troubles
from torchkeeper.diagnose.rules.speed import slowdown
from torchkeeper.diagnose.runs.symptoms import WAITS
from torchkeeper.diagnose.runs.timings import seconds_of
from torchkeeper.knowledge.signatures import cures_of_slow_jobs
from torchkeeper.model import Facts, Finding, Regression, Series, Slowed, digest
from torchkeeper.wording import job_time, listing


def _sides(slowed: Slowed) -> tuple[Series, Series]:
    assert slowed.timing.slow
    return slowed.timing.usual, slowed.timing.slow


def _sampling_s(series: Series) -> float | None:
    known = [sample.sampling_s for sample in series.samples if sample.sampling_s is not None]
    return median(known) if 2 * len(known) > len(series.samples) else None


def _where_time_goes(before: Series, after: Series) -> Iterator[str]:
    old, new = _sampling_s(before), _sampling_s(after)
    is_counted_alike = before.samples[-1].has_dynamic_vram == after.samples[-1].has_dynamic_vram
    if old is not None and new is not None and is_counted_alike:
        if 2 * (new - old) > seconds_of(after) - seconds_of(before):
            yield f"Sampling takes {job_time(new)}, up from {job_time(old)}."
        else:
            rest, was = max(seconds_of(after) - new, 0), max(seconds_of(before) - old, 0)
            yield f"It is not the sampling: loading and the rest take {job_time(rest)}, up from {job_time(was)}."
    always = set.intersection(*(set(sample.repeated) for sample in after.samples))
    if repeated := sorted(always - {name for sample in before.samples for name in sample.repeated}):
        yield f"These nodes now run again for every job: {listing(repeated, 4)}."


def _symptom(before: Series, after: Series) -> str:
    """Its row in the table of slow jobs."""
    old, new = _sampling_s(before), _sampling_s(after)
    if old is not None and new is not None and 2 * (new - old) > seconds_of(after) - seconds_of(before):
        return "steps"
    return WAITS


def _times(slowed: Slowed) -> str:
    before, after = map(seconds_of, _sides(slowed))
    return f"Your {slowed.workflow} workflow takes {job_time(after)}; it took {job_time(before)} before"


def _options(slowed: Slowed) -> list[str]:
    before, after = _sides(slowed)
    return before.moment.other_options(after.moment)


def _cause(slowed: Slowed, regression: Regression) -> str:
    if _options(slowed):
        return f" the launch options changed ({listing(_options(slowed))})"
    change = regression.changes[0] if regression.changes else None
    if change and change.kind == "app" and change.after:
        return f" {change.name} {change.after}"
    return troubles.since(regression).removeprefix(" since")


def judge(facts: Facts) -> Judgement:
    if facts.runs is None:
        return UNKNOWN
    found = troubles.open_ones(facts.runs, facts.runs.log.slowed)
    # Launch options are the user's own choice.
    alarming = [(key, slowed, each) for key, slowed, each in found if each.changes and not _options(slowed)]
    if not found:
        return PASS
    key, slowed, regression = (alarming or found)[0]
    before, after = _sides(slowed)
    effect = " ".join(_where_time_goes(before, after)) or "The same jobs take longer than they did."
    evidence = (
        f"These are the medians of {len(before.samples)} and {len(after.samples)} jobs with the same settings.",
        *troubles.change_lines(slowed, regression),
        *(f"{_times(other)}." for _, other, _ in found[:6] if other is not slowed),
    )
    advice = troubles.by_hand(regression)
    if _options(slowed):
        advice = manual("Start it with the earlier options", "They are in the app's launcher, or in its settings.")
    trials = flags.trials(facts, cures_of_slow_jobs(_symptom(before, after)), "speed", key)
    is_measured_too = bool(facts.baseline and facts.baseline.slower)
    return Finding(
        "warning" if alarming else "info",
        _times(slowed) + _cause(slowed, regression),
        effect,
        evidence,
        troubles.for_trouble(key, (*troubles.without_additions(regression), *trials, advice)),
        digest(troubles.updates_of(found)),
        parts=tuple(key for key, _, _ in alarming),
        updates=troubles.updates_of(alarming),
        follows_from=slowdown.RULE.name if is_measured_too else None,
    )


RULE = Rule("jobs-slower", judge, about_app=True)
