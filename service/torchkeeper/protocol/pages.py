"""The replies from which the window draws its pages. All their text is plain, and free of secrets."""

from dataclasses import dataclass

from torchkeeper.model import AppJob, Finding, FlagList, Guard, SetAside, Tuning
from torchkeeper.model.shown import Banner, Chart, Moment, Series
from torchkeeper.protocol.messages import Offer


@dataclass(frozen=True)
class Overview:
    findings: tuple[tuple[Finding, tuple[Offer, ...]], ...]  # an offer for each fix
    setup: tuple[tuple[str, str], ...]  # labels and values
    notes: tuple[str, ...]
    since_last_good: tuple[str, ...]  # what has changed, while there is a problem


@dataclass(frozen=True)
class Timeline:
    moments: tuple[Moment, ...]  # newest first
    set_aside: tuple[SetAside, ...]


@dataclass(frozen=True)
class Speed:
    workflows: tuple[Chart, ...]
    latest_jobs: tuple[AppJob, ...]  # newest first
    jobs_not_covered: str | None
    speed_test: tuple[Series, ...]
    notes: tuple[str, ...]  # on the latest speed test


@dataclass(frozen=True)
class NodeRow:
    name: str
    version: str
    state: Banner
    is_on: bool
    start_s: float | None  # what it took to load, at the app's latest start


@dataclass(frozen=True)
class Nodes:
    rows: tuple[NodeRow, ...]  # those in trouble first


@dataclass(frozen=True)
class Tools:
    has_clones: bool  # so there is somewhere to look for an update
    tuning: Tuning | None  # as last measured
    flags: FlagList
    known_flags: tuple[str, ...]  # none if the app's cannot be told
    can_judge_trials: bool
    guard: Guard


@dataclass(frozen=True)
class Answer:
    verdict: Banner
    torch: str | None
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Explanation:
    answers: tuple[Answer, ...]  # one for each environment in the text
    watched: tuple[str, ...]  # the ids of those that its paths lie in


@dataclass(frozen=True)
class BugReport:
    markdown: str


@dataclass(frozen=True)
class Folder:
    folder: str
    parent: str | None
    inside: tuple[tuple[str, str], ...]  # each folder's name and path
    places: tuple[str, ...]  # the home folder and the drives


@dataclass(frozen=True)
class Setting:
    name: str
    label: str
    value: bool | float | str
    least: float
    is_whole: bool
    unit: str
    is_common: bool


@dataclass(frozen=True)
class SettingsForm:
    settings: tuple[Setting, ...]
    mistake: str | None  # in the file
    starts_at_login: bool
