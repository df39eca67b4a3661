"""What taking a change back means for the packages that were installed after it."""

from pathlib import Path

from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.model import Environment
from torchkeeper.observe.packages import conflicts, distributions
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.journal import ChangeFolder


def cautions(environment: Environment, change: ChangeFolder) -> tuple[str, ...]:
    record, installed = change.journal(), distributions.in_folder(environment.site_packages)
    moved = {Path(move.path).name for move in record.plan.moves if move.has_new}
    coming = distributions.in_folder(change.old / moves.relative(environment, environment.site_packages))
    arriving = {item.name: item.version for item in coming}
    leaving = {item.name: item.version for item in installed if item.folder.name in moved}
    removed = leaving.keys() - arriving.keys()
    later = [item for item in installed if item.folder.name not in {*moved, *record.packages_before}]
    found = conflicts.broken(environment, installed, later, arriving, removed)
    found += conflicts.unmet(environment, installed, coming, removed, among={item.name for item in later})
    torch = arriving.get("torch")
    if torch and torch != leaving.get("torch", torch):
        compiled = (item for item in later if item.name in BUILT_ON_TORCH and not conflicts.is_made_for(item, torch))
        unsaid = (item.name for item in compiled if not any(line.startswith(f"{item.name} asks") for line in found))
        found += tuple(f"{name} was installed for torch {leaving['torch']}, and may stop working" for name in unsaid)
    return found
