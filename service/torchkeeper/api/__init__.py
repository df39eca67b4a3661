"""The Python interface to torchkeeper. See docs/api.md.

    from torchkeeper import api

    for finding in api.check("~/ComfyUI").problems:
        with api.plan("~/ComfyUI", finding.rule) as plan:
            print(plan.summary, *plan.cautions)
            api.apply(plan)

Errors that are meant for the user derive from `torchkeeper.errors.TorchkeeperError`.
"""

# Like a command, each function imports its workflow when it runs, so that `status` or a check does not load the fixes.

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, get_args

from torchkeeper.api import watch_list
from torchkeeper.errors import BadInput
from torchkeeper.model import (
    Depth,
    Environment,
    Finding,
    Fix,
    FlagList,
    Guard,
    JobList,
    Node,
    RestorePoint,
    Result,
    Tuning,
)
from torchkeeper.observe.environments import locate
from torchkeeper.progress import Progress
from torchkeeper.store.settings import Settings
from torchkeeper.workflows.change.planned import Outcome, PlannedChange, PlanOptions
from torchkeeper.workflows.errors import AlreadySo, NothingToFix, NoTorch
from torchkeeper.workflows.job import Job, callers_job

if TYPE_CHECKING:
    from torchkeeper.workflows.change.direct import CudnnChoices

__all__ = [
    "AlreadySo", "Env", "Job", "NoTorch", "NothingToFix", "Outcome", "PlanOptions", "PlannedChange", "apply", "check",
    "check_beside_app", "cudnn_choices", "dismiss", "explain", "explain_among", "fix_all_safe", "flags", "guard",
    "history", "job", "jobs", "keep", "nodes", "plan", "plan_cudnn", "plan_defaults", "plan_flags", "plan_guard",
    "plan_restore", "plan_switch", "plan_tune", "plan_undo", "plan_update", "plan_upgrade", "remove_point", "tune",
    "undo", "upgrade_offer",
]  # fmt: skip

Env = str | os.PathLike[str] | Environment | Job
"""A path or a watched name, as on the command line. A Job, from `job`, also carries progress and settings."""

_PLAIN = PlanOptions()


def _environment(env: Env) -> Environment:
    if isinstance(env, Job):
        return env.environment
    return env if isinstance(env, Environment) else watch_list.resolve(os.fspath(env))


@contextmanager
def job(env: Env, progress: Progress | None = None, settings: Settings | None = None) -> Iterator[Job]:
    """Binds an environment to a Progress and to settings, for use as `env`.

    It is checked with this process's variables and its launcher's. Afterwards a running service reads the results.
    """
    if isinstance(env, Job):
        yield env
    else:
        with callers_job(_environment(env), progress, settings) as work:
            yield work


def check(env: Env, depth: Depth = "full") -> Result:
    """Finds what is broken or slow, and stores the result. "quick" runs nothing; "deep" also times other settings."""
    from torchkeeper.workflows.check import pipeline

    if depth not in get_args(Depth):
        raise BadInput(f"{depth!r} is not a depth. Choose quick, full or deep.")
    with job(env) as work:
        return pipeline.check(work, depth).result


def check_beside_app(env: Env) -> Result:
    """Reads the files and tries what the app imports. It leaves the card alone, so the app may be at work."""
    from torchkeeper.workflows.check import pipeline

    with job(env) as work:
        return pipeline.check(work, "quick", with_app=True).result


@contextmanager
def plan(env: Env, rule: str, choice: int | Fix | None = 1, options: PlanOptions = _PLAIN) -> Iterator[PlannedChange]:
    """Checks again, and stages a fix for that finding. Leaving the block without `apply` cleans up.

    `choice` is the fix's number from 1, a Fix that was shown earlier, or None for the first that torchkeeper can make
    itself. Raises NothingToFix if the finding is gone.
    """
    from torchkeeper.workflows.change import offered

    with job(env) as work, offered.plan_fix(work, rule, options, choice) as planned:
        yield planned


def apply(plan: PlannedChange) -> Outcome:
    """Makes the change and verifies it. If it raises Refused, the environment is as it was."""
    return plan.apply()


def undo(env: Env) -> Outcome:
    """Takes back the last change. It needs no network."""
    with plan_undo(env) as planned:
        return apply(planned)


def explain(text: str | bytes | BinaryIO) -> Sequence[Result]:
    """Judges a pasted log or report. There is one result for each environment in it."""
    return explain_among(text, ())[0]


def explain_among(
    text: str | bytes | BinaryIO, environments: Iterable[Environment]
) -> tuple[Sequence[Result], Sequence[Environment]]:
    """What `explain` gives, and those of the environments that the paths in the text belong to.

    The answer then uses what changed in those, and their next check offers its fixes for the errors of jobs.
    """
    from torchkeeper.workflows.explain import MAX_BYTES, explain_all, named_in
    from torchkeeper.workflows.runs import pasted

    if isinstance(text, str):
        text = text.encode("utf-8-sig", "replace")
    checks = explain_all(text if isinstance(text, bytes) else text.read(MAX_BYTES + 1))
    named = named_in(checks, environments)
    for environment in named:
        checks = pasted.with_what_changed(environment, checks)
    return [item.result for item in checks], named


def history(env: Env) -> Sequence[Result]:
    """The stored checks, oldest first."""
    from torchkeeper.store.history import results

    return results(_environment(env).id)


def jobs(env: Env) -> JobList:
    """The user's own jobs, as far as the service has seen them."""
    from torchkeeper.store import settings
    from torchkeeper.workflows.runs.listing import job_list

    return job_list(_environment(env), settings.load()[0])


@contextmanager
def plan_undo(
    env: Env, change_id: str | None = None, earlier: bool = False, options: PlanOptions = _PLAIN
) -> Iterator[PlannedChange]:
    """With `change_id`, only if that is still the last change: a stale button must not undo another.

    `earlier` passes over the latest changes whose files have been replaced since.
    """
    from torchkeeper.workflows.change import direct

    with job(env) as work, direct.plan_undo(work, options, change_id, earlier) as planned:
        yield planned


@contextmanager
def plan_restore(
    env: Env, options: PlanOptions = _PLAIN, everything: bool = False, to: str | None = None
) -> Iterator[PlannedChange]:
    """Going back to the last good torch; with `everything`, to all packages and code; with `to`, to that point's."""
    from torchkeeper.workflows.change import direct

    with job(env) as work, direct.plan_restore(work, options, everything, to) as planned:
        yield planned


@contextmanager
def plan_cudnn(env: Env, version: str | None, options: PlanOptions = _PLAIN) -> Iterator[PlannedChange]:
    """A swap to that cuDNN, or with no version to the one in `options.source`."""
    from torchkeeper.workflows.change import direct

    with job(env) as work, direct.plan_cudnn(work, version, options) as planned:
        yield planned


@contextmanager
def plan_defaults(
    env: Env, values: Mapping[str, str], unset: Sequence[str] = (), options: PlanOptions = _PLAIN
) -> Iterator[PlannedChange]:
    """A change to the variables that the environment's Python starts with."""
    from torchkeeper.workflows.change import direct

    with job(env) as work, direct.plan_defaults(work, values, unset, options) as planned:
        yield planned


def flags(env: Env) -> FlagList:
    """The launch flags that torchkeeper adds or ignores, the user's own, and how their trials stand."""
    from torchkeeper.workflows.change.flags import flag_list

    with job(env) as work:
        return flag_list(work)


@contextmanager
def plan_flags(
    env: Env, add: Sequence[str] = (), remove: Sequence[str] = (), trial: bool = False, options: PlanOptions = _PLAIN
) -> Iterator[PlannedChange]:
    """A change to the app's launch flags, such as add=["--reserve-vram 2"]. Raises AlreadySo if there is none."""
    from torchkeeper.workflows.change.flags import plan_flags as planning

    with job(env) as work, planning(work, add, remove, trial, options) as planned:
        yield planned


def tune(env: Env) -> Tuning:
    """Measures what each available setting would do to the time of a job. It changes nothing."""
    from torchkeeper.workflows.change import tuning

    with job(env) as work:
        return tuning.tune(work)


@contextmanager
def plan_tune(env: Env, choice: str | None = None, options: PlanOptions = _PLAIN) -> Iterator[PlannedChange]:
    """The choice with that id, or the best. It measures only if `tune` has not. Raises AlreadySo if none is faster."""
    from torchkeeper.workflows.change import tuning

    with job(env) as work, tuning.plan_tune(work, choice, options) as planned:
        yield planned


def nodes(env: Env) -> Sequence[Node]:
    """The app's nodes or extensions, each with its version and what the last check found."""
    from torchkeeper.workflows.nodes import nodes as listed

    with job(env) as work:
        return listed(work.environment, work.launch)


@contextmanager
def plan_switch(env: Env, name: str, on: bool, options: PlanOptions = _PLAIN) -> Iterator[PlannedChange]:
    """Switching a node or an extension off or on. Raises AlreadySo if there is nothing to do."""
    from torchkeeper.workflows.nodes import plan_switch as planning

    with job(env) as work, planning(work, name, on, options) as planned:
        yield planned


@contextmanager
def plan_update(
    env: Env, names: Sequence[str] = (), switch_off: Sequence[str] = (), options: PlanOptions = _PLAIN
) -> Iterator[PlannedChange]:
    """Fetches and tries newer code for the app and its git nodes, or for those named. The plan has what breaks nothing.

    A node in `switch_off` holds nothing back: if it would break, it is switched off. Raises AlreadySo if there is
    nothing newer, and HeldBack if none of it can move.
    """
    from torchkeeper.workflows.change import updating

    with job(env) as work, updating.plan_update(work, names, switch_off, options) as planned:
        yield planned


def guard(env: Env) -> Guard:
    """Whether the guard is on and works, and the versions that it holds."""
    from torchkeeper.observe.installs import guard_state

    return guard_state.state(locate.present(_environment(env)))


@contextmanager
def plan_guard(env: Env, on: bool, options: PlanOptions = _PLAIN) -> Iterator[PlannedChange]:
    """Turning the guard on or off. Raises AlreadySo if there is nothing to do."""
    from torchkeeper.workflows.change import protecting

    with job(env) as work, protecting.plan_guard(work, on, options) as planned:
        yield planned


def upgrade_offer(env: Env) -> Fix:
    """Asks the package index, and downloads nothing. The steps say what `plan_upgrade` would move and lose."""
    from torchkeeper.workflows.change import protecting

    with job(env) as work:
        return protecting.upgrade_offer(work)


@contextmanager
def plan_upgrade(env: Env, version: str | None = None, options: PlanOptions = _PLAIN) -> Iterator[PlannedChange]:
    """A move to that torch, or to the newest that fits. Raises AlreadySo if that is installed."""
    from torchkeeper.workflows.change import protecting

    with job(env) as work, protecting.plan_upgrade(work, version, options) as planned:
        yield planned


def fix_all_safe(
    env: Env, carry_out: Callable[[PlannedChange], Outcome] = apply, options: PlanOptions = _PLAIN
) -> tuple[Result, int]:
    """Plans each problem's safe fix in turn, and hands it to `carry_out`. Returns the last result and their number."""
    from torchkeeper.workflows.change import offered

    with job(env) as work:
        latest, count = offered.fix_all_safe(work, options, carry_out)
    return latest.result, count


def cudnn_choices(env: Env) -> "CudnnChoices":
    """The cuDNN that is there, and the published versions that fit this torch and card."""
    from torchkeeper.workflows.change import direct

    with job(env) as work:
        return direct.cudnn_choices(work)


def keep(env: Env) -> RestorePoint:
    """Saves a restore point of all packages and code, if torch works and the app will start."""
    from torchkeeper.workflows.change import direct

    with job(env) as work:
        return direct.keep(work)


def remove_point(env: Env, point_id: str, confirm: Callable[[RestorePoint], bool] = lambda point: True) -> None:
    """Deletes a restore point, for good."""
    from torchkeeper.workflows.change import direct

    with job(env) as work:
        direct.remove_point(work, point_id, confirm)


def dismiss(env: Env, rule: str) -> Finding:
    """Silences a finding until the facts behind it change."""
    from torchkeeper.workflows import dismissing

    with job(env) as work:
        return dismissing.dismiss(work, rule)
