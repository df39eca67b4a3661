"""What undoing a change means for the packages that were installed after it."""

from pathlib import Path

from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.model import Environment
from torchkeeper.observe.packages import conflicts, distributions
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.journal import ChangeFolder


def cautions(environment: Environment, change: ChangeFolder) -> tuple[str, ...]:
    record = change.journal()
    backup = change.sides(environment, record)["env"].old
    installed = distributions.in_folder(environment.site_packages)
    returning = distributions.in_folder(backup / moves.relative(environment, environment.site_packages))
    moved_in = {Path(move.path).name for move in record.plan.moves if move.has_new and move.root == "env"}
    arriving = {item.name: item.version for item in returning}
    leaving = {item.name: item.version for item in installed if item.folder.name in moved_in}
    removed = leaving.keys() - arriving.keys()
    known = {*moved_in, *record.packages_before}
    later = [item for item in installed if item.folder.name not in known]

    found = list(conflicts.broken(environment, installed, later, arriving, removed))
    found += conflicts.unmet(environment, installed, returning, removed, among={item.name for item in later})
    if "torch" in arriving and "torch" in leaving and arriving["torch"] != leaving["torch"]:
        for item in later:
            is_named = any(line.startswith(f"{item.name} asks") for line in found)
            if item.name in BUILT_ON_TORCH and not is_named and not conflicts.is_made_for(item, arriving["torch"]):
                found.append(f"{item.name} was installed for torch {leaving['torch']}, and may stop working")
    return tuple(found)
