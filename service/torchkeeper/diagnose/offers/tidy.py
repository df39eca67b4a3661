"""Sets aside the leftover metadata folder of a package that is listed twice."""

from dataclasses import replace

from torchkeeper.diagnose.offers import packages
from torchkeeper.diagnose.offers.base import FixKind, Staging
from torchkeeper.model import Facts, Fix
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import listing


def clear_records(folders: tuple[str, ...]) -> Fix:
    return Fix("tidy", "Clear away the leftover record", "safe", (f"Set aside {listing(folders)}.",), remove=folders)


class Tidy(FixKind):
    changes_packages = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.repair.wheels.installing import prepare_tidy

        return prepare_tidy(fix, staging.transaction)

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        """An installer cannot be told to drop only a record, so the command installs torch again."""
        return packages.KIND.as_manual(facts, replace(fix, remove=()))


KIND = Tidy()
