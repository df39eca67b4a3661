"""From the probe's answers to each part's state: whether it loaded before, which package is to blame, what it lacks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property

from packaging.requirements import Requirement

from torchkeeper.diagnose.offers.missing import is_installable
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.lacks import lack_in
from torchkeeper.knowledge.module_names import PACKAGE_OF, stand_ins
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Answer, AppCheck, AppError, Change, Environment, Launch, Part, Unmet
from torchkeeper.observe.apps import app_parts, whole_app
from torchkeeper.observe.apps.app_parts import Source
from torchkeeper.observe.packages import conflicts, requirement_files
from torchkeeper.observe.packages.distributions import canonical
from torchkeeper.observe.probes.app_runner import Answers, Overlay
from torchkeeper.store.memos import Worked
from torchkeeper.system import files
from torchkeeper.wording import listing, one_line

_NOT_FOR_IMPORT = re.compile(r"_.*|tests?|testing|docs?|examples?|benchmarks?|scripts|tools|setup|conftest|build")
_INSTALLERS = ("pip", "uv", "wheel", "setuptools")


class Blame:
    def __init__(
        self, environment: Environment, launch: Launch, worked: Worked, given_up: tuple[str, ...], overlay: Overlay
    ) -> None:
        self._environment = environment
        self._worked = worked
        self._given_up = given_up
        self._overlay = overlay
        self._profile = profile_of(environment.app)
        copies = {part: mirror.copy for part, mirror in overlay.mirrors.items()}
        self.sources = [each for each in app_parts.sources(environment, launch, copies) if each.id not in overlay.off]
        self._installed = whole_app.importable(environment, launch)
        self._versions = {name: package.version for name, package in self._installed.items()}
        names = sorted(self._versions.keys() | worked.packages.keys()) if worked.at else ()
        self._changed = [name for name in names if worked.packages.get(name) != self._versions.get(name)]
        code = self._profile.code
        self._altered: dict[str, tuple[str, ...]] = {}
        self._unread_places = app_parts.gaps(environment, launch)
        self._launcher_installs = any(each.kind == "app" and each.is_queued for each in self.sources) or bool(
            code and code.installs_requirements and not set(code.skips_installing) & set(launch.app_options)
        )

    @cached_property
    def _needs(self) -> dict[str, set[str]]:
        return {name: whole_app.needs_of(package, self._environment) for name, package in self._installed.items()}

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        """Top-level module -> the packages that provide it, or did when all was well."""
        owners: dict[str, list[str]] = {}
        for name in dict.fromkeys((*self._versions, *self._worked.modules)):
            modules = set(self._worked.modules.get(name, ()))
            if name in self._versions and (name in self._changed or not modules):
                modules.update(whole_app.modules_of(self._installed[name]))
            for module in modules:
                owners.setdefault(module, []).append(name)
        return owners

    @cached_property
    def required(self) -> dict[str, list[str]]:
        """For each node, the top-level modules of the packages that its requirements file asks for."""
        modules_of: dict[str, set[str]] = {}
        for module, name in PACKAGE_OF.items():
            modules_of.setdefault(name, set()).add(module)
        for module, owners in self._owners.items():
            for name in owners:
                modules_of.setdefault(name, set()).add(module)
        found = {}
        for source in self.sources:
            if source.kind != "node":
                continue
            asked = requirement_files.read(source.requirements, self._environment).requirements
            names = {other for item in asked for other in stand_ins(canonical(item.name))}
            found[source.id] = sorted({i for name in names for i in modules_of.get(name, [name.replace("-", "_")])})
        return found

    def packages_to_try(self) -> dict[str, list[str]]:
        """With no known app: those that changed and those that need them. The torch probe tries torch's stack."""
        if any(source.kind == "app" for source in self.sources) or not (self._changed or self._worked.failing):
            return {}
        users: dict[str, list[str]] = {}
        for name, needs in self._needs.items():
            for need in needs:
                users.setdefault(need, []).append(name)
        outside = [name for name in self._changed if not in_stack(name)]
        names = {name for name in whole_app.reach(self._changed, users) if not in_stack(name)}
        names |= {*self._worked.failing, *({"torch"} & set(whole_app.reach(outside, users)))}
        found = {}
        for name in sorted(names & self._installed.keys() - set(_INSTALLERS)):
            modules = [
                each for each in whole_app.modules_of(self._installed[name]) if not _NOT_FOR_IMPORT.fullmatch(each)
            ]
            found[name] = [module for module in modules if canonical(module) == name] or modules[:3]
        return {name: modules for name, modules in found.items() if modules}

    def _as_installed(self, text: str) -> str:
        """The scratch folders of a trial mean nothing to the user."""
        places = [(mirror.copy, mirror.original) for mirror in self._overlay.mirrors.values()]
        places += [(site, self._environment.site_packages) for site in self._overlay.sites]
        for copy, original in places:
            text = text.replace(str(copy), str(original)).replace(str(files.ordinary(copy)), str(original))
        return text

    def _with_owners(self, failure: AppError) -> AppError:
        tops = dict.fromkeys(module.partition(".")[0] for module in failure.modules)
        owners = [owner for top in tops for owner in self._owners.get(top, ())]
        named = []
        if failure.modules and failure.kind != "missing":
            words = map(canonical, re.findall(r"[A-Za-z][\w-]+", failure.message))
            named = [word for word in words if word in self._changed]
        message, root = one_line(self._as_installed(failure.message), 400), f"{self._environment.app_dir}"
        where = self._as_installed(failure.where)
        where = one_line(where.removeprefix(root).lstrip("\\/") if root in where else where)
        packages = tuple(dict.fromkeys((*owners, *named)))
        return replace(failure, message=message, where=where, modules=failure.modules[:1], packages=packages)

    def _culprits(self, failure: AppError) -> tuple[str, ...]:
        """The changed packages that took part in the failure, or else those that these need."""
        direct = [name for name in failure.packages if name in self._changed]
        if direct or not self._changed:
            return tuple(direct)
        return tuple(name for name in whole_app.reach(failure.packages, self._needs) if name in self._changed)

    def _past_boundary(self, failure: AppError) -> tuple[Requirement, ...]:
        """The update that a known change of a package calls for. Nothing is moved back: others may need the newer."""
        lack = lack_in(failure.message)
        boundary = lack.boundary if lack else None
        if boundary is None or boundary.package not in self._versions:
            return ()
        mended = [f"{name}>={version}" for name, version in boundary.mended if name in failure.packages]
        return tuple(map(Requirement, [boundary.requirement] if boundary.added else mended))

    def _wanted(self, failure: AppError, unmet: tuple[Unmet, ...], takes_all: bool) -> Iterator[Unmet]:
        missing = failure.modules[0].partition(".")[0] if failure.kind == "missing" else None
        for item in unmet:
            if takes_all or item.name in failure.packages or (missing and item.installed is None):
                yield item
        involved = [self._installed[name] for name in failure.packages if name in self._installed]
        demands = tuple(requirement for _, _, requirement in conflicts.demands(self._environment, involved))
        for item in requirement_files.unmet(demands, self._versions):
            if item.name in failure.packages or (missing and item.installed is None):
                yield item
        yield from requirement_files.unmet(self._past_boundary(failure), self._versions)
        known = PACKAGE_OF.get(missing or "")
        if known and not self._versions.keys() & stand_ins(known):
            yield Unmet(known, known)

    def _is_left_to_installer(self, part: Part, source: Source | None, answer: Answer, app: Part | None) -> bool:
        """Whether the next start will install packages that may well mend it."""
        failure, code = part.failure, self._profile.code
        assert failure
        is_absent = failure.message.startswith("ModuleNotFoundError")  # its installer may fetch its own files too
        if is_absent and part.kind == "node" and answer.installs and not (part.worked and part.culprits):
            return True
        if part.kind == "node" and source and source.is_queued:
            return failure.kind in ("missing", "error")
        if not (code and source and self._launcher_installs):
            return False
        if source.is_queued and app_parts.comes_before_queue(self._environment, failure.where):
            return False
        unmet = {item.name for item in (app or part).unmet}
        if failure.kind != "missing":
            return bool(unmet & {*failure.packages, *part.culprits})
        is_its_own = failure.modules[0].partition(".")[0] in code.launcher_provides
        return is_its_own or source.has_installer or bool(unmet) or (code.mends_dependencies and bool(part.wanted))

    def _failed(self, part: Part, source: Source | None, answer: Answer, app: Part | None) -> Part:
        assert answer.failure
        failure = self._with_owners(answer.failure)
        if failure.is_in_code:
            return replace(part, failure=failure, state="fails")
        unmet = part.unmet
        if app and part.kind == "built-in":
            unmet += app.unmet
        wanted: dict[str, str] = {}
        for item in self._wanted(failure, unmet, takes_all=part.kind == "app"):
            wanted.setdefault(min(stand_ins(item.name)), item.requirement if is_installable(item) else "")
        lost = self._owners.get(failure.modules[0], ()) if failure.kind == "missing" else ()
        gutted = next((f"{name}=={self._versions[name]}" for name in lost if name in self._versions), None)
        culprits = self._culprits(failure)
        # A package is first tried when something changes, so a culprit has to vouch that it loaded before.
        was_there = part.kind == "package" and part.name in self._worked.packages and part.id not in self._given_up
        # What it lacks was never there, and no changed package asks for it.
        if failure.kind == "missing" and not any(name in self._changed for name in failure.packages):
            was_there = False
        part = replace(
            part,
            failure=failure,
            worked=part.worked or (was_there and bool(culprits) and part.name not in self._worked.failing),
            culprits=culprits,
            wanted=tuple(filter(None, wanted.values())),
            gutted=gutted,
            edited=self._edited(failure),
        )
        return replace(part, state="installs" if self._is_left_to_installer(part, source, answer, app) else "fails")

    def _with_doubts(self, part: Part, answer: Answer) -> Part:
        def is_needed(failure: AppError) -> bool:
            """A package that is absent, and that the node does not ask for, belongs to an optional extra."""
            is_absent = failure.kind == "missing" and failure.modules[0].partition(".")[0] not in self._owners
            return not is_absent or failure.modules[0].partition(".")[0] in self.required.get(part.id, ())

        skipped = max(answer.skipped, key=is_needed, default=None)
        return replace(
            part,
            doubt=self._with_owners(answer.doubts[0]) if answer.doubts else None,
            skipped=skipped and self._with_owners(skipped),
            needs_skipped=bool(skipped and is_needed(skipped)),
        )

    def _edited(self, failure: AppError) -> dict[str, tuple[str, ...]]:
        """The code of the failing packages that is not as it was installed: patched by hand, or written over."""
        involved = [self._installed[name] for name in failure.packages[:2] if name in self._installed]
        for package in involved:
            if package.name not in self._altered:
                self._altered[package.name] = () if package.installer == "conda" else package.altered_code()
        return {f"{i.name}=={i.version}": self._altered[i.name][:5] for i in involved if self._altered[i.name]}

    def _part(self, part: Part, source: Source | None, answer: Answer | None, app: Part | None) -> Part:
        was = self._worked.parts.get(part.id)
        is_new = (
            part.kind == "node" and was is None and self._worked.old is not None and part.id not in self._worked.old
        )
        part = replace(part, worked=was is not None, was_updated=was not in (None, part.stamp), is_new=is_new)
        if source and (part.kind == "app" or (answer and answer.failure)):
            needs = requirement_files.read(source.requirements, self._environment)
            unmet = requirement_files.unmet(needs.requirements, self._versions)
            part = replace(part, unmet=unmet, unused_lines=needs.unused_lines)
        if answer is None or answer.unread:
            return part
        part = replace(part, state="loads", untried=answer.untried[:20])
        return self._failed(part, source, answer, app) if answer.failure else self._with_doubts(part, answer)

    def of_error(self, part: Part, error: AppError) -> Part:
        """The part as it would be had the app check met that error."""
        source = next((each for each in self.sources if each.id == part.id), None)
        found = self._part(Part(part.kind, part.name, stamp=part.stamp), source, Answer(error), None)
        return replace(found, state="fails")

    def _installed_at(self, name: str) -> str:
        _, written_ns = files.signature(self._installed[name].folder) or (0, 0)
        return datetime.fromtimestamp(written_ns / 1e9, timezone.utc).isoformat(timespec="seconds")

    def judged(self, answers: Answers) -> AppCheck:
        parts: list[Part] = []
        for source in self.sources:
            part = Part(source.kind, source.name, stamp=whole_app.stamp_of(source), runs_apart=source.runs_apart)
            app = parts[0] if parts and parts[0].kind == "app" else None
            parts.append(self._part(part, source, answers.by_part.get(part.id), app))
        for key, answer in answers.by_part.items():
            if key.startswith("package:"):
                parts.append(self._part(Part("package", key.partition(":")[2]), None, answer, None))
        unread = [key.partition(":")[2] for key, answer in answers.by_part.items() if answer.unread]
        gaps = [f"The app could not be tested. {answers.fault}"] if answers.fault else []
        if unread:
            gaps.append(f"Not tried, because the check could not get through it: {listing(unread)}.")
        gaps += self._unread_places
        present, code = [name for name in self._changed if name in self._installed], self._profile.code
        return AppCheck(
            self._profile.name if code else None,
            code.noun if code else "package",
            tuple(parts),
            installs_requirements=self._launcher_installs,
            changes=tuple(
                Change("package", n, self._worked.packages.get(n), self._versions.get(n)) for n in self._changed
            ),
            changed_at={name: self._installed_at(name) for name in present},
            good_at=self._worked.at,
            of_conda=tuple(name for name in present if self._installed[name].installer == "conda"),
            gaps=tuple(gaps),
        )
