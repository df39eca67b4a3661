"""Plans going back to a restore point, and names all that it would cost other packages."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.knowledge.stack import BUILT_ON_TORCH, COMPANIONS, in_stack
from torchkeeper.model import Environment, Fingerprint, Fix, Plan, RestorePoint
from torchkeeper.observe.packages import binaries, conflicts, distributions, torch_files
from torchkeeper.observe.packages.distributions import Distribution, canonical
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points.saved_point import Saved
from torchkeeper.repair.transaction import moves, untracked
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.transaction.untracked import with_untracked
from torchkeeper.system import files, writing
from torchkeeper.wording import listing, local_time


def _summary(point: RestorePoint) -> str:
    return f"Go back to the last good torch ({point.torch})"


def details(saved: dict[str, str], present: dict[str, str]) -> tuple[str, ...]:
    """The plan's lines. A CUDA stack has twenty packages, so those that keep their version share a line."""
    same = sorted((name for name in saved if present.get(name) == saved[name]), key=lambda name: name != "torch")
    changes = [
        f"Replace {name} {present[name]} with {version}" if name in present else f"Bring back {name} {version}"
        for name, version in saved.items()
        if name not in same
    ]
    return (*changes, f"Put back the saved files of {listing(same)}, in the same version") if same else tuple(changes)


def _reached_from(askers: Sequence[Distribution], libraries: Sequence[Distribution]) -> set[str]:
    """The libraries that these packages ask for, under any extra, directly or through each other."""
    waiting, pending = {item.name: item for item in libraries}, list(askers)
    while pending:
        names = {canonical(item.name) for item in pending.pop().requirements}
        pending += [waiting.pop(name) for name in names & waiting.keys()]
    return {item.name for item in libraries} - waiting.keys()


def in_the_way(
    environment: Environment, installed: Sequence[Distribution], point: RestorePoint, saved: Sequence[Distribution]
) -> tuple[str, ...]:
    """The later packages that must go: made for another torch, on the point's own files, or brought by what leaves."""
    later = [item for item in installed if item.name not in point.packages and item.installer != "conda"]
    # Under the same torch, the later companions are all that there is to go back from.
    is_other_torch = torch_files.stated_version(environment.site_packages) != point.torch
    if not is_other_torch:  # an older point holds torchcodec among its other packages
        later = [item for item in later if item.name not in (point.others or ())]
    modules = {COMPANIONS[name] for name in point.packages if name in COMPANIONS}
    taken = {path for item in saved for path in item.record if binaries.is_library(path)}
    rivals = {
        item.name
        for item in later
        if (item.name in BUILT_ON_TORCH and not (is_other_torch and conflicts.is_made_for(item, point.torch)))
        or COMPANIONS.get(item.name) in modules
        or (in_stack(item.name) and not taken.isdisjoint(item.record))
    }
    libraries = [i for i in later if i.name == "triton" or i.name.startswith(("nvidia-cu", "nvidia-n", "cuda-toolkit"))]
    leaving = [item for item in installed if item.name in point.packages or item.name in rivals]
    brought = _reached_from(leaving, libraries)
    staying = [item for item in installed if item not in leaving and item.name not in brought]
    return tuple(sorted(rivals | (brought - _reached_from([*staying, *saved], libraries))))


def outline(environment: Environment, saved: Saved) -> Prepared:
    """What going back to a point would do, with nothing staged and so with no moves."""
    point, installed = saved.point, distributions.in_folder(environment.site_packages)
    coming = distributions.in_folder(saved.root / moves.relative(environment, environment.site_packages))
    removed = in_the_way(environment, installed, point, coming)
    cautions = conflicts.cautions(environment, installed, point.packages, removed)
    cautions += conflicts.unmet(environment, installed, coming, removed)
    if edited := saved.condition().edited:
        cautions += (f"Edited since the point was saved, and comes back as edited: {untracked.names(edited)}",)
    lines = details(point.packages, {item.name: item.version for item in installed})
    return Prepared(Plan(_summary(point), lines, (), (*cautions, *saved.skipped)), removed=removed, torch=point.torch)


def _leaving(environment: Environment, point: RestorePoint, outlined: Prepared) -> list[Distribution]:
    return distributions.in_folder(environment.site_packages, {*point.packages, *outlined.removed}.__contains__)


def preview(environment: Environment, saved: Saved) -> Plan:
    """The outline with the user's own files that would leave, which takes longer to work out."""
    outlined = outline(environment, saved)
    leaving = moves.leaving_units(environment, _leaving(environment, saved.point, outlined))
    return with_untracked(outlined, environment, leaving, saved.root).plan


def prepare(saved: Saved, transaction: Transaction) -> Prepared:
    environment, point = transaction.environment, saved.point
    if damaged := saved.damaged():
        raise Unworkable(
            f"The restore point of {local_time(point.saved_at)} is damaged, so it was not used: "
            f"{untracked.names(damaged)} went missing or got cut short."
        )
    transaction.need_space(0)
    prepared = outline(environment, saved)
    writing.link_all(saved.root, transaction.staging, [path for path, _ in files.walk_files(saved.root)])
    planned = moves.plan_moves(environment, transaction.staging, _leaving(environment, point, prepared))
    return replace(prepared, plan=replace(prepared.plan, moves=planned), point=saved.folder)


def as_reinstall(point: RestorePoint, fingerprint: Fingerprint, remove: Collection[str] | None = None) -> Fix:
    """A fix that downloads a point's versions, for a point that holds no files."""
    installed = fingerprint.packages | ({"torch": fingerprint.torch.version} if fingerprint.torch else {})
    broken = {damage.package for damage in fingerprint.damage}
    wanted = point.packages | {"torch": point.torch}
    install = [
        f"{name}=={version}" for name, version in wanted.items() if installed.get(name) != version or name in broken
    ]
    if remove is None:
        remove = [name for name in installed if name not in wanted and name in BUILT_ON_TORCH]
    summary = _summary(point)
    return Fix("packages", summary, "ask", install=tuple(install or [f"torch=={point.torch}"]), remove=tuple(remove))
