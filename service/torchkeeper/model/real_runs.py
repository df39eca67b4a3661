"""What the user's own starts and jobs have shown. No prompt, picture or key is in any of it."""

from dataclasses import dataclass, field
from typing import Literal

from torchkeeper.model.app import AppError, Part
from torchkeeper.model.code import CodeVersion
from torchkeeper.model.flags import Flags, FlagTrial
from torchkeeper.model.setup import Change, digest

JobOutcome = Literal["ok", "error", "interrupted"]
# What an error depends on. code: on nothing that the user entered. text: perhaps on a prompt. inputs: on any setting.
# chance: also on the moment, as memory does. user: it is the user's own mistake, or comes from outside.
ErrorSource = Literal["code", "text", "inputs", "chance", "user"]


@dataclass(frozen=True)
class Versions:
    """All that an update can change."""

    code: tuple[CodeVersion, ...]
    packages: dict[str, str]
    drivers: dict[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        code = sorted((each.key, each.commit or "", each.content, each.has_conflicts, each.is_on) for each in self.code)
        return digest(code, sorted(self.packages.items()), sorted(self.drivers.items()))


@dataclass(frozen=True)
class Moment:
    """When the app did something, and what it ran with."""

    at: str
    versions: str | None = None  # an id; None if files have changed under the running app
    options: tuple[str, ...] = ()  # their names, with a short hash after = for a value

    def other_options(self, other: "Moment") -> list[str]:
        """The names of those in which the two differ."""
        return sorted({option.partition("=")[0] for option in set(self.options) ^ set(other.options)})

    def is_same_setup(self, other: "Moment") -> bool:
        return (self.versions, self.options) == (other.versions, other.options)


@dataclass(frozen=True)
class AppJob:
    """One job of the user's, as `jobs` lists it."""

    ended_at: str
    seconds: float
    outcome: JobOutcome
    workflow: str | None = None  # a hash of its node types, links and models; None if only a log told of the job
    name: str | None = None  # what to call that, such as Flux
    models: tuple[str, ...] = ()
    sampling_s: float | None = None
    node_type: str | None = None  # where it stopped
    error: str | None = None


@dataclass(frozen=True)
class JobList:
    jobs: tuple[AppJob, ...]  # oldest first
    slow_nodes: dict[str, float]  # the names of those that hold up the start, and by how many seconds
    not_covered: str | None  # why jobs are missing from the list


@dataclass(frozen=True)
class Sample:
    """The time of one job."""

    seconds: float
    sampling_s: float | None = None
    has_dynamic_vram: bool = False  # the app then leaves the first step out of the sampling time
    repeated: tuple[str, ...] = ()  # the types of the nodes that ran again with the inputs that they had before
    pace_s: float = 0  # what a fixed piece of work took on the CPU meanwhile


@dataclass(frozen=True)
class Series:
    moment: Moment
    samples: tuple[Sample, ...]


@dataclass(frozen=True)
class Timing:
    """The times of jobs that did the same work."""

    usual: Series  # its moment is that of the latest
    slow: Series | None = None  # every job since a change, while all are slower; its moment is that of the first
    latest: Moment | None = None  # of the latest in `slow`


@dataclass(frozen=True)
class Variant:
    """A workflow with one choice of sizes, steps and so on, that has worked."""

    settings: dict[str, str]  # short hashes, of each input and of its value
    texts: str  # a short hash of all prompts in the latest job
    worked: Moment
    timings: dict[str, Timing] = field(default_factory=dict)  # by a hash of the nodes that had to run


@dataclass(frozen=True)
class Workflow:
    name: str = ""
    variants: tuple[Variant, ...] = ()  # the latest first
    is_blank: bool = False  # its pictures were, when they were last looked at outside a trial


@dataclass(frozen=True)
class Trouble:
    """Something that worked, or was faster, before an update."""

    worked: Moment | None  # None if it was never seen to
    seen: Moment  # the latest time that it did not
    parts: tuple[str, ...]  # the ids of the nodes that take part, the likeliest cause first


@dataclass(frozen=True)
class Failed(Trouble):
    """A job or a start that ended in an error, or a node type that is gone."""

    error: AppError | None = None
    workflow: str = ""  # its name
    node_type: str = ""
    source: ErrorSource = "code"
    settings: dict[str, str] = field(default_factory=dict)  # those of a Variant that the error may depend on
    times: int = 1
    avoided: int = 0  # how often the workflow has worked since, with other settings
    is_new: bool = False  # a node that the start before did not have
    is_mended: bool = False  # a later job has worked, with other versions


@dataclass(frozen=True)
class Slowed(Trouble):
    workflow: str  # its name
    timing: Timing


@dataclass(frozen=True)
class Start:
    """The latest real start."""

    moment: Moment
    process: str = ""  # tells it from others, when the service comes back to a running app
    stamp: str = ""  # of the app's files and packages then
    loaded: tuple[str, ...] = ()  # the ids of parts
    seconds: dict[str, float] = field(default_factory=dict)  # what each node took to load
    seconds_before: dict[str, float] = field(default_factory=dict)  # the same, at the start before it
    unread: str | None = None  # why its jobs cannot be read, as the end of a sentence
    needed_flags: tuple[str, ...] = ()  # those of the table whose `needs` its log has shown


@dataclass(frozen=True)
class UsedType:
    """A node type that a job has used."""

    parts: tuple[str, ...]  # the id of the node that provides it; none for the app's own
    used_at: str  # its first use on the last day that it was used
    present: Moment  # the last start that had it
    sockets: str = ""  # a hash of the links that it needed and gave then
    with_old_sockets: Moment | None = None  # the last start before those changed, if no job has used it since


@dataclass(frozen=True)
class Symptom:
    """Something in a workflow's jobs that a launch flag may cure."""

    row: str  # the id of its row in the tables
    workflow: str  # its name
    seen: Moment  # the latest time
    is_error: bool
    times: int = 1
    jobs_without: int = 0  # since then


@dataclass(frozen=True)
class Pairing:
    """The seconds of like jobs, before a trial and in it."""

    workflow: str  # its name
    before: tuple[float, ...]
    after: tuple[float, ...]
    has_update: bool  # in between


@dataclass(frozen=True)
class TrialRecord:
    """What jobs have shown of a trial of launch flags."""

    trial: FlagTrial
    worked: int = 0
    failed: int = 0
    pairings: dict[str, Pairing] = field(default_factory=dict)
    verdict: Literal["kept", "withdrawn"] | None = None
    reason: str = ""  # for the user, with the figures
    ended: Moment | None = None

    @property
    def lasting(self) -> tuple[Flags, Flags]:
        """The flags that lost, and those that won."""
        trial = self.trial
        return (trial.after, trial.before) if self.verdict == "withdrawn" else (trial.before, trial.after)


@dataclass(frozen=True)
class RunLog:
    """What is remembered from real runs, besides the jobs and the workflows. An id starts with its kind of trouble."""

    revision: int = 0  # goes up when a check may find something else
    start: Start | None = None
    loaded: dict[str, Moment] = field(default_factory=dict)  # a part's id -> the last start in which it loaded
    used_types: dict[str, UsedType] = field(default_factory=dict)
    worked_with: tuple[str, ...] = ()  # the ids of the last few Versions with which a job has worked, newest first
    not_loaded: dict[str, Failed] = field(default_factory=dict)  # by the part's id
    failed_jobs: dict[str, Failed] = field(default_factory=dict)
    vanished: dict[str, Failed] = field(default_factory=dict)
    slowed: dict[str, Slowed] = field(default_factory=dict)
    pasted: dict[str, Failed] = field(default_factory=dict)
    symptoms: dict[str, Symptom] = field(default_factory=dict)
    trials: dict[str, TrialRecord] = field(default_factory=dict)  # by the trial's id, oldest first

    @property
    def troubles(self) -> dict[str, Trouble]:
        return {**self.not_loaded, **self.failed_jobs, **self.vanished, **self.slowed, **self.pasted}


@dataclass(frozen=True)
class Regression:
    """What changed between the last time that something worked and the last time that it did not."""

    changes: tuple[Change, ...] = ()  # the likeliest cause first
    suspects: tuple[str, ...] = ()  # the packages and the ids of parts to take back
    is_likely: bool = False  # the first change is of something that takes part
    is_pending: bool = False  # one of them has changed again, so that only the next run can tell
    before: Versions | None = None  # those of `suspects` that worked
    point: str | None = None  # the id of the restore point that has them
    part: Part | None = None  # whose error it is, with the packages to blame
    tried: str | None = None  # our last fix for it, if that came in between


@dataclass(frozen=True)
class RealRuns:
    """The troubles that still count, as a check sees them."""

    log: RunLog = RunLog()
    regressions: dict[str, Regression] = field(default_factory=dict)  # by the trouble's id
    used_at: dict[str, str] = field(default_factory=dict)  # a node's id -> when a job last used it
    on_trial: tuple[TrialRecord, ...] = ()
    addable_flags: tuple[str, ...] = ()  # those of the table that this app would take, and that would change something
    tried_flags: tuple[str, ...] = ()  # the names in trials that were withdrawn, with this app and torch
    doubted: dict[str, Change] = field(default_factory=dict)  # a trial's id -> the update since it chose a flag


@dataclass(frozen=True)
class NodeType:
    """As a running app describes it."""

    part: str | None = None  # the id of the node that provides it; None for the app's own
    choices: frozenset[str] = frozenset()  # the inputs that are picked from a list
    prompts: frozenset[str] = frozenset()  # those for several lines of text
    takes_text: bool = True
    is_output: bool = False
    is_remote: bool = False  # a paid service does its work
    sockets: str = ""  # as in UsedType


@dataclass(frozen=True)
class SeenJob:
    """A job, with what it takes to compare it to others."""

    key: str  # equal only for this very job
    job: AppJob
    node_types: dict[str, NodeType] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)  # as in Variant
    texts: str = ""
    work: str | None = None  # as in Variant.timings; None if its time says nothing
    sample: Sample | None = None
    error: AppError | None = None
    source: ErrorSource = "code"
    parts: tuple[str, ...] = ()  # as in Trouble
    other_name: str = ""  # for the workflow, if no job has told its family of models
    switches: tuple[str, ...] = ()  # the keys in `settings` of those that can choose other code
    symptom: str | None = None  # as Symptom.row
    is_blank: bool | None = None  # None if its pictures were not looked at
    accelerators: tuple[str, ...] = ()  # those that its nodes ask for
