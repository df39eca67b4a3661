import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.running import cli, write_settings
from torchkeeper.store import history
from torchkeeper.system import paths


@pytest.mark.parametrize(
    "spoil", [lambda content: b"not SQLite" * 99, lambda content: content[:4096] + b"\xff" * (len(content) - 4096)]
)
def test_a_corrupt_database_is_set_aside_and_costs_no_undo_and_no_watch(cpu_venv, spoil):
    before, database = cpu_venv.snapshot(), paths.home() / "history.sqlite"
    cli("watch", cpu_venv, expect=0)
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    database.write_bytes(spoiled := spoil(database.read_bytes()))
    assert "it is kept as" in cli("undo", cpu_venv, "--yes", expect=0).err
    assert cpu_venv.snapshot() == before
    assert [file.read_bytes() for file in paths.home().glob("history.sqlite.corrupt-*")] == [spoiled]
    assert cli("status", "--json", expect=0).entry["torch"]["version"] == "2.13.0+cpu"


def test_history_is_bounded_for_each_environment(cpu_venv):
    write_settings(history_checks=2)
    times = [cli("check", cpu_venv, "--quick", "--json").entry["checked_at"] for _ in range(3)]
    assert [result.checked_at for result in history.results(cpu_venv.environment.id)] == times[1:]


def test_files_of_a_newer_release_are_refused_and_left_whole(cpu_venv):
    cli("check", cpu_venv, "--quick", expect=0)
    with closing(sqlite3.connect(paths.home() / "history.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "newer torchkeeper" in cli("history", cpu_venv, expect=2).err
    (paths.home() / "environments.json").write_text(json.dumps({"format": 99}))
    assert "newer torchkeeper" in cli("watch", cpu_venv, expect=2).err
    assert not list(paths.home().glob("*corrupt*"))
