"""Offers newer code as the cure. Only once the user has agreed is it fetched, and a trial then has to prove it."""

from collections.abc import Sequence

from torchkeeper.model import Facts, Fix, Part, UpdateCode
from torchkeeper.wording import part_names


def _cures(part: Part, app: str | None) -> tuple[str | None, ...]:
    """Whose newer code may mend it."""
    if part.kind != "node":
        return (app,)
    if part.failure is None or part.failure.kind != "app-name":
        return (part.id,)
    updates = [(update.kind, update.is_older) for update in part.updates]
    if updates == [("app", False)]:
        return (part.id,)
    return (app,) if updates in ([("node", False)], [("app", True)]) else (app, part.id)


def newer_code(facts: Facts, failing: Sequence[Part]) -> Fix | None:
    """None unless the code that may have the cure comes from git."""
    clones = {version.part for version in facts.code if version.commit and not version.has_conflicts}
    app = next((version.part for version in facts.code if version.is_app), None)
    cures = {part.id: _cures(part, app) for part in failing if part.kind != "package"}
    cures = {part: theirs for part, theirs in cures.items() if clones.issuperset(theirs)}
    moving = sorted({each for theirs in cures.values() for each in theirs if each})
    if not moving:
        return None
    step = "The newest code is fetched and tried first. Nothing changes if it does not help, or breaks something else."
    return Fix(UpdateCode(tuple(moving)), f"Update {part_names(moving, 3)}", "ask", (step,), parts=tuple(cures))
