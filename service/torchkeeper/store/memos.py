"""The small values that the history remembers about each environment, each with its stored name and its type."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from torchkeeper.diagnose.speed.attribution import State
from torchkeeper.diagnose.speed.baseline import Baseline
from torchkeeper.model import (
    AcceleratorRun,
    Answer,
    CodeVersion,
    Environment,
    FailedFix,
    Gpu,
    Launch,
    Probe,
    Proof,
    Replacement,
    RunLog,
    Trial,
    Tuning,
    Versions,
    Workflow,
)
from torchkeeper.store import database, history
from torchkeeper.store.database import Statement

T = TypeVar("T")
MACHINE = ""  # stands for the environment's id in a memo about the machine
_BASELINE = "baseline "
_VERSIONS = "versions "
_WORKFLOW = "workflow "


@dataclass(frozen=True)
class Memo(Generic[T]):
    """One remembered value. `saving` gives a statement, for a caller that writes several things in one transaction."""

    name: str
    kind: type[T]

    def load(self, environment: str) -> T | None:
        return history.memo(self.kind, self.name, environment)

    def saving(self, environment: str, value: T) -> Statement:
        return history.remembering(self.name, environment, value)

    def save(self, environment: str, value: T) -> None:
        history.remember(self.name, environment, value)

    def forget(self, environment: str) -> None:
        database.run(history.forgetting(self.name, environment))

    def of_others(self, environment: str) -> list[T]:
        return history.memos_of_others(self.kind, self.name, environment)

    def environments(self) -> list[Environment]:
        return history.environments_with(self.name)


@dataclass(frozen=True)
class States:
    """What was installed and set at the latest check, and at the last one that raised no alarm."""

    latest: State = field(default_factory=dict)
    last_good: State = field(default_factory=dict)
    latest_code: tuple[CodeVersion, ...] | None = None  # None if it was not looked at
    last_good_code: tuple[CodeVersion, ...] | None = None


@dataclass(frozen=True)
class LastRun:
    """The last check that ran torch."""

    trigger: str
    at: str
    inconclusive: bool
    tries: int = 1  # inconclusive runs in a row, with this trigger


@dataclass(frozen=True)
class Extras:
    """Whether the companions and attention back ends work. It holds while the setup's `key` stays the same."""

    key: str
    probe: Probe


@dataclass(frozen=True)
class ProvenAccelerator:
    """It holds while the setup's `key` and the `state` of the files outside the environment stay the same."""

    key: str
    run: AcceleratorRun
    files: tuple[str, ...]
    state: str


@dataclass(frozen=True)
class PastTuning:
    key: str
    tuning: Tuning


@dataclass(frozen=True)
class PastTrials:
    key: str
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class SeenLaunch:
    """How the app was started when it was last seen running. It holds until its scripts or defaults change."""

    launch: Launch
    based_on: str


@dataclass(frozen=True)
class Marks:
    """The findings that the user has been told of, and those that the user has silenced."""

    announced: tuple[str, ...] = ()  # rules
    dismissed: dict[str, str] = field(default_factory=dict)  # rule -> the basis it had then


@dataclass(frozen=True)
class Failures:
    stamp: str | None  # with other files, a fix may well work
    fixes: tuple[FailedFix, ...]


@dataclass(frozen=True)
class Streak:
    """The card has been busy at every look."""

    since: str
    looks: int


@dataclass(frozen=True)
class AppAnswers:
    """The app check's answers. They hold while `key` and the hash of the files that were loaded stay the same."""

    key: str
    files: str
    by_part: dict[str, Answer]


@dataclass(frozen=True)
class Worked:
    """The app's parts that have loaded, and the packages at the last check in which all of those still did."""

    parts: dict[str, str] = field(default_factory=dict)  # id -> its stamp when it last loaded
    packages: dict[str, str] = field(default_factory=dict)
    modules: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each package
    at: str | None = None
    failing: tuple[str, ...] = ()  # with no known app, the packages to try again
    old: tuple[str, ...] | None = None  # the ids of the nodes that are not new, though they have not loaded
    broken: dict[str, str] = field(default_factory=dict)  # id -> the packages' stamp when it was first seen to fail
    code: dict[str, tuple[CodeVersion, ...]] = field(
        default_factory=dict
    )  # id -> its own and the app's, as it last loaded
    given_up: tuple[str, ...] = ()  # the ids of those that the user has agreed to do without


@dataclass(frozen=True)
class Proofs:
    """What trials of going back have found. They hold while `key` stays the same."""

    key: str
    by_question: dict[str, Proof]


@dataclass(frozen=True)
class KnownTorch:
    """As at the latest check that found one."""

    version: str
    is_guarded: bool = False
    replacement: Replacement | None = None


KNOWN_TORCH = Memo("torch", KnownTorch)
STATES = Memo("states", States)
LAST_RUN = Memo("run", LastRun)
EXTRAS = Memo("extras", Extras)
ACCELERATORS = Memo("accelerators", dict[str, ProvenAccelerator])
NODE_ACCELERATORS = Memo("node-accelerators", dict[str, str])  # those that a job's nodes asked for, and when last
TUNING = Memo("tuning", PastTuning)
TRIALS = Memo("trials", PastTrials)
SEEN_LAUNCH = Memo("launch", SeenLaunch)
MARKS = Memo("marks", Marks)
FAILED_FIXES = Memo("failed-fixes", Failures)
APP_ANSWERS = Memo("app-answers", AppAnswers)
PROOFS = Memo("proofs", Proofs)
WORKED = Memo("worked", Worked)
LAST_APP_CHECK = Memo("app-stamp", str)
RUN_LOG = Memo("real-runs", RunLog)
RUN_NEWS = Memo("real-runs-revision", int)  # that of RUN_LOG, for the service, which needs no more of it
RUNS_CHECKED = Memo("real-runs-checked", int)  # the revision that the last app check saw
LOG_FILES = Memo("log-files", str)  # a hash of the app's log files, as they were last read
NO_POINT = Memo("no-point", str)  # why the last restore point could not be saved


def states_of(environment: Environment) -> States:
    return STATES.load(environment.id) or States()


def baseline(measurement_key: str) -> Memo[Baseline]:
    return Memo(_BASELINE + measurement_key, Baseline)


def forget_baselines(environment: str) -> None:
    history.forget_memos(_BASELINE, environment)


def busy_streak(card: Gpu) -> Memo[Streak]:
    return Memo(f"busy {card.uuid or card.name}", Streak)


def versions(versions_id: str) -> Memo[Versions]:
    return Memo(_VERSIONS + versions_id, Versions)


def workflow(workflow_id: str) -> Memo[Workflow]:
    return Memo(_WORKFLOW + workflow_id, Workflow)


def trimming_real_runs(environment: str) -> list[Statement]:
    return [history.trimming_memos(_VERSIONS, environment, 100), history.trimming_memos(_WORKFLOW, environment, 500)]
