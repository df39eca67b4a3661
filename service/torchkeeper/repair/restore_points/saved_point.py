"""One restore point's folder, and whether its files are still the ones that were saved."""

import contextlib
import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchkeeper import codec
from torchkeeper.model import RestorePoint, digest
from torchkeeper.observe.packages import binaries, distributions
from torchkeeper.observe.packages.stamp import stack_state
from torchkeeper.repair.transaction import untracked
from torchkeeper.system import files, writing
from torchkeeper.system.files import is_same_file, size_and_time

FORMAT = 1


class Condition(NamedTuple):
    """A file that is overwritten in place changes under every one of its names, the point's too."""

    edited: list[str]
    lost: list[str]  # code or records that are missing, and libraries that are cut short


def _timeless(site: Path) -> list[object]:
    sizes = [(name, signature[0] if isinstance(signature, tuple) else None) for name, signature in stack_state(site)]
    stack = (item for item in distributions.in_folder(site) if item.folder.name in dict(sizes))
    return [*sizes, *(files.checksum(item.folder / "RECORD") for item in stack)]


@dataclass(frozen=True)
class Saved:
    """A folder with point.json, which is written last; manifest.json, each file's size and time; and files/.

    Those two are torch's stack. The other packages are in others.json and others/, which `others` stands for.
    """

    folder: Path
    point: RestorePoint
    skipped: tuple[str, ...] = field(default=(), compare=False)  # a line for each newer point that cannot be used
    is_stack: bool = True

    @property
    def others(self) -> "Saved":
        return replace(self, is_stack=False)

    @property
    def _manifest_file(self) -> Path:
        return self.folder / ("manifest.json" if self.is_stack else "others.json")

    def is_twin_of(self, other: "Saved") -> bool:
        """Whether both hold the very same stack."""
        own, theirs = ((each.point.content, each.point.stack_files or each.folder) for each in (self, other))
        return own == theirs

    @property
    def root(self) -> Path:
        """The mirror of the prefix."""
        return self.folder / ("files" if self.is_stack else "others")

    def manifest(self) -> dict[str, list[int]]:
        try:
            return codec.from_plain(dict[str, list[int]], json.loads(self._manifest_file.read_bytes()))
        except (OSError, ValueError):
            return {}

    def write_manifest(self, manifest: dict[str, list[int] | None]) -> None:
        writing.write_atomically(self._manifest_file, json.dumps(manifest))

    def describe(self, point: RestorePoint) -> "Saved":
        writing.write_atomically(self.folder / "point.json", codec.dumps({"format": FORMAT, **vars(point)}))
        return replace(self, point=point)

    def condition(self) -> Condition:
        manifest = self.manifest()
        if not (manifest and self.point.linked):
            return Condition([], [self._manifest_file.name] * self.point.linked)
        present = {path: size_and_time(self.root, path) for path in manifest if not path.endswith(".pyc")}
        changed = {path: found for path, found in present.items() if found != manifest[path]}
        is_copy = 2 * len(changed) > len(present)
        prefix = Path(files.ordinary(self.folder.parents[2]))
        listed = untracked.as_installed(prefix, self.root, manifest) if changed else {}
        (edited, lost), retimed = Condition([], []), {}
        for path, found in changed.items():
            size, entry = manifest[path][0], listed.get(path)
            if found is None:
                is_needed = path.endswith(".py") or ".dist-info/" in path or binaries.is_library(path)
                (lost if is_needed else edited).append(path)
            elif found[0] < size and binaries.is_library(path) and binaries.is_cut_short(self.root / path):
                lost.append(path)
            elif found[0] == size and (
                entry.has_content_of(self.root / path) if entry and entry.checksum and entry.size == size else is_copy
            ):
                retimed[path] = found
            else:
                edited.append(path)
        if retimed:
            with contextlib.suppress(OSError):  # so that gigabytes are read once
                self.write_manifest({**manifest, **retimed})
        return Condition(edited, lost)

    def damaged(self) -> list[str]:
        """The saved files without which the point cannot be used."""
        return self.condition().lost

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
        if root == self.root:
            return [path for paths in self.condition() for path in paths]
        paths = (path for path in self.manifest() if not path.endswith(".pyc"))
        return [path for path in paths if not is_same_file(self.root, root, path)]

    def is_stack_of(self, site: Path, from_prefix: str, content: str) -> bool:
        """Whether `site`, whose stack has this `content`, holds the installation that was saved."""
        if self.point.content == content or not self.point.linked:
            return self.point.content == content
        own = digest(stack_state(self.root / from_prefix), self.point.python)
        # A copy to another disk changes every time, and may give the two sides different ones.
        return own == content or (own != self.point.content and _timeless(self.root / from_prefix) == _timeless(site))
