"""How the installed packages differ from a restore point's, and in what state their saved files are."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property

from packaging.requirements import Requirement

from torchkeeper.knowledge.stack import BUILT_ON_TORCH, in_stack, is_runtime
from torchkeeper.model import Environment
from torchkeeper.observe.packages import binaries, conflicts, distributions
from torchkeeper.observe.packages.distributions import Distribution, is_metadata, satisfies
from torchkeeper.repair.restore_points import held_packages
from torchkeeper.repair.restore_points.component import Component, Condition
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.repair.transaction import moves, untracked
from torchkeeper.system import files

Names = frozenset[str]  # of packages


class PointComparison:
    """Each answer is worked out when it is first needed: a component has tens of thousands of files."""

    def __init__(self, environment: Environment, saved: SavedPoint) -> None:
        self.environment = environment
        self.saved = saved
        self.everything = distributions.in_folder(environment.site_packages)
        self.installed = held_packages.ours_to_change(self.everything)
        self.present = {name: package.version for name, package in self.installed.items()}
        self.versions = saved.versions
        self.changed = frozenset(name for name, version in self.versions.items() if self.present.get(name) != version)
        self.added = frozenset(held_packages.added_since(saved.point, self.installed))
        self.site = moves.relative(environment, environment.site_packages)
        self._manifests: dict[Component, set[str]] = {}
        self._conditions: dict[Component, Condition] = {}

    @cached_property
    def held(self) -> dict[str, Distribution]:
        """The packages whose records the point has."""
        folders = (component.root / self.site for component in self.saved.components)
        return distributions.by_name([item for folder in folders for item in distributions.in_folder(folder)])

    def held_stack(self) -> list[Distribution]:
        return [self.held[name] for name in self.saved.stack.versions if name in self.held]

    def _manifest(self, component: Component) -> set[str]:
        if component not in self._manifests:
            self._manifests[component] = set(component.manifest())
        return self._manifests[component]

    def condition(self, component: Component) -> Condition:
        if component not in self._conditions:
            self._conditions[component] = component.condition()
        return self._conditions[component]

    @cached_property
    def _unlisted(self) -> set[str]:
        """The stack's files that no record lists, such as libraries that were copied in by hand."""
        return self._manifest(self.saved.stack) - moves.recorded(self.environment, self.held_stack())

    def files_of(self, name: str) -> set[str]:
        """Empty if the point does not hold that package's files."""
        package, manifest = self.held.get(name), self._manifest(self.saved.component_of(name))
        if package is None or held_packages.record_path(self.environment, package) not in manifest:
            return set()
        own = moves.recorded(self.environment, [package]) & manifest
        if not in_stack(name):
            return own
        folders = set(map(posixpath.dirname, own)) - {self.site}
        return own | {path for path in self._unlisted if posixpath.dirname(path) in folders}

    def edited_files(self, name: str) -> set[str]:
        """Its saved files that were changed in place, by anyone."""
        edited = self.condition(self.saved.component_of(name)).edited
        return self.files_of(name).intersection(edited) if edited else set()

    def edited(self, names: Iterable[str]) -> Names:
        """Those whose saved code was changed in place."""

        def has_edited_code(name: str) -> bool:
            return any(path.endswith(".py") or binaries.is_library(path) for path in self.edited_files(name))

        return frozenset(filter(has_edited_code, self.versions.keys() & set(names)))

    @cached_property
    def _overwritten_files(self) -> set[str]:
        found: set[str] = set()
        for component in self.saved.components:
            found |= untracked.of_packages(self.environment, component.root, self.condition(component).edited)
        return found

    def _is_overwritten(self, name: str) -> bool:
        """Whether another package has written over it in place, and so through the link into the point."""
        return bool(self._overwritten_files) and not self._overwritten_files.isdisjoint(self.files_of(name))

    def lacking(self, names: Iterable[str]) -> Names:
        """Those that the point cannot bring back from its own files."""

        def is_lacking(name: str) -> bool:
            own, lost = self.files_of(name), self.condition(self.saved.component_of(name)).lost
            return not own or not own.isdisjoint(lost) or self._is_overwritten(name)

        return frozenset(filter(is_lacking, self.versions.keys() & set(names)))

    def altered(self, names: Iterable[str]) -> Names:
        """Those that keep their version, but whose files another package has replaced or taken with it."""
        prefix = files.extended(self.environment.prefix)

        def is_altered(name: str) -> bool:
            root = self.saved.component_of(name).root
            paths = (path for path in self.files_of(name) if not (path.endswith(".pyc") or is_metadata(path)))
            return self._is_overwritten(name) or not all(files.is_same_file(root, prefix, path) for path in paths)

        return frozenset(filter(is_altered, (set(names) & self.versions.keys()) - self.changed))

    def all_altered(self) -> Names:
        return self.altered(self.versions)

    def in_the_way_of_torch(self) -> Names:
        """The later packages that must go if the point's torch comes back."""
        return frozenset(
            held_packages.in_the_way(self.environment, self.everything, self.saved.point, self.held_stack())
        )

    def _needed_with(self, names: Names) -> Iterator[str]:
        afterwards = {name: version for name, version in self.present.items() if name not in names}
        afterwards |= {name: self.versions[name] for name in names & self.versions.keys()}

        def is_met(versions: dict[str, str], name: str, wanted: Requirement) -> bool:
            return name in versions and satisfies(versions[name], wanted.specifier)

        coming = [self.held[name] for name in names if name in self.held]
        for _, name, wanted in conflicts.demands(self.environment, coming):
            if name in self.changed and not is_met(afterwards, name, wanted):
                yield name
        staying = [self.installed[name] for name in self.changed - names if name in self.installed]
        for asker, name, wanted in conflicts.demands(self.environment, staying):
            if name in names and is_met(self.present, name, wanted) and not is_met(afterwards, name, wanted):
                yield asker
        if "torch" in names:
            yield from (name for name in self.changed if is_runtime(name) or name in BUILT_ON_TORCH)
            yield from self.added & self.in_the_way_of_torch()

    def completed(self, names: Iterable[str]) -> Names:
        """These, and the changed packages without which they would be at odds with the rest."""
        chosen = frozenset(names)
        while more := set(self._needed_with(chosen)) - chosen:
            chosen |= more
        return chosen
