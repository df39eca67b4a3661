"""Gathers and unpacks the wheels that a change of packages needs.

Only what was asked for changes, plus whatever it needs that the installed packages do not satisfy. So the app's
other pins stay as they are.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from torchkeeper.errors import Unworkable
from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.knowledge.stack import in_stack, is_runtime
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import Facts, Plan
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages import conflicts, distributions
from torchkeeper.observe.packages.distributions import applies, canonical
from torchkeeper.progress import Progress
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels import companions, unpacking
from torchkeeper.repair.wheels.finding_wheels import Finder, Target, variant_in
from torchkeeper.repair.wheels.sources import Folder, NotAvailable, Source, Unreachable, name_and_version
from torchkeeper.system import files
from torchkeeper.wording import size

_DOWNLOADS_TO_TRY = 4


def _parsed(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise Unworkable(f"{text} is not a version that can be downloaded.") from error


class Selection:
    """The wheels that a change needs."""

    def __init__(
        self,
        facts: Facts,
        transaction: Transaction,
        source: Source,
        progress: Progress,
        mirror: str,
        may_run_code: bool = False,
    ) -> None:
        self._facts = facts
        self._transaction = transaction
        self._source = source
        self._progress = progress
        self._environment = transaction.environment
        self._everything = distributions.in_folder(self._environment.site_packages)
        self._installed = distributions.by_name(self._everything)
        self._finder = Finder(source, self._installed, mirror, may_run_code)
        self._variant = fact_queries.torch_variant(facts)
        self._wheels: dict[str, Path] = {}
        self._removed: set[str] = set()
        self._needed: set[str] = set()

    def _target(self, wanted: Requirement) -> Target:
        exact = re.fullmatch(r"==([^*,+=]+)(?:\+(.+))?", str(wanted.specifier))
        variant = exact[2] if exact and exact[2] else self._variant
        torch = self._facts.fingerprint.packages.get("torch", "")
        if exact and wanted.name == "torch":
            torch = exact[1]
        elif "torch" in self._wheels:
            arriving = name_and_version(self._wheels["torch"])[1]
            if not arriving.local:
                return Target(variant, is_default=True)
            torch = arriving.public
        return Target(variant, releases.is_default_build(f"{torch.partition('+')[0]}+{variant}", self._facts.platform))

    def add(self, wanted: Requirement) -> None:
        name = canonical(wanted.name)
        self._wheels[name] = self._finder.find(wanted, self._target(wanted))
        if name == "torch":  # its companions follow it
            self._variant = variant_in(self._wheels[name]) or self._variant

    def add_torch(self, builds: Sequence[str]) -> None:
        """Takes the first of them for which all that it needs can be had."""
        failures, removed = [], set(self._removed)
        if not isinstance(self._source, Folder):
            builds = builds[:_DOWNLOADS_TO_TRY]
        for build in builds:
            self._variant = variant_of(build)
            try:
                self.add(Requirement(f"torch{'==' if self._variant else '==='}{build}"))
                self._keep_companions_in_step(build)
                self.complete()
                return
            except (NotAvailable, Unreachable) as error:
                for wheel in self._wheels.values():
                    if Path(files.ordinary(wheel)).is_relative_to(files.ordinary(self._transaction.scratch)):
                        wheel.unlink()  # the space was checked for one build
                self._wheels = {}
                self._removed = set(removed)
                self._needed = set()
                failures.append(error)
        raise failures[0]

    def _keep_companions_in_step(self, build: str) -> None:
        is_same_variant = variant_of(build) in ("", fact_queries.torch_variant(self._facts))
        offered = self._source.wheels if isinstance(self._source, Folder) else []
        for name, specifier in companions.successors(self._facts, self._installed, build).items():
            if wheel := companions.made_for(build, self._installed[name], offered):
                self._wheels[name] = wheel
            elif specifier is None:
                self._removed.add(name)
            else:
                try:
                    self.add(Requirement(name + specifier))
                except NotAvailable:
                    if is_same_variant and distributions.satisfies(
                        self._installed[name].version, SpecifierSet(specifier)
                    ):
                        continue
                    if name in companions.ESSENTIAL:
                        raise
                    self._removed.add(name)

    def add_all(self, requirements: Sequence[str]) -> None:
        """torch goes first, since the others follow its variant."""
        for wanted in sorted(map(_parsed, requirements), key=lambda each: each.name != "torch"):
            self.add(wanted)

    def remove(self, names: Sequence[str]) -> None:
        self._removed.update(names)

    def _applicable(self, requirements: Sequence[Requirement], extras: set[str]) -> list[Requirement]:
        platform, python = layout.platform_of(self._environment), self._environment.python_version
        return [item for item in requirements if any(applies(item, platform, python, e) for e in {"", *extras})]

    def _asked_by_others(self, name: str) -> SpecifierSet:
        staying = [item for item in self._installed.values() if item.name not in {*self._wheels, *self._removed}]
        asked = (item.specifier for _, wanted, item in conflicts.demands(self._environment, staying) if wanted == name)
        return SpecifierSet(",".join(map(str, asked)))

    def complete(self) -> None:
        """Adds what the chosen wheels need. Exact pins go first, so a loose requirement does not fetch the newest."""
        asked = set(self._wheels)
        chips = {f"device-{chip}" for chip in fact_queries.amd_chips(self._facts)}  # AMD's extras for each chip's code
        pending = [
            item for wheel in self._wheels.values() for item in self._applicable(unpacking.requirements(wheel), chips)
        ]
        wanted: dict[str, SpecifierSet] = {}
        followed: set[tuple[str, str | None, frozenset[str]]] = set()
        while pending:
            pending.sort(key=lambda item: (bool(item.extras), "==" in str(item.specifier)))
            item = pending.pop()
            name = canonical(item.name)
            self._needed.add(name)
            specifier = wanted[name] = wanted.get(name, SpecifierSet()) & item.specifier
            if name in asked or name == "torch":
                continue
            version = self._version_of(name)
            if version is None or not distributions.satisfies(version, specifier):
                # The stack's own pins win. For anything else, the app's other packages have a say.
                others = SpecifierSet() if is_runtime(name) else self._asked_by_others(name)
                self.add(Requirement(f"{name}{specifier & others}"))
            key = (name, self._version_of(name), frozenset(item.extras))
            if key not in followed and (name in self._wheels or in_stack(name)):
                followed.add(key)
                needs = (
                    unpacking.requirements(self._wheels[name])
                    if name in self._wheels
                    else self._installed[name].requirements
                )
                pending += self._applicable(needs, item.extras)

    def _version_of(self, name: str) -> str | None:
        if name in self._wheels:
            return str(name_and_version(self._wheels[name])[1])
        return self._installed[name].version if name in self._installed and name not in self._removed else None

    def _overwritten(self) -> set[str]:
        """NVIDIA wheels of the old CUDA version whose files the new ones replace."""
        new = {
            path for item in distributions.in_folder(self._transaction.site) for path in item.record if ".so" in path
        }
        rivals = (item for item in self._installed.values() if is_runtime(item.name) and item.name not in self._needed)
        return {item.name for item in rivals if item.name not in self._wheels and new & item.record.keys()}

    def sites_for_trial(self) -> tuple[Path, ...]:
        sites = []
        for count, wheel in enumerate(self._wheels.values()):
            self._progress.tick()
            self._progress.say(f"unpacking {wheel.name.partition('-')[0]}", count / len(self._wheels))
            sites.append(unpacking.for_trial(wheel, self._transaction))
        return tuple(sites)

    def stage(self, summary: str) -> Prepared:
        for count, wheel in enumerate(self._wheels.values()):
            self._progress.tick()
            self._progress.say(f"unpacking {wheel.name.partition('-')[0]}", count / len(self._wheels))
            unpacking.unpack(wheel, self._transaction)
        removed = sorted((self._removed & self._installed.keys()) | self._overwritten())
        arriving = {name: str(name_and_version(wheel)[1]) for name, wheel in self._wheels.items()}
        cautions = conflicts.cautions(self._environment, list(self._installed.values()), arriving, removed)
        details = []
        for name, wheel in self._wheels.items():
            old = f"Replace {name} {self._installed[name].version} with" if name in self._installed else f"Add {name}"
            details.append(f"{old} {arriving[name]} ({size(wheel.stat().st_size)})")
        leaving = [item for item in self._everything if item.name in self._wheels or item.name in removed]
        planned = moves.plan_moves(self._environment, self._transaction.staging_for("env"), leaving)
        return Prepared(Plan(summary, tuple(details), planned, cautions), removed=tuple(removed))
