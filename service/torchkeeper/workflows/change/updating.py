"""The update that the user asks for outright."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from torchkeeper.errors import BadInput, UpToDate
from torchkeeper.model import Fix, UpdateCode
from torchkeeper.workflows import nodes
from torchkeeper.workflows.change import planning
from torchkeeper.workflows.change.planned import Intent, PlannedChange, PlanOptions
from torchkeeper.workflows.check.gathering import present_code
from torchkeeper.workflows.errors import AlreadySo
from torchkeeper.workflows.job import Job


def action_for(job: Job, names: Sequence[str], switch_off: Sequence[str]) -> UpdateCode:
    if not present_code(job.environment, job.launch):
        raise BadInput(f"{job.environment.name} has no app whose code torchkeeper knows. For torch, use `upgrade`.")
    chosen = [nodes.named(job, name, with_app=True) for name in names]
    for version in chosen:
        if not version.is_on:
            raise BadInput(f"{version.name} is switched off, so an update of it cannot be tried. Switch it on first.")
    expendable = tuple(nodes.named(job, name).part for name in switch_off)
    return UpdateCode(tuple(version.part for version in chosen), expendable)


@contextmanager
def plan_update(
    job: Job, names: Sequence[str], switch_off: Sequence[str], options: PlanOptions
) -> Iterator[PlannedChange]:
    with planning.locked(job, options), ExitStack() as stack:
        fix = Fix(action_for(job, names, switch_off), "Update", "ask")
        intent = Intent(job, planning.recheck(job, options, only_code=True), fix, may_slow=True, is_optional=True)
        try:
            planned = stack.enter_context(planning.plan(intent, options))
        except UpToDate as nothing:
            raise AlreadySo(str(nothing)) from None
        yield planned
