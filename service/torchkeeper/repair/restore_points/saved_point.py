"""One restore point's folder: point.json, which is written last, and each component's files and manifest.

Points that differ only in code share their components. Those lie in the first one's folder, which outlasts it.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchkeeper import codec
from torchkeeper.model import Environment, RestorePoint, Unused, digest
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.stamp import stack_state
from torchkeeper.repair.restore_points.component import Component
from torchkeeper.repair.transaction import moves
from torchkeeper.system import files, writing

FORMAT = 3
DESCRIPTION = "point.json"
# Format 1 stored the reason as a sentence.
_UNUSED_IN_FORMAT_1 = {
    "you went back from it": Unused.LEFT,
    "torch did not work when it was tried": Unused.FAILED,
    "its torch had a problem": Unused.SUSPECT,
}


def _without_times(site: Path) -> list[object]:
    """The state of the stack in `site`, in a form that survives a copy."""
    sizes = [(name, signature[0] if isinstance(signature, tuple) else None) for name, signature in stack_state(site)]
    stack = (item for item in distributions.in_folder(site) if item.folder.name in dict(sizes))
    return [*sizes, *(files.checksum(item.folder / "RECORD") for item in stack)]


@dataclass(frozen=True)
class SavedPoint:
    folder: Path
    point: RestorePoint
    shared: str | None = None  # the name of the folder with its components, if that is another

    @property
    def components_folder(self) -> Path:
        return self.folder.with_name(self.shared) if self.shared else self.folder

    @property
    def stack(self) -> Component:
        """torch's stack, as whole folders: libraries that were copied in by hand are held too."""
        folder = self.components_folder
        return Component(folder / "files", folder / "manifest.json", self.point.packages, self.point.linked)

    @property
    def others(self) -> Component | None:
        """All other packages, as far as their records list them. The oldest points lack it."""
        if self.point.others is None:
            return None
        folder = self.components_folder
        return Component(folder / "others", folder / "others.json", self.point.others, self.point.linked)

    @cached_property
    def components(self) -> list[Component]:
        return [component for component in (self.stack, self.others) if component]

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: version for component in self.components for name, version in component.versions.items()}

    def component_of(self, package: str) -> Component:
        return next(component for component in self.components if package in component.versions)

    @property
    def is_damaged(self) -> bool:
        """Whether files are gone without which its torch cannot come back."""
        return bool(self.stack.condition().lost)

    @property
    def was_left(self) -> bool:
        return self.point.unused is Unused.LEFT

    def write(self) -> None:
        description = {"format": FORMAT, "shared": self.shared, **vars(self.point)}
        self.folder.mkdir(parents=True, exist_ok=True)
        writing.write_atomically(self.folder / DESCRIPTION, codec.dumps(description))

    def mark(self, unused: Unused | None) -> None:
        replace(self, point=replace(self.point, unused=unused)).write()

    def has_same_stack(self, other: "SavedPoint") -> bool:
        """Whether both hold the very same files of torch's stack."""
        own, theirs = ((each.point.content, each.point.stack_files or each.components_folder) for each in (self, other))
        return own == theirs

    def is_stack_of(self, environment: Environment, content: str) -> bool:
        """Whether the environment, whose stack has this `content`, holds the installation that was saved."""
        if self.point.content == content or not self.point.linked:
            return self.point.content == content
        saved_site = self.stack.root / moves.relative(environment, environment.site_packages)
        own = digest(stack_state(saved_site), self.point.python)
        if own == content:
            return True
        # A copy to another disk changes every time, and may give the two sides different ones.
        return own != self.point.content and _without_times(saved_site) == _without_times(environment.site_packages)


def read(folder: Path) -> SavedPoint | None:
    """None for a point that is damaged, half made, or from a later release."""
    try:
        data = json.loads((folder / DESCRIPTION).read_bytes())
        if data["format"] > FORMAT:
            return None
        point = codec.from_plain(RestorePoint, data)
        if data["format"] == 1:
            point = replace(point, unused=_UNUSED_IN_FORMAT_1.get(data.get("passed_over")))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return SavedPoint(folder, point, _shared_in(data))


def _shared_in(description: Any) -> str | None:
    name = description.get("shared") if isinstance(description, dict) else None
    return name if isinstance(name, str) and name.isalnum() else None


def shared_by(folder: Path) -> str | None:
    """Also for a point that `read` does not understand."""
    return _shared_in(files.read_json(folder / DESCRIPTION))
