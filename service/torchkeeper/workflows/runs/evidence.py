"""For a check: ties each trouble of the real runs to what changed, and lets a real start overrule the app check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import TypeVar

from torchkeeper.diagnose.rules.runs import job_failed, jobs_slower, nodes_vanished
from torchkeeper.diagnose.runs import suspects
from torchkeeper.diagnose.runs.suspects import changes_between, name_of
from torchkeeper.knowledge.module_names import package_name, package_of
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import (
    AppCheck,
    AppError,
    Change,
    CodeVersion,
    Event,
    Facts,
    Failed,
    Moment,
    Part,
    RealRuns,
    Regression,
    RunLog,
    Slowed,
    Start,
    Trouble,
    Versions,
)
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.store import history, memos
from torchkeeper.wording import age
from torchkeeper.workflows.check import app_trying
from torchkeeper.workflows.check.blame import Blame
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.runs import installed

T = TypeVar("T", bound=Trouble)
_LASTS = timedelta(days=14)  # after a trouble was last seen
_PASTED_LASTS = timedelta(days=3)
_RECENT = timedelta(days=30)  # an update that a pasted error is tied to


class Evidence:
    """Each `of_` method gives a trouble's regression, or None if it does not count."""

    def __init__(self, job: Job, code: Sequence[CodeVersion], parts: Sequence[Part]) -> None:
        self._job = job
        self._code = code
        self._parts = {part.id.lower(): part for part in parts}
        self._app = next((part for part in parts if part.kind == "app"), None)
        self._versions = cache(lambda moment: installed.at(job.environment, moment))
        self._blames: dict[str, Blame] = {}

    @cached_property
    def _now(self) -> Versions:
        return installed.present(self._job.environment, self._job.launch, self._code)

    @cached_property
    def _points(self) -> list[SavedPoint]:
        return saved_points.saved_points(self._job.environment)

    @cached_property
    def _events(self) -> Sequence[Event]:
        return history.events(self._job.environment.id)

    def _part_of(self, trouble: Trouble) -> Part | None:
        """None if it is off or gone."""
        return self._parts.get(trouble.parts[0].lower()) if trouble.parts else self._app

    def _blamed(self, part: Part, error: AppError, before: Versions, worked: Moment | None) -> Part:
        job = self._job
        if before.id not in self._blames:
            known = replace(app_trying.worked_before(job), packages=before.packages, at=worked.at if worked else None)
            self._blames[before.id] = Blame(job.environment, job.launch, known, (), Overlay())
        return replace(self._blames[before.id].of_error(part, error), worked=worked is not None, was_updated=False)

    def _likely(self, failed: Failed, part: Part | None) -> list[Sequence[str]]:
        error = part.failure if part else None
        named: list[str] = []
        if error and failed.source == "code":  # else a package has most likely only passed a wrong value on
            spelt = (package_of(module) or package_name(module.partition(".")[0]) for module in error.modules[:1])
            named = [*error.packages, *filter(None, spelt)]
        app = [self._app.id] if self._app else []
        return [named, *([each] for each in failed.parts), app, part.culprits if part else ()]

    def _tried(self, trouble: Trouble, rule: str) -> str | None:
        undone = {event.change_id for event in self._events if event.kind == "undone"}
        since = trouble.worked.at if trouble.worked else trouble.seen.at
        fixes = (each for each in reversed(self._events) if (each.kind, each.rule) == ("fixed", rule))
        return next(
            (each.summary for each in fixes if since < each.at < trouble.seen.at and each.change_id not in undone), None
        )

    def _with_way_back(self, found: Regression, before: Versions) -> Regression:
        added = {name_of(change) for change in found.changes if suspects.is_addition(change)}
        wanted = set(map(str.lower, set(found.suspects) - added))
        saved = installed.closest_point(self._points, before, wanted)
        code = tuple(each for each in before.code if each.key in wanted)
        packages = {name: version for name, version in before.packages.items() if name in wanted}
        return replace(found, before=Versions(code, packages), point=saved.point.id if saved else None)

    def _of_error(self, failed: Failed, before: Versions | None, then: Versions | None) -> Regression | None:
        if before is None or then is None:
            return None
        part = self._part_of(failed)
        part = self._blamed(part, failed.error, before, failed.worked) if part and failed.error else None
        since = changes_between(then, self._now)
        found = suspects.regression(changes_between(before, then), since, self._likely(failed, part))
        if failed.error and failed.error.kind == "missing" and any(map(_is_new_package, since)):
            found = replace(found, is_pending=True)
        if part:
            taken = [change for change in found.changes if name_of(change) in found.suspects]
            culprits = tuple(change.name for change in taken if change.kind == "package")
            part = replace(
                part, culprits=culprits, updates=tuple(each for each in taken if each.kind in ("app", "node"))
            )
        return self._with_way_back(replace(found, part=part), before)

    def _since_it_worked(self, failed: Failed) -> Regression | None:
        return self._of_error(failed, self._versions(failed.worked), self._versions(failed.seen))

    def of_job(self, failed: Failed) -> Regression | None:
        if self._part_of(failed) is None or (failed.is_mended and failed.seen.versions != self._now.id):
            return None
        found = self._since_it_worked(failed)
        if found is None:
            return None
        found = replace(found, tried=self._tried(failed, job_failed.RULE.name))
        return found if suspects.is_updates_doing(failed, found) else None

    def of_node_type(self, failed: Failed) -> Regression | None:
        """A node that does not load at all has its own finding, and one that is switched off is meant to be."""
        assert failed.worked
        part = self._part_of(failed)
        is_there = any(version.key == each.lower() for each in failed.parts for version in self._code)
        has_other_options = failed.worked.options != failed.seen.options
        if (part is None and is_there) or (part and part.state == "fails") or (has_other_options and not failed.parts):
            return None
        found = self._since_it_worked(failed)
        return replace(found, tried=self._tried(failed, nodes_vanished.RULE.name)) if found and found.changes else None

    def of_speed(self, slowed: Slowed) -> Regression | None:
        assert slowed.timing.slow
        before, first, then = map(self._versions, (slowed.worked, slowed.timing.slow.moment, slowed.seen))
        is_there = (part.lower() in self._parts for part in slowed.parts)
        if not (before and first and then and all(is_there)):
            return None
        # What came after the first slow job is not the cause.
        at_first = set(map(name_of, changes_between(before, first)))
        changes = [change for change in changes_between(before, then) if name_of(change) in at_first]
        likely = ([self._app.id] if self._app else [], ["torch"], slowed.parts)
        found = suspects.regression(changes, changes_between(then, self._now), likely)
        return self._with_way_back(replace(found, tried=self._tried(slowed, jobs_slower.RULE.name)), before)

    def of_start(self, failed: Failed) -> Regression | None:
        """For a part that the app check takes to load. Any change may have mended it."""
        part, then = self._part_of(failed), self._versions(failed.seen)
        if part is None or part.state == "fails" or then is None:
            return None
        found = self._of_error(failed, self._versions(failed.worked) or then, then)
        return replace(found, is_pending=then.id != self._now.id) if found else None

    def _was_our_way_back(self, change: Change, since: SavedPoint) -> bool:
        """If so, a text is more likely from before that change than about it."""
        is_older = change.is_older or (change.kind == "package" and numbers(change.after) < numbers(change.before))
        return is_older and any(event.kind == "fixed" and event.at > since.point.saved_at for event in self._events)

    def of_pasted(self, failed: Failed) -> Regression | None:
        """Nothing tells when it last worked, so it is held against the last update of anything that takes part."""
        then = self._versions(failed.seen)
        if then is None or self._part_of(failed) is None:
            return None
        recent = [
            saved for saved in self._points if saved.point.code is not None and age(saved.point.saved_at) < _RECENT
        ]
        for saved in recent:
            unheld = {name: version for name, version in then.packages.items() if name in (saved.point.unheld or ())}
            before = installed.in_point(saved)
            before = replace(before, packages=unheld | before.packages)
            found = self._of_error(replace(failed, worked=Moment(saved.point.saved_at)), before, then)
            if found and found.is_likely:
                return None if found.is_pending or self._was_our_way_back(found.changes[0], saved) else found
        found = self._of_error(failed, then, then)
        return found if found and found.part and found.part.wanted and not found.is_pending else None


def _is_new_package(change: Change) -> bool:
    return change.kind == "package" and change.before is None


def _as_started(job: Job, check: AppCheck, start: Start | None) -> AppCheck:
    """What loaded at a real start loads, while nothing has changed since."""
    loaded = set(map(str.lower, start.loaded if start and start.stamp == check.stamp else ()))
    doubted = {part.id for part in check.parts if part.id.lower() in loaded and (part.state != "loads" or part.doubt)}
    if not (start and doubted) or app_trying.last_edit(job) > datetime.fromisoformat(start.moment.at).timestamp():
        return check
    parts = (
        replace(part, state="loads", failure=None, doubt=None, culprits=(), wanted=()) if part.id in doubted else part
        for part in check.parts
    )
    return replace(check, parts=tuple(parts))


def _as_failed(check: AppCheck, not_loaded: Mapping[str, Failed], regressions: Mapping[str, Regression]) -> AppCheck:
    """What failed at a real start fails, though the app check sees no reason."""
    parts = {part.id: part for part in check.parts}
    changes = {change.name: change for change in check.changes}
    for key, failed in not_loaded.items():
        found = regressions[key]
        assert found.part and found.part.failure
        known = parts[found.part.id]
        if found.is_pending:
            parts[known.id] = replace(known, doubt=replace(found.part.failure, kind="earlier"))
        else:
            is_new = known.is_new or failed.is_new
            parts[known.id] = replace(found.part, failed_at=failed.seen.at, is_new=is_new and not found.part.worked)
            changes |= {change.name: change for change in found.changes if change.kind == "package"}
    return replace(check, parts=tuple(parts.values()), changes=tuple(changes.values()))


def with_real_runs(job: Job, facts: Facts) -> Facts:
    if facts.app_check is None:
        return facts
    stored = memos.RUN_LOG.load(job.environment.id) or RunLog()
    log = stored if job.settings.read_runs else RunLog(stored.revision, pasted=stored.pasted)
    check = _as_started(job, facts.app_check, log.start)
    regressions: dict[str, Regression] = {}

    def counting(troubles: Mapping[str, T], judge: Callable[[T], Regression | None], lasts: timedelta) -> dict[str, T]:
        for key, trouble in troubles.items():
            if age(trouble.seen.at) < lasts and (found := judge(trouble)):
                regressions[key] = found
        return {key: trouble for key, trouble in troubles.items() if key in regressions}

    not_loaded = counting(log.not_loaded, Evidence(job, facts.code, check.parts).of_start, timedelta.max)
    check = _as_failed(check, not_loaded, regressions)
    evidence = Evidence(job, facts.code, check.parts)
    failed_jobs = counting(log.failed_jobs, evidence.of_job, _LASTS)
    seen_in_jobs = {each.error.message for each in log.failed_jobs.values() if each.error and each.is_mended}
    seen_in_jobs |= {each.error.message for each in failed_jobs.values() if each.error}
    pasted = {key: each for key, each in log.pasted.items() if each.error and each.error.message not in seen_in_jobs}
    open_log = RunLog(
        log.revision,
        log.start,
        not_loaded=not_loaded,
        failed_jobs=failed_jobs,
        vanished=counting(log.vanished, evidence.of_node_type, _LASTS),
        slowed=counting(log.slowed, evidence.of_speed, _LASTS),
        pasted=counting(pasted, evidence.of_pasted, _PASTED_LASTS),
        symptoms={key: each for key, each in log.symptoms.items() if each.times > 1 and age(each.seen.at) < _LASTS},
    )
    uses = sorted(log.used_types.values(), key=lambda use: use.used_at)
    used_at = {part: use.used_at for use in uses for part in use.parts}
    runs = RealRuns(open_log, regressions, used_at)
    if open_log.troubles or open_log.symptoms or log.trials or facts.fingerprint.hook.trials:
        from torchkeeper.workflows.runs.flag_trials import with_flag_trials  # most checks need none of this

        runs = with_flag_trials(job, facts, runs, log)
    return replace(facts, app_check=check, runs=runs)
