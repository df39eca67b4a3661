"""What an earlier release has left behind, and what its installer sends."""

import json
import sys
from pathlib import Path

import pytest

from installers.torchkeeper_setup.program import Runtime
from tests.support.running import cli, wait_until
from torchkeeper.daemon import notices
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client, transport
from torchkeeper.protocol.changes import OfferedFix, Restore, SetGuard, UndoChange, Upgrade
from torchkeeper.store import database
from torchkeeper.system import paths


@pytest.mark.parametrize(
    ("packed", "change", "confirmed_plan"),
    [
        ("3f9a", OfferedFix("3f9a"), None),
        ("3f9a+77aa", OfferedFix("3f9a"), "77aa"),
        ("restore+77aa", Restore(), "77aa"),
        ("restore:0c1d+77aa", Restore("0c1d"), "77aa"),
        ("undo:000002-5e+77aa", UndoChange("000002-5e"), "77aa"),
        ("guard:on", SetGuard(True), None),
        ("guard:off", SetGuard(False), None),
        ("upgrade:9b1c+77aa", Upgrade("9b1c"), "77aa"),
    ],
)
def test_a_notice_that_was_stored_with_a_packed_id_opens(packed, change, confirmed_plan):
    offer = {"id": packed, "summary": "Go back", "safety": "ask", "steps": ["a step"], "download_bytes": None}
    stored = {"kind": "in-use", "title": "t", "body": "b", "environment": "e", "offer": offer, "undo": None, "id": 0}
    database.run(("INSERT INTO notices (notice) VALUES (?)", (json.dumps(stored),)))
    (notice,) = notices.pending()
    assert (notice.offer.change, notice.offer.confirmed_plan, notice.offer.steps) == (
        change,
        confirmed_plan,
        ("a step",),
    )


def test_the_requests_of_any_installer_are_understood_and_malformed_ones_declined(service):
    service.start()
    pid = transport.request("ping")["pid"]
    transport.request("refresh")
    malformed = [
        ("fix", {"environment": "e", "fix": "guard:on"}),
        ("\ud800", {}),
        ("check", {"environment": 7}),
        ("apply", {"environment": "e", "change": {"kind": "install", "package": "x"}}),
    ]
    for op, fields in malformed:
        with pytest.raises(TorchkeeperError, match="not valid"):
            transport.request(op, **fields)
    assert transport.request("stop") == {"version": 1, "pid": pid}
    wait_until(lambda: not client.is_running(), "the service to stop")


@pytest.mark.parametrize("first_use", ["service", "command", "installer"])
def test_guards_learn_where_the_program_is_after_an_upgrade_has_moved_it(service, tmp_path, first_use):
    note = paths.subfolder("installs") / "program"
    note.write_text(json.dumps(str(tmp_path / "probe/script/_guard/holding.py")))
    if first_use == "service":
        service.start()
    elif first_use == "command":
        cli("stop", expect=0)
    else:
        Runtime(Path(sys.prefix)).renew_guards()
    assert (tmp_path / json.loads(note.read_text())).exists()


def test_with_no_guard_a_command_leaves_no_note():
    cli("stop", expect=0)
    assert not (paths.home() / "installs/program").exists()
