"""Downloads the versions with which the app last worked, for an environment that has no restore point."""

from torchkeeper.model import ChangePackages, InstallEarlier
from torchkeeper.repair.fixes import packages
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.prepared import Prepared


class EarlierVersions(FixKind[InstallEarlier]):
    goes_back = True

    def takes_wheels(self, action: InstallEarlier) -> bool:
        return True

    def stage(self, action: InstallEarlier, staging: Staging) -> Prepared:
        return packages.KIND.stage(ChangePackages(action.install), staging)


KIND = EarlierVersions()
