"""Lets something else happen at a known moment of a change, so that no test has to win a race."""

from torchkeeper import api
from torchkeeper.progress import Progress
from torchkeeper.repair.restore_points import choosing, restoring
from torchkeeper.repair.transaction import executor, journal
from torchkeeper.system import paths


class AfterTheSwap(Progress):
    """Runs `action` once the files have moved, just before the check that follows reads them or runs torch."""

    def __init__(self, action, at="running torch"):
        self._action = action
        self._at = at
        self._has_swapped = False

    def say(self, text, fraction=None):
        if self._has_swapped and self._action and text.startswith(self._at):
            action = self._action
            self._action = None
            action()
        if text == "swapping the files":
            self._has_swapped = True
            for note in paths.home().glob("probes/*.json"):  # or torch would be imported before that moment
                note.unlink()


def restore(venv, meanwhile=None):
    with api.job(venv, AfterTheSwap(meanwhile)) as job, api.plan_restore(job) as planned:
        return api.apply(planned)


def interrupt_restore(venv):
    """Leaves what a kill in the check after the swap would."""
    with executor.transaction(venv.environment) as transaction:
        restoration = restoring.of_torch(venv.environment, choosing.last_good_torch(venv.environment))
        transaction.apply(restoration.stage(transaction).plan)
        transaction.commit()
    journal.applied(venv.environment)[-1].advance("applying")
