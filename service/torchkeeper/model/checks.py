"""What goes into a check, and what comes out."""

from dataclasses import dataclass, field
from typing import Literal

from torchkeeper.model.app import AppCheck, AppSummary, Part
from torchkeeper.model.changes import Event, FailedFix, Fix, RestorePoint, SetAside
from torchkeeper.model.code import CodeVersion
from torchkeeper.model.pasted import Pasted
from torchkeeper.model.real_runs import RealRuns
from torchkeeper.model.runs import AcceleratorRun, Comparison, Measurement, Probe, Trial
from torchkeeper.model.setup import (
    Change,
    Environment,
    Fingerprint,
    Guard,
    Hardware,
    Launch,
    Origin,
    Platform,
    Replacement,
    TorchBuild,
)

Severity = Literal["error", "warning", "info"]
Depth = Literal["quick", "full", "deep"]


@dataclass(frozen=True)
class Facts:
    """All a rule may look at. None means not known."""

    fingerprint: Fingerprint = Fingerprint()
    platform: Platform | None = None
    python_version: str | None = None
    app: str | None = None
    environment: Environment | None = None
    launch: Launch = Launch()
    hardware: Hardware | None = None
    probe: Probe | None = None
    measurement: Measurement | None = None
    baseline: Comparison | None = None
    peer: Comparison | None = None
    trials: tuple[Trial, ...] = ()
    had_torch: bool = False
    reverted: dict[str, int] = field(default_factory=dict)  # rule -> how often something undid its fix
    log: str = ""  # pasted text
    # Read on this machine; read on another and pasted as our report; or picked out of a pasted log.
    origin: Literal["environment", "report", "log"] = "environment"
    unreadable: tuple[str, ...] = ()  # folders of backups and restore points
    app_check: AppCheck | None = None
    timed_at: str | None = None  # set if `probe` and the timings are an earlier check's, since nothing there changed
    pasted: Pasted | None = None  # what was read out of `log`
    origins: dict[str, Origin] = field(default_factory=dict)  # of the packages that changed, as far as is known
    replacement: Replacement | None = None
    is_guarded: bool = False
    app_traits: tuple[str, ...] | None = None  # those of its profile that this version's code shows
    no_point: str | None = None  # why no restore point could be saved
    guard: Guard | None = None
    code: tuple[CodeVersion, ...] = ()  # the app's and each node's, also of those that are off
    runs: RealRuns | None = None
    node_accelerators: tuple[str, ...] = ()  # those that nodes have asked for in recent jobs
    unmet_flags: tuple[str, ...] = ()  # launch flags that need a module which is not there
    accelerators: dict[str, AcceleratorRun] = field(default_factory=dict)  # those that were tried

    @property
    def parts(self) -> tuple[Part, ...]:
        """Those of the app; none if it was not tried."""
        return self.app_check.parts if self.app_check else ()

    @property
    def is_from_log(self) -> bool:
        """Whether the facts were picked out of pasted text.

        No file was read, so what the facts do not show may still be there.
        """
        return self.origin == "log"


@dataclass(frozen=True)
class OfferContext:
    """What the offers depend on, and no rule does."""

    restore_point: RestorePoint | None = None  # the last good torch, if it differs from the installed one
    restore_cautions: tuple[str, ...] = ()  # what going back to it would remove or break
    put_backs: tuple[Fix, ...] = ()  # each brings back the packages or the code with which its `parts` last loaded
    others_changed: bool = False  # since the point that those come from, also packages outside torch's stack
    failed_fixes: tuple[FailedFix, ...] = ()
    obstacles: tuple[tuple[str, str], ...] = ()  # a failing part's id, and why an update behind it cannot go back
    updates: dict[str, tuple[Change, ...]] = field(default_factory=dict)  # as in Proof


@dataclass(frozen=True)
class Finding:
    severity: Severity
    title: str  # what is wrong
    effect: str  # what the user will notice
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    basis: str = ""  # the facts behind it: a dismissal holds while these stay the same
    rule: str = ""
    covers: tuple[str, ...] = ()  # rules whose findings are symptoms of this one
    dismissed: bool = False
    parts: tuple[str, ...] = ()  # the ids of the app's parts that it is about
    follows_from: str | None = None  # the rule whose finding is its cause
    updates: tuple[str, ...] = ()  # hashes of those behind it, if each is announced once in place of each part
    is_reminder: bool = False  # the status and the tray show it, though it is only a note

    @property
    def is_alarm(self) -> bool:
        return self.severity != "info" and not self.dismissed


@dataclass(frozen=True)
class Result:
    """The outcome of one check: small enough to list hundreds of."""

    environment: Environment | None
    checked_at: str
    depth: Depth
    torch: TorchBuild | None = None
    cudnn: str | None = None
    measurement: Measurement | None = None  # without samples
    findings: tuple[Finding, ...] = ()
    unknown: tuple[str, ...] = ()  # rules that lacked the facts to decide
    notes: tuple[str, ...] = ()
    launch: Launch = Launch()
    changes: tuple[Change, ...] = ()  # since the check before
    trigger: str = ""  # the service checks again when this differs
    speedup: str | None = None  # the note on the largest gain since the baseline
    failed_rules: tuple[str, ...] = ()  # those of `unknown` that raised an exception
    gaps: tuple[str, ...] = ()  # a sentence for each thing that this check should have looked at, and could not
    in_doubt: tuple[str, ...] = ()  # those of `gaps` that are about earlier problems; they last until torch is run
    setup: str = ""  # a hash of all that the files showed
    app: AppSummary | None = None
    timed_at: str | None = None  # as in Facts
    replaced: str | None = None  # a sentence, if torch was replaced unasked while the guard was off
    app_code: CodeVersion | None = None
    awaited: tuple[str, ...] = ()  # a sentence for each problem that only the user's next run can show to be gone

    @property
    def alarms(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.is_alarm)

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The alarms as a person counts them: a cause and its symptom are one, as are an undone fix and its problem."""
        folded = {rule for finding in self.alarms if finding.rule == "fix-reverted" for rule in finding.covers}
        causes = {finding.rule for finding in self.alarms}
        return tuple(item for item in self.alarms if item.rule not in folded and item.follows_from not in causes)

    @property
    def tested(self) -> dict[str, bool]:
        """What a result with no problems vouches for."""
        is_timed = bool(self.measurement and self.measurement.kernels and not self.measurement.inconclusive)
        is_run = bool(self.environment and self.torch and self.depth != "quick")
        return {"torch": is_run, "app": bool(self.app and self.app.starts is not None), "speed": is_run and is_timed}

    @property
    def doubts(self) -> tuple[str, ...]:
        unsure = self.app.unsure if self.app else {}
        return tuple(f"Not fully tried: {name}. {why}" for name, why in unsure.items())

    @property
    def reminders(self) -> tuple[Finding, ...]:
        """The notes that the status and the tray show beside the problems."""
        notes = (item for item in self.findings if item.severity == "info" and not item.dismissed)
        return tuple(item for item in notes if item.parts or item.is_reminder)

    @property
    def has_old_failure(self) -> bool:
        """Whether something that never loaded still does not. That is no alarm, and yet not all is well."""
        return any(item.parts for item in self.reminders)

    @property
    def unchecked_rules(self) -> tuple[str, ...]:
        return tuple(f"Not checked, because of a mistake in torchkeeper: {rule}." for rule in self.failed_rules)

    @property
    def unchecked(self) -> tuple[str, ...]:
        """All that keeps this result from saying that all is well, besides its problems."""
        lines = [*self.unchecked_rules, *self.gaps, *self.doubts, *self.awaited]
        if self.measurement and self.measurement.inconclusive:
            lines.append(f"The speed was not measured: {self.measurement.inconclusive}.")
        return tuple(lines)

    @property
    def listed(self) -> tuple[Finding, ...]:
        """The problems, then the notes and what was dismissed."""
        return (*self.problems, *(finding for finding in self.findings if not finding.is_alarm))


@dataclass(frozen=True)
class Check:
    result: Result
    facts: Facts


@dataclass(frozen=True)
class Details:
    """All that a report shows about one environment."""

    environment: Environment
    latest: Check | None
    history: tuple[Result, ...] = ()  # oldest first
    events: tuple[Event, ...] = ()  # oldest first
    since_last_good: tuple[Change, ...] = ()  # empty while the latest check raises no alarm
    restore_points: tuple[RestorePoint, ...] = ()  # newest first
    undo: str | None = None  # the change that undo would take back
    set_aside: tuple[SetAside, ...] = ()
