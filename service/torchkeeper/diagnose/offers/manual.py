"""Steps that only the user can take."""

from torchkeeper.diagnose.offers.base import FixKind, Staging
from torchkeeper.errors import Refused
from torchkeeper.model import Fix
from torchkeeper.repair.prepared import Prepared


class ManualFix(Refused):
    def __init__(self, fix: Fix) -> None:
        super().__init__("\n  ".join((f"This one needs you. {fix.summary}:", *fix.steps)))


def manual(summary: str, *steps: str) -> Fix:
    return Fix("manual", summary, "manual", steps)


def run_apps_installer() -> Fix:
    return manual("Install torch again", "Run your app's own installer or updater, and let it finish.")


def ask_for_help() -> Fix:
    return manual(
        "Repair it with the app's own tools",
        *run_apps_installer().steps,
        "If the problem stays, ask in the app's forum, and paste what `torchkeeper report --markdown` prints.",
    )


class Manual(FixKind):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        raise ManualFix(fix)


KIND = Manual()
