"""Steps that only the user can take."""

from torchkeeper.model import Fix, ManualSteps


def manual(summary: str, *steps: str) -> Fix:
    return Fix(ManualSteps(), summary, "manual", steps)


def run_apps_installer() -> Fix:
    return manual("Install torch again", "Run your app's own installer or updater, and let it finish.")


def ask_for_help() -> Fix:
    return manual(
        "Repair it with the app's own tools",
        *run_apps_installer().steps,
        "If the problem stays, ask in the app's forum, and paste torchkeeper's bug report there.",
    )
