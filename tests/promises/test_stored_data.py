"""The history that the first release stored opens whole, through the migrations."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.promises import release
from tests.support.running import cli, command
from torchkeeper.errors import TorchkeeperError
from torchkeeper.store import database, history, memos, migrations, watchlist
from torchkeeper.system import paths

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the recorded ids come from Linux paths")
RECORDED = release.recorded(release.FIRST)


def dump(name="history.sqlite"):
    with closing(sqlite3.connect(paths.home() / name)) as connection:
        return migrations.format_of(connection), list(connection.iterdump())


def execute(script):
    with closing(sqlite3.connect(paths.home() / "history.sqlite")) as connection:
        connection.executescript(script)


def contains(new, old):
    """Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


@pytest.fixture
def key():
    """The id of the one environment in the release's data, which is put in place."""
    execute((RECORDED / "history.sql").read_text(encoding="utf-8"))
    shutil.copy(RECORDED / "environments.json", paths.home())
    (found,) = watchlist.load().watched
    return found


def test_the_history_is_backed_up_migrated_and_says_what_the_release_said(key):
    before = dump()
    said = json.loads((RECORDED / "history.json").read_bytes())
    now = json.loads(cli("history", "webui", "--json", expect=0).out)
    assert contains(now, {name: said[name] for name in ("checks", "events")})
    assert (len(now["checks"]), len(now["events"])) == (6, 2)
    assert (before[0], dump()[0]) == (1, database.FORMAT)
    assert dump("history.sqlite.format-1") == before
    facts = history.latest_facts(key)
    assert (facts.origin, facts.hardware.gpus[0].capability) == ("environment", (8, 9))
    assert list(memos.MARKS.load(key).dismissed) == ["debug-variable"]
    assert memos.baseline(facts.measurement.key).load(key).runs["attention"]
    assert all(memo.load(key) for memo in (memos.STATES, memos.LAST_RUN, memos.EXTRAS))


def test_a_step_that_fails_leaves_the_file_as_it_was(key, monkeypatch):
    def half_done(connection):
        connection.execute("DROP TABLE checks")
        connection.execute("DELETE FROM no_such_table")

    before = dump()
    with monkeypatch.context() as meanwhile, pytest.raises(TorchkeeperError, match="no such table"):
        meanwhile.setattr(migrations, "STEPS", (migrations.STEPS[0], half_done))
        history.results(key)
    assert dump() == before
    assert not list(paths.home().glob("*corrupt*"))
    assert len(history.results(key)) == 6


def test_with_no_room_for_the_backup_nothing_is_migrated(key):
    before = dump()
    limited = subprocess.run(["sh", "-c", 'ulimit -f 16; exec "$@"', "sh", *command("status")], capture_output=True)
    assert b"Cannot use the history" in limited.stderr
    assert dump() == before
    assert [path.name for path in paths.home().glob("history.*")] == ["history.sqlite"]


def test_several_processes_migrate_it_once(key):
    before = dump()
    processes = [subprocess.Popen(command("status"), stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert dump("history.sqlite.format-1") == before


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize("table", ["events", "memos"])
def test_a_missing_table_is_no_corruption(key, table, is_migrated):
    if is_migrated:
        history.results(key)
    execute(f"DROP TABLE {table}")
    assert len(json.loads(cli("history", "webui", "--json", expect=0).out)["checks"]) == 6
    assert not list(paths.home().glob("*corrupt*"))


def test_a_damaged_row_does_not_stop_the_migration(key):
    execute("INSERT INTO memos VALUES ('facts', 'cut', '{\"finger'), ('facts', 'odd', '[1]')")
    assert history.latest_facts(key).origin == "environment"


def test_undo_does_not_wait_for_room_to_migrate_the_history(cpu_venv):
    before = cpu_venv.snapshot()
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    execute("PRAGMA user_version = 1")
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *command("undo", cpu_venv, "--yes")]
    assert subprocess.run(limited, capture_output=True).returncode == 0
    assert cpu_venv.snapshot() == before
