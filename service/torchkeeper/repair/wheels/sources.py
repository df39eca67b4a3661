"""Where wheels come from: the package index through pip, or a file or folder with no network."""

import contextlib
import copy
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from torchkeeper.errors import BadInput, Refused, Unworkable
from torchkeeper.knowledge.tables import numbers, tomllib
from torchkeeper.model import Environment
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.distributions import canonical
from torchkeeper.payload.guard import holding
from torchkeeper.progress import Progress
from torchkeeper.system import children, files, paths
from torchkeeper.wording import listing, one_line, size

_IN_CONFLICT = re.compile(
    r"(?m)^ +(?:The user requested(?: \(constraint\))?|([\w.-]+)\S* \S+ depends on) (\w[^;\r\n]*)"
)


class NotAvailable(Unworkable):
    """The source was reached, or read, and has no such wheel."""


class NoSolution(NotAvailable):
    """pip has found no set of versions for some requirements."""

    absent: str | None = None  # a requirement that no wheel meets
    demands: tuple[tuple[str, str], ...] = ()  # those in conflict: the package that asks, or "", and the requirement


class Unreachable(Refused):
    """An index did not answer, so it is not known what it has."""


class Source(Protocol):
    def fetch(self, requirement: Requirement, extra_index: str | None = None) -> Path: ...


def name_and_version(wheel: Path) -> tuple[str, Version]:
    name, version, _, _ = parse_wheel_filename(wheel.name)
    return canonical(name), version


def matching(wheels: Sequence[Path], requirement: Requirement) -> list[Path]:
    """The newest first."""
    own = (wheel for wheel in wheels if name_and_version(wheel)[0] == canonical(requirement.name))
    fitting = (wheel for wheel in own if requirement.specifier.contains(name_and_version(wheel)[1], prereleases=True))
    return sorted(fitting, key=name_and_version, reverse=True)


def _runs_on(wheel_tags: frozenset[tags.Tag], environment: Environment) -> bool:
    python = numbers(environment.python_version)[:2] or None
    is_windows = layout.platform_of(environment) == "windows"
    here = "win_amd64" if is_windows else platform.machine()
    platforms = [tag.platform for tag in wheel_tags if tag.platform.endswith(here) and "macos" not in tag.platform]
    abi = [f"cp{python[0]}{python[1]}"] if python else None
    accepted = {
        *tags.cpython_tags(python, abi, platforms or [here]),
        *tags.compatible_tags(python, None, platforms or [here]),
    }
    return bool(accepted & wheel_tags)


class Folder:
    """A wheel, or a folder of them."""

    def __init__(self, path: Path, environment: Environment) -> None:
        if not path.exists():
            raise BadInput(f"{path} does not exist.")
        self.path = path
        self.wheels: list[Path] = []
        self.misfits: list[Path] = []  # for another Python or operating system
        for wheel in sorted(path.glob("*.whl")) if path.is_dir() else [path]:
            with contextlib.suppress(InvalidWheelFilename, InvalidVersion):
                if _runs_on(parse_wheel_filename(wheel.name)[3], environment):
                    self.wheels.append(wheel)
                else:
                    self.misfits.append(wheel)

    def fetch(self, requirement: Requirement, extra_index: str | None = None) -> Path:
        found = next(iter(matching(self.wheels, requirement)), None)
        if found is None:
            misfit = next(iter(matching(self.misfits, requirement)), None)
            why = f" {misfit.name} is for another Python or operating system." if misfit else ""
            raise NotAvailable(f"{self.path} has no wheel for {requirement.name}{requirement.specifier}.{why}")
        return found


def _uv_index(environment: Environment) -> str | None:
    """The index in uv's settings. uv keeps its own settings, and its environments have no pip to ask."""
    if "uv" not in layout.venv_settings(environment.prefix):
        return None
    if chosen := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return chosen
    config = Path(os.environ.get("APPDATA") or os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    for path in (environment.prefix.parent / "uv.toml", config / "uv" / "uv.toml"):
        with contextlib.suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
            data = tomllib.loads(files.read_text(path))
            defaults = [index.get("url") for index in data.get("index", ()) if index.get("default")]
            if url := next(
                filter(None, [*defaults, data.get("index-url"), data.get("pip", {}).get("index-url")]), None
            ):
                return str(url)
    return None


class Index:
    """Downloads with torchkeeper's own pip, so the watched environment needs none."""

    def __init__(self, environment: Environment, scratch: Path, progress: Progress, amd_mirror: str = "") -> None:
        self._environment = environment
        self._scratch = scratch
        self._progress = progress
        self.amd_mirror = amd_mirror
        self._overrides: dict[str, str] = {}
        self._fetched: dict[str, Path] = {}  # shared with its copies

    def with_variables(self, variables: dict[str, str]) -> "Index":
        other = copy.copy(self)
        other._overrides = self._overrides | variables
        return other

    def alone(self, address: str) -> "Index":
        """That index, or plain list of files, and no other. pip would take the highest version that any of them has.

        An empty value would not overrule pip's settings, so the address stands in for each kind of place.
        """
        return self.with_variables(dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"), address))

    def _variables(self) -> dict[str, str]:
        # A small /tmp cannot hold torch; the environment's volume was checked for space.
        scratch = files.ordinary(self._scratch)
        variables = {**os.environ, "TMPDIR": scratch, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
        variables[holding.SWITCH] = "off"  # we hold torch ourselves
        for name in ("pip.conf", "pip.ini"):
            if (self._environment.prefix / name).is_file():
                variables.setdefault("PIP_CONFIG_FILE", str(self._environment.prefix / name))
        if index := _uv_index(self._environment):
            variables["PIP_INDEX_URL"] = index
        return variables | self._overrides

    def _follow(self, process: subprocess.Popen[bytes], log: Path, name: str) -> int:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
            self._progress.tick()
            if counts := re.findall(r"Progress (\d+) of ([1-9]\d*)", files.read_utf8(log, 10**8)[-200:]):
                done, total = map(int, counts[-1])
                self._progress.say_slow(f"downloading {name} ({size(total)})", done / total)

    def _pip(self, arguments: Sequence[str], folder: Path, name: str) -> tuple[int, str]:
        options = ["--disable-pip-version-check", "--no-input"]
        if arguments[0] != "wheel":
            options.append("--only-binary=:all:")
        if arguments[0] != "index":
            options.append("--progress-bar=raw")
        command, log = [paths.own_python(), "-m", "pip", *arguments, *options], folder / "log"
        with (
            log.open("wb") as output,
            children.child(command, output=output, env=self._variables(), cwd=paths.home()) as pip,
        ):
            status = self._follow(pip, log, name)
        return status, files.read_utf8(log, 10**8)

    def _where(self, extra_index: str | None) -> list[str]:
        options = []
        if self._environment.python_version:
            options += ["--python-version", self._environment.python_version]
        if extra_index:
            options += ["--extra-index-url", extra_index]
        if extra_index or "PIP_INDEX_URL" in self._overrides:
            options.append("--retries=2")
        return options

    def versions(self, name: str, extra_index: str | None = None, early: bool = False) -> tuple[list[Version], bool]:
        """The releases that have a wheel for this Python, and whether every index answered.

        `early` adds nightlies and other previews.
        """
        self._progress.say_slow(f"looking for releases of {name}")
        arguments = ["index", "versions", name, *self._where(extra_index)]
        if early:
            arguments.append("--pre")
        status, said = self._pip(arguments, Path(tempfile.mkdtemp(dir=self._scratch)), name)
        listed = re.search(r"^Available versions: (.+)", said, re.MULTILINE)
        if not (listed or re.search("No matching distribution", said)):
            raise _refusal(status, said, f"the list of {name}'s releases", "")
        is_whole = "Retrying" not in said and "Could not fetch URL" not in said
        return list(map(Version, listed[1].split(", "))) if listed else [], is_whole

    def fetch(self, requirement: Requirement, extra_index: str | None = None) -> Path:
        key = f"{requirement} {extra_index} {self._overrides}"
        if not (key in self._fetched and self._fetched[key].exists()):
            self._fetched[key] = self._get(requirement, ["download", *self._where(extra_index), "--dest"])
        return self._fetched[key]

    def build(self, requirement: Requirement) -> Path:
        """Makes a wheel of a pure-Python source package, which runs its code.

        With our own setuptools: pip's isolated build does not work in the Python that setup.exe brings.
        """
        return self._get(requirement, ["wheel", "--no-build-isolation", "--retries=2", "--wheel-dir"])

    def _get(self, requirement: Requirement, up_to_folder: Sequence[str]) -> Path:
        wanted, folder = f"{requirement.name}{requirement.specifier}", Path(tempfile.mkdtemp(dir=self._scratch))
        self._progress.say_slow(f"downloading {requirement.name}")
        status, said = self._pip([*up_to_folder, files.ordinary(folder), "--no-deps", wanted], folder, requirement.name)
        wheel = next(folder.glob("*.whl"), None)
        if status == 0 and wheel:
            return wheel
        if "Retrying" not in said and (held := _constraint_in_the_way(requirement, said)):
            raise Refused(f"Found no {wanted} that the constraint {held} in your pip settings allows.")
        raise _refusal(status, said, wanted, f"The package index has no {wanted} for this Python.")

    def rehearse(self, options: Sequence[str], wanted: Sequence[str]) -> None:
        """Has pip work out an install and change nothing. It runs in the environment's Python, to see what is there."""
        self._progress.say_slow("working out what to install")
        arguments = ["--python", str(self._environment.python), "install", "--dry-run", *options, *wanted]
        status, said = self._pip(arguments, Path(tempfile.mkdtemp(dir=self._scratch)), "what is missing")
        if status and "pip does not support python" in said:
            raise Unworkable(f"This Python is too old for torchkeeper's pip. Install {listing(wanted)} with its own.")
        if not status:
            return
        refusal = _refusal(status, said, listing(wanted), "")
        if not isinstance(refusal, NotAvailable):
            raise refusal
        error = NoSolution(f"pip finds no versions of {listing(wanted)} that fit.")
        if absent := re.search(r"No matching distribution found for (\S+)", said):
            error.absent = absent[1]
        error.demands = tuple(_IN_CONFLICT.findall(said))
        raise error


def offline_options(folder: Folder) -> list[str]:
    return ["--no-index", "--find-links", str(folder.path if folder.path.is_dir() else folder.path.parent)]


def _constraint_in_the_way(requirement: Requirement, said: str) -> str | None:
    """pip names the user's constraint whenever it finds nothing, even one that allows the version asked for."""
    pins = [each.version.removesuffix(".*") for each in requirement.specifier if each.operator in ("==", "===")]
    for held in map(Requirement, re.findall(r"The user requested \(constraint\) ([\w.-]+[<>=!~][\w.*+,<>=!~]+)", said)):
        if not any(held.specifier.contains(pin, prereleases=True) for pin in pins):
            return str(held)
    return None


def _refusal(status: int, said: str, wanted: str, if_absent: str) -> Refused:
    if "Retrying" in said:
        return Unreachable(f"Could not reach the package index for {wanted}. Check your connection.")
    if re.search("No matching distribution|ResolutionImpossible", said):
        return NotAvailable(if_absent)
    errors = [line for line in said.splitlines() if line.lower().startswith("error")]
    if errors and errors[-1] == "ERROR: Exception:":  # a traceback ends with its cause
        errors.append(said.strip().splitlines()[-1])
    why = one_line(errors[-1]) if errors else f"pip ended with {children.describe_exit(status)}"
    return Refused(f"Could not download {wanted}: {why}. Nothing was changed.")
