"""Installs, reinstalls or removes some packages."""

from torchkeeper.model import ChangePackages
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.wheels.installing import Selection
from torchkeeper.repair.wheels.sources import Folder


def new_selection(staging: Staging) -> Selection:
    fix = staging.fix
    if not isinstance(staging.source, Folder):
        staging.transaction.need_space(3 * (fix.download_bytes or 0))  # the wheels, and twice that unpacked
    return Selection(
        staging.facts, staging.transaction, staging.source, staging.progress, staging.torch_index, fix.runs_code
    )


class Packages(FixKind[ChangePackages]):
    def takes_wheels(self, action: ChangePackages) -> bool:
        return True

    def stage(self, action: ChangePackages, staging: Staging) -> Prepared:
        if action.install:
            staging.confirm_download(staging.fix)
        selection = new_selection(staging)
        selection.remove(action.remove)
        selection.add_all(action.install)
        selection.complete()
        return selection.stage(staging.fix.summary)


KIND = Packages()
