"""What the tests of the service do again and again."""

import time

from tests.support import wheels
from torchkeeper.api import watch_list
from torchkeeper.daemon.debouncer import QUIET_S
from torchkeeper.daemon.file_watcher import POLL_S
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import ApplyChange, Queued


def watching(service, *venvs):
    watch_list.watch(venv.environment for venv in venvs)
    service.start()
    for venv in venvs:
        service.wait_for_checks(venv, 1)


def assert_settles_at(service, venv, count):
    """Waits for that many checks, and then long enough for one too many to begin."""
    checks = service.wait_for_checks(venv, count)
    time.sleep(QUIET_S + (POLL_S if wheels.WINDOWS else 0) + 1)
    assert client.view().activity is None
    assert len(service.checks(venv)) == count
    return checks[-1]


def take(environment, offer, wait=False):
    """Clicks on an offer. Returns the id of the task."""
    return client.ask(ApplyChange(environment, offer.change, offer.confirmed_plan, wait), Queued).task
