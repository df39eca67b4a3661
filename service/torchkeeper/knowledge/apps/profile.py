"""What torchkeeper has to know about an app."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torchkeeper.knowledge.apps.settings import ChipSetting, OwnSettings, Setup

# Traits that rules ask about. One that is named after an AMD chip says that MIOpen stays on for that chip.
MIOPEN_OFF = "miopen-off"
HAS_MIOPEN_SWITCH = "miopen-switch"


@dataclass(frozen=True)
class Switch:
    """A command-line option that gives up speed."""

    cost: str  # follows the option's name in a sentence
    advice: str
    for_fp32_cards: bool = False  # a GTX 16 card needs it


@dataclass(frozen=True)
class Trait:
    """Something that only some versions of an app do, and a pattern in its code that shows it."""

    file: str
    pattern: str


class Use(NamedTuple):
    """When an app uses an accelerator."""

    on: str | None = None  # the option that asks for it; with none, being installed is enough
    off: tuple[str, ...] = ()  # the options that keep it from that; the first is the one to offer
    trait: str | None = None  # only versions with this one do


@dataclass(frozen=True)
class Nodes:
    """A folder whose entries the app loads one by one, going on if one fails."""

    folder: str
    files: str | None = None  # a pattern for those that are one file
    inside: str | None = None  # for those that are a folder, a pattern for the files that are loaded
    is_built_in: bool = False
    is_on_path: bool = False  # its folder is searched first while it loads
    runs_apart: bool = False  # in a process of its own, so the app outlives its crash
    helpers: tuple[str, ...] = ()  # its scripts that run earlier in the same process
    installer: str | None = None  # its script that the launcher runs at every start
    off_by: tuple[str, ...] = ()  # options, and values of the setting disable_all_extensions
    kept_by: str | None = None  # an option that names those which load all the same
    replaced: tuple[tuple[str, str], ...] = ()  # an option, and a part of the names of those that it keeps from loading
    moved_by: str | None = None  # an option that names this very folder
    searches: tuple[tuple[Trait, str], ...] = ()  # a folder of the app's that is on their path, with that trait
    # The app calls a node's comfy_entrypoint, and with this trait rejects a node that has none of these names.
    must_define: tuple[Trait, tuple[str, ...]] | None = None
    schemas: str | None = None  # the file that defines what a node may say in its define_schema
    needs_distinct_ids: Trait | None = None  # with it the app rejects a node with an output that has an input's id


@dataclass(frozen=True)
class LateImport:
    """Modules that the app needs at every start, though not in a way that reading its imports shows."""

    file: str
    words: str  # without these in the file, this version does without them
    modules: tuple[str, ...]
    unless: tuple[str, ...] = ()  # options
    only_with: tuple[str, ...] = ()
    in_packages: bool = False  # `file` is in site-packages


@dataclass(frozen=True)
class Database:
    """An SQLite file that the app migrates with alembic, and only ever upwards."""

    file: str
    migrations: str  # the folder of their scripts
    backup_ending: str  # of the copy that the app makes before it migrates


@dataclass(frozen=True)
class Code:
    """Where the app check finds what the app imports."""

    entry: str
    requirements: str = "requirements.txt"
    option_files: tuple[str, ...] = ()  # those that declare its launch options
    windows_requirements: str | None = None
    # The file from which its launcher installs torch: for a platform and a back end, the first that fits.
    torch_requirements: tuple[tuple[str, str, str], ...] = ()
    folders: tuple[str, ...] = ("",)  # where the code may lie, from the app's folder
    paths: tuple[str, ...] = ()  # patterns for the other folders that it puts on the search path
    only: tuple[tuple[str, str], ...] = ()  # one that it takes off again, and the module that it loads from there
    modules: tuple[str, ...] = ()  # those that nodes import from it
    other_modules: tuple[str, ...] = ()  # the rest of its own, which pasted text must not take for packages
    late_imports: tuple[LateImport, ...] = ()
    install_queues: tuple[str, ...] = ()  # files that name the folders whose packages the next start installs
    runs_queue_at: str | None = None  # the line of `entry` that does that
    data_option: str | None = None  # it names the folder of the user's nodes, `settings` and `install_queues`
    paths_file: str | None = None  # a YAML file that may name more folders of nodes
    paths_option: str | None = None  # it names more such files
    nodes: tuple[Nodes, ...] = ()
    noun: str = "node"
    settings: str | None = None  # a JSON file with disabled_extensions; with none, a node is off by its name
    settings_option: str | None = None  # it names that file
    always_off: tuple[str, ...] = ()
    installs_requirements: bool = False  # its launcher does, when one is not met
    mends_dependencies: bool = False  # it runs pip even when all are met, which brings back what they need
    launcher_provides: tuple[str, ...] = ()  # modules that the launcher fetches besides
    skips_installing: tuple[str, ...] = ()  # options
    version: Trait | None = None  # its pattern's group is the version
    # Files and folders that are the user's or the launcher's, even where git tracks a sample in them.
    not_code: tuple[str, ...] = ()
    own_nodes: tuple[str, ...] = ()  # files among the user's nodes that come with the app
    database: Database | None = None
    updater_marker: str | None = None  # a copy of `requirements`; while the two agree, the updater installs nothing

    @property
    def options(self) -> tuple[str, ...]:
        switches = (switch for group in self.nodes for switch in group.off_by if switch.startswith("--"))
        of_imports = (option for late in self.late_imports for option in (*late.unless, *late.only_with))
        return (*switches, *self.skips_installing, *of_imports)

    @property
    def path_options(self) -> tuple[str, ...]:
        named = (self.data_option, self.paths_option, self.settings_option, *(group.moved_by for group in self.nodes))
        return tuple(filter(None, named))


@dataclass(frozen=True)
class Runs:
    """Where an app tells of its own starts and jobs. Its server has ComfyUI's interface."""

    port: int
    port_option: str
    log_files: str  # a pattern for those in its user's folder
    user_option: str  # it names that folder
    input_option: str  # it names the folder of input pictures
    picture_options: dict[str, str]  # each folder of finished pictures, and the option that moves it
    idle_options: tuple[str, ...]  # they have no bearing on a job


@dataclass(frozen=True)
class App:
    id: str
    name: str
    markers: tuple[tuple[str, ...], ...]  # any one group, whose files must all be in the app's folder
    scripts: tuple[str, ...] = ()  # launcher scripts without their ending, in the order they run
    entry_scripts: tuple[str, ...] = ()  # the Python files that start it
    inner_launchers: tuple[str, ...] = ()  # what its launcher scripts start in place of those; we do not read them
    options_variable: str | None = None  # it takes options from this variable too
    environment_folders: tuple[str, ...] = ()  # besides venv and .venv, the likeliest first
    portable_layout: tuple[str, str] | None = None  # a file in its inner folder, and the way from there to its Python
    embedded_flags: tuple[str, ...] = ()  # what its launchers pass to an embedded Python
    companions: tuple[str, ...] = ("torchvision",)  # installed along with torch

    other_device_options: tuple[str, ...] = ()  # with one of these, torch is not meant to use the card
    slow_switches: dict[str, Switch] = field(default_factory=dict, hash=False)
    # For an option whose meaning depends on the words after it: from those words to the switches that they make.
    option_readers: dict[str, Callable[[Sequence[str]], tuple[str, ...]]] = field(default_factory=dict, hash=False)

    accelerators: dict[str, Use] = field(default_factory=dict, hash=False)

    traits: dict[str, Trait] = field(default_factory=dict, hash=False)
    own_settings: Callable[[Setup], OwnSettings] = lambda setup: OwnSettings()
    # Exported by its inner shell launcher over the user's values, if that file names the variable. The first that fits.
    exports: tuple[ChipSetting, ...] = ()
    miopen_switch: str | None = None  # with the trait MIOPEN_OFF it turns MIOpen off, unless this variable is 1

    # How it installs packages, as sentences for `guard`.
    guard_sees: tuple[str, ...] = ()
    guard_misses: tuple[str, ...] = ()
    uv_options: tuple[str, ...] = ()  # with one of these it runs the uv command in place of pip

    log_signs: str | None = None  # a pattern that its log matches
    runs_inside_others: bool = False  # so its signs also show in other apps' logs

    runs: Runs | None = None
    code: Code | None = None  # without it, the app check tries only the packages that changed


def card_option(option: str) -> dict[str, Callable[[Sequence[str]], tuple[str, ...]]]:
    """For `option_readers`: an option that names a card is kept with its value, as in --cuda-device=1."""

    def read(following: Sequence[str]) -> tuple[str, ...]:
        return tuple(f"{option}={word}" for word in following[:1] if re.fullmatch(r"all|\d\d?(,\d\d?){0,15}", word))

    return {option: read}


def try_without(option: str, cost: str, needed_if: str, for_fp32_cards: bool = False) -> dict[str, Switch]:
    return {option: Switch(cost, f"Try without {option}. Put it back if {needed_if}.", for_fp32_cards)}


def piece_by_piece(option: str) -> dict[str, Switch]:
    cost = "moves the model to the card piece by piece at every step"
    return try_without(option, cost, "jobs run out of memory or get slower")


def nothing_on_card(option: str) -> dict[str, Switch]:
    return try_without(option, "keeps almost nothing on the card between steps", "jobs run out of memory")


def full_precision(option: str) -> dict[str, Switch]:
    cost = "runs models in full precision, which is slower and takes twice the memory"
    return try_without(option, cost, "pictures come out black", for_fp32_cards=True)
