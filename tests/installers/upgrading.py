"""What a user of the release has stored, and that an upgrade leaves all of it working."""

import json

from tests.promises.test_stored_data import contains
from tests.support.running import wait_until


def use_the_release(torchkeeper, app):
    """`torchkeeper` runs the installed command. Returns the history."""
    torchkeeper("watch", app)
    torchkeeper("check", app)
    torchkeeper("keep", app)
    torchkeeper("defaults", app, "OMP_NUM_THREADS=1", "--yes")
    return json.loads(torchkeeper("history", app, "--json"))


def assert_nothing_is_lost(torchkeeper, app, history, python_says, update_torch):
    def now():
        return json.loads(torchkeeper("history", app, "--json"))

    assert "guard" in torchkeeper("--help"), "the command is the new one"
    after = now()
    assert history["checks"] and history["events"]
    for kind in ("checks", "events"):
        assert all(any(contains(new, old) for new in after[kind]) for old in history[kind])
    assert len(json.loads(torchkeeper("status", "--json"))["environments"]) == 1

    assert python_says("import os; print(os.environ['OMP_NUM_THREADS'])") == "1"
    torchkeeper("undo", app, "--yes")
    assert python_says("import os; print(os.environ.get('OMP_NUM_THREADS'))") == "None"

    update_torch("2.14.1+cpu", on_import="raise ImportError('broken')")
    wait_until(lambda: now()["checks"][-1]["torch"]["version"] == "2.14.1+cpu", "the new service to notice", 400)
    torchkeeper("restore", app, "--yes")
    assert python_says("import torch; print(torch.__version__)") == "2.13.0+cpu"
