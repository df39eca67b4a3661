"""The launch flags that the user asks about, or sets outright."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torchkeeper.diagnose.offers.flags import summary_of
from torchkeeper.diagnose.runs import flag_trials
from torchkeeper.errors import BadInput
from torchkeeper.knowledge import flags
from torchkeeper.model import Fix, FlagList, RunLog, SetFlags
from torchkeeper.observe.launch import app_flags
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.repair.fixes.flags import edited
from torchkeeper.store import memos, watchlist
from torchkeeper.workflows.change import planning
from torchkeeper.workflows.change.planned import Intent, PlannedChange, PlanOptions
from torchkeeper.workflows.errors import AlreadySo
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.runs.flag_trials import running


def flag_list(job: Job) -> FlagList:
    hook, own = read_hook(job.environment), app_flags.users_own(job.launch)
    log = memos.RUN_LOG.load(job.environment.id) or RunLog()
    objections = app_flags.objections(job.environment, own, hook.flags)
    holding = [each for each in log.trials.values() if each.verdict and flags.holds(hook.flags, *each.lasting)]
    trials = [flag_trials.verdict_line(record) for record in holding[-3:]]
    return FlagList(
        added=tuple(map(flags.text, hook.flags.added)),
        masked=hook.flags.masked,
        own=tuple(dict.fromkeys(option.partition("=")[0] for option in own)),
        left_out={flags.text(flag): why for flag, why in objections.items() if why},
        trials=(*trials, *map(flag_trials.waiting_line, running(hook.trials, log))),
    )


def action_for(job: Job, add: Sequence[str], remove: Sequence[str], is_trial: bool) -> SetFlags:
    """Raises at once for what cannot be set, so that nobody closes their app for that."""
    if not (add or remove):
        raise BadInput("Name a flag to add or to remove.")
    action = SetFlags(tuple(add), tuple(remove), "speed" if is_trial else None)
    present = read_hook(job.environment).flags
    if edited(job.environment, app_flags.users_own(job.launch), present, action) == present:
        raise AlreadySo("That is how it is set already.")
    return action


def cautions_of(job: Job, fix: Fix) -> tuple[str, ...]:
    is_trial = isinstance(fix.action, SetFlags) and fix.action.goal is not None
    if is_trial and not (job.settings.read_runs and job.environment.id in watchlist.load().watched):
        return (f"No job judges this trial until the service watches {job.environment.name}, and may read its jobs",)
    return ()


@contextmanager
def plan_flags(
    job: Job, add: Sequence[str], remove: Sequence[str], is_trial: bool, options: PlanOptions
) -> Iterator[PlannedChange]:
    with planning.locked(job, options):
        fix = Fix(action_for(job, add, remove, is_trial), summary_of(add, remove, is_trial), "safe")
        before = planning.recheck(job, options, may_reuse=True)
        intent = Intent(job, before, fix, may_slow=True, cautions=cautions_of(job, fix))
        with planning.plan(intent, options) as planned:
            yield planned
