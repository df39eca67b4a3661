"""One part of a restore point, and whether its files are still the ones that were saved."""

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from torchkeeper import codec
from torchkeeper.observe.packages import binaries
from torchkeeper.repair.transaction import untracked
from torchkeeper.system import files, writing

Manifest = dict[str, list[int]]  # path from the prefix -> size and time of last change


class Condition(NamedTuple):
    """A file that is overwritten in place changes under every one of its names, the point's too."""

    edited: list[str]
    lost: list[str]  # code or records that are missing, and libraries that are cut short


def _is_needed(path: str) -> bool:
    return path.endswith(".py") or ".dist-info/" in path or binaries.is_library(path)


@dataclass(frozen=True)
class Component:
    root: Path  # a mirror of the prefix, with hard links to its files
    manifest_file: Path
    versions: dict[str, str] = field(compare=False)  # of the packages that it stands for
    is_linked: bool  # False on a volume without hard links, where it holds no file

    def manifest(self) -> Manifest:
        try:
            return codec.from_plain(Manifest, json.loads(self.manifest_file.read_bytes()))
        except (OSError, ValueError):
            return {}

    def write_manifest(self, manifest: Manifest) -> None:
        writing.write_atomically(self.manifest_file, json.dumps(manifest))

    def measure(self, paths: Iterable[str]) -> Manifest:
        """The manifest entries of those of these files that it holds, as they are now."""
        return {path: found for path in paths if (found := files.size_and_time(self.root, path))}

    def condition(self) -> Condition:
        if not self.is_linked:
            return Condition([], [])
        manifest = self.manifest()
        if not manifest:
            return Condition([], [self.manifest_file.name])
        present = {path: files.size_and_time(self.root, path) for path in manifest if not path.endswith(".pyc")}
        changed = {path: found for path, found in present.items() if found != manifest[path]}
        if not changed:
            return Condition([], [])

        is_copy = 2 * len(changed) > len(present)  # a copy to another disk changes every time
        prefix = Path(files.ordinary(self.root.parents[3]))
        listed = untracked.as_installed(prefix, self.root, manifest)

        def has_same_content(path: str, size: int) -> bool:
            entry = listed.get(path)
            if entry and entry.checksum and entry.size == size:
                return entry.has_content_of(self.root / path)
            return is_copy

        condition = Condition([], [])
        retimed = {}
        for path, found in changed.items():
            size = manifest[path][0]
            if found is None:
                is_lost = _is_needed(path)
            else:
                is_lost = found[0] < size and binaries.is_library(path) and binaries.is_cut_short(self.root / path)
            if is_lost:
                condition.lost.append(path)
            elif found and found[0] == size and has_same_content(path, size):
                retimed[path] = found
            else:
                condition.edited.append(path)
        if retimed:
            with contextlib.suppress(OSError):  # so that gigabytes are read once
                self.write_manifest({**manifest, **retimed})
        return condition

    def is_linked_to(self, root: Path) -> bool:
        """Whether the saved files are the very ones below `root`, and no copies."""
        paths = [os.path.normpath(path) for path in self.manifest() if not path.endswith(".pyc")]
        try:
            pairs = ([os.lstat(os.path.join(folder, path)) for folder in (self.root, root)] for path in paths)
            return bool(paths) and all(os.path.samestat(*pair) for pair in pairs)
        except OSError:
            return False

    def differing(self, root: Path) -> list[str]:
        """The saved files that `root` lacks, or holds with other content."""
        paths = (path for path in self.manifest() if not path.endswith(".pyc"))
        return [path for path in paths if not files.is_same_file(self.root, root, path)]
