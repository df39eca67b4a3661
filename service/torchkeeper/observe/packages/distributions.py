"""Installed packages, read from their metadata folders."""

import base64
import csv
import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from torchkeeper.model import Platform
from torchkeeper.system import files


def canonical(name: str) -> str:
    return canonicalize_name(name)


class Listed(NamedTuple):
    """A file's line in a RECORD."""

    checksum: str
    size: int | None
    listed_ns: int  # when the record was written

    def has_content_of(self, file: Path | str) -> bool:
        """True too if the record has no usable hash."""
        algorithm, _, noted = self.checksum.partition("=")
        if algorithm not in ("sha256", "sha384", "sha512"):
            return True
        found = files.checksum(file, algorithm) or b""
        return noted.rstrip("=") in (base64.urlsafe_b64encode(found).decode().rstrip("="), found.hex())

    def differs_from(self, file: Path | str, is_thorough: bool = False) -> bool:
        """False for a missing file. Unless `is_thorough`, one of the right size is read only if it is newer."""
        found = files.signature(file)
        if found is None:
            return False
        if self.size not in (None, found[0]):
            return True
        return (is_thorough or found[1] > self.listed_ns) and not self.has_content_of(file)


def _size(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 20 else None


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    folder: Path

    @property
    def site(self) -> Path:
        return self.folder.parent

    @property
    def is_egg(self) -> bool:
        """Whether a setup.py installed it, as pip before 23.1 lets it."""
        return self.folder.suffix == ".egg-info"

    @property
    def record_file(self) -> Path:
        return self.folder / ("installed-files.txt" if self.is_egg else "RECORD")

    def _rows(self) -> list[list[str]]:
        if self.is_egg:  # its paths start from its own folder, and have no hash or size
            lines = files.read_utf8(self.record_file, 50_000_000).replace("\0", "").replace("\\", "/").splitlines()
            if not lines:
                return []
            paths = [path for path in (*lines, self.record_file.name) if path]
            return [[posixpath.normpath(posixpath.join(self.folder.name, path)), "", ""] for path in paths]
        text = files.read_utf8(self.folder / "RECORD", 50_000_000).replace("\0", "").replace("\\", "/")
        try:
            return [row for row in csv.reader(text.split("\n")) if len(row) == 3 and row[0]]
        except csv.Error:
            return []

    @cached_property
    def record(self) -> dict[str, int | None]:
        """Each file it installed, relative to site-packages with forward slashes, and its size if that was noted."""
        return {path: _size(size) for path, _, size in self._rows()}

    def listed(self) -> dict[str, Listed]:
        """The same files, with their hashes."""
        _, written = files.signature(self.record_file) or (0, 0)
        return {path: Listed(checksum, _size(size), written) for path, checksum, size in self._rows()}

    def altered_code(self) -> tuple[str, ...]:
        """Its Python files and compiled modules that are there, with other content than it installed."""
        code = {path: entry for path, entry in self.listed().items() if path.endswith((".py", ".so", ".pyd"))}
        return tuple(path for path, entry in code.items() if entry.differs_from(self.site / path))

    @cached_property
    def installer(self) -> str:
        return files.read_utf8(self.folder / "INSTALLER").strip()

    def is_finished(self) -> bool:
        """Whether its installer got to the end.

        pip and uv write RECORD last, with INSTALLER in it. The wheel's own RECORD, there long before, lacks that.
        """
        if self.is_egg or self.installer not in ("", "pip", "uv"):
            return True
        record = files.read_utf8(self.folder / "RECORD", 50_000_000).replace("\\", "/")
        if record or (self.folder / "WHEEL").exists():
            return "/INSTALLER," in record
        return (self.folder / "METADATA").exists()  # not from a wheel, so no installer will add to it

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        if self.is_egg:  # its first section has no extra and no marker
            lines = files.read_utf8(self.folder / "requires.txt", 200_000).partition("\n[")[0].splitlines()
            return parse_requirements("\n".join(f"Requires-Dist: {line}" for line in lines if line))
        return parse_requirements(files.read_utf8(self.folder / "METADATA", 200_000))


def is_metadata(path: str) -> bool:
    return ".dist-info/" in path or ".egg-info" in path


def is_bytecode(path: str) -> bool:
    return "__pycache__/" in path and path.endswith(".pyc")


def parse_requirements(metadata: str) -> tuple[Requirement, ...]:
    found = []
    for line in re.findall(r"^Requires-Dist: *(.+)", metadata.partition("\n\n")[0], re.MULTILINE):
        try:
            found.append(Requirement(line))
        except InvalidRequirement:
            continue
    return tuple(found)


def satisfies(version: str, specifier: SpecifierSet) -> bool:
    try:
        return specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def applies(requirement: Requirement, platform: Platform, python_version: str | None, extra: str = "") -> bool:
    """Evaluates a marker for the watched Python rather than ours."""
    values = {"extra": extra}
    if python_version:
        values |= {"python_version": python_version, "python_full_version": f"{python_version}.99"}
    if platform == "windows":
        values |= {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "platform_machine": "AMD64"}
    try:
        return requirement.marker is None or requirement.marker.evaluate(values)
    except (ValueError, KeyError):
        return False


def in_folder(site: Path, wanted: Callable[[str], bool] = lambda name: True) -> list[Distribution]:
    """The packages with metadata in a folder. Names that start with ~ are pip's leftovers, and mean nothing."""
    found = []
    for entry in files.entries(site):
        stem, ending = os.path.splitext(entry.name)
        if ending in (".dist-info", ".egg-info") and not stem.startswith("~") and "-" in stem:
            name, version = stem.split("-")[:2]
            if wanted(name := canonical(name)):
                found.append(Distribution(name, version.replace("_", "+"), Path(entry.path)))
    return sorted(found, key=lambda distribution: distribution.folder.name)


def by_name(distributions: list[Distribution], torch_version: str | None = None) -> dict[str, Distribution]:
    """One record for each package.

    Of two records for one package, the real one agrees with the code, or else is whole, or else is newer.
    """

    def credibility(distribution: Distribution) -> tuple[bool, bool, int]:
        public = distribution.version.partition("+")[0]
        agrees = distribution.name == "torch" and public == (torch_version or "").partition("+")[0]
        record = files.signature(distribution.folder / "RECORD")
        return agrees, record is not None, record[1] if record else 0

    chosen: dict[str, Distribution] = {}
    for distribution in distributions:
        rival = chosen.setdefault(distribution.name, distribution)
        if rival is not distribution and rival.site == distribution.site:
            chosen[distribution.name] = max(rival, distribution, key=credibility)
    return chosen
