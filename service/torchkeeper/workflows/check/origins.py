"""Adds to a check's facts who installed the packages that changed, and whether torch was replaced unasked."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.diagnose.rules.registry import RESTORABLE
from torchkeeper.diagnose.speed.attribution import State
from torchkeeper.model import Check, Facts, Origin, Replacement
from torchkeeper.observe.installs import guard_state, naming, notes
from torchkeeper.observe.installs.notes import Note
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.store.database import Statement
from torchkeeper.store.memos import KNOWN_TORCH, KnownTorch, states_of
from torchkeeper.system import files
from torchkeeper.workflows.job import Job

_SLACK_S = 2  # the times of files and of processes are that coarse
_OURS = Origin("by torchkeeper", is_meant=True)


def _installer_of(package: Distribution, known: Sequence[Note]) -> Note | None:
    """The one that was at work when its record was written. The guard's own note outranks a sighting."""
    written = (files.signature(package.folder / "RECORD") or (0, 0))[1] / 1e9

    def distance(note: Note) -> float:
        return max(note.began - written, written - note.ended, 0)

    fitting = [
        note
        for note in known
        if note.tool == package.installer and distance(note) < _SLACK_S and not note.removes
        if note.changed is None or package.name in note.changed
    ]
    return min(fitting, key=lambda note: (note.changed is None, distance(note), -note.began), default=None)


def _remover_of(name: str, known: Sequence[Note]) -> Note | None:
    last = next((note for note in reversed(known) if name in (note.changed or note.removes)), None)
    return last if last and " uninstall" in last.command else None


def _changed_since(state: State, facts: Facts) -> set[str]:
    """The packages that came, went or have another version."""
    now = dict(facts.fingerprint.packages)
    if facts.fingerprint.torch:
        now["torch"] = facts.fingerprint.torch.version
    return {name for name, _ in state.get("package", now).items() ^ now.items()}


def _origins(job: Job, facts: Facts) -> dict[str, Origin]:
    environment = job.environment
    states = states_of(environment)
    latest = _changed_since(states.latest, facts)
    changed = latest | _changed_since(states.last_good, facts)
    if facts.app_check:
        changed |= {change.name for change in facts.app_check.changes}
    known = notes.of(environment) if changed else []
    if not (known or job.is_own_change):
        return {}
    installed = distributions.by_name(distributions.in_folder(environment.site_packages, changed.__contains__))
    found = {
        name: _installer_of(installed[name], known) if name in installed else _remover_of(name, known)
        for name in changed
    }
    origins = {name: naming.origin(note, environment) for name, note in found.items() if note}
    if job.is_own_change:
        origins |= dict.fromkeys(latest, _OURS)
    return origins


def _replacement(job: Job, facts: Facts) -> Replacement | None:
    known, torch = KNOWN_TORCH.load(job.environment.id), facts.fingerprint.torch
    if known is None or torch is None or known.version == torch.version:
        return known.replacement if known else None
    origin = facts.origins.get("torch", Origin(""))
    record = distributions.in_folder(job.environment.site_packages, "torch".__eq__)
    is_users_wish = origin.is_meant and not origin.was_let_through
    if job.is_own_change or is_users_wish or any(item.installer == "torchkeeper" for item in record):
        return None
    found = known.replacement or Replacement(known.version, known.is_guarded, origin.was_let_through, origin.is_meant)
    return found if found.before != torch.version else None


def with_origins(job: Job, facts: Facts) -> Facts:
    guard = guard_state.state(job.environment)
    facts = replace(facts, origins=_origins(job, facts), is_guarded=guard.is_on, guard=guard)
    return replace(facts, replacement=_replacement(job, facts))


def remembering_torch(job: Job, check: Check) -> list[Statement]:
    """A replacement stays on record until torch has been run, and no problem that it may have caused is left."""
    facts = check.facts
    notes.prune()
    if facts.fingerprint.torch is None:
        return []
    is_open = facts.probe is None or any(item.rule in RESTORABLE or item.parts for item in check.result.alarms)
    known = KnownTorch(facts.fingerprint.torch.version, facts.is_guarded, facts.replacement if is_open else None)
    return [KNOWN_TORCH.saving(job.environment.id, known)]
