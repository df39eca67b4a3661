"""Nodes from the registry or put there by hand, the store, and a clone where there is no git program."""

import os
import posixpath
import sqlite3
from contextlib import closing

import pytest
from dulwich import porcelain
from hypothesis import given
from hypothesis import strategies as st

from tests.support.environments import snapshot
from tests.support.running import cli
from tests.support.updates import NEXT_VIDEO, project, unpack_as_manager, write
from torchkeeper.errors import Refused
from torchkeeper.observe.code import code_files
from torchkeeper.repair.code import store

needs_links = pytest.mark.skipif(os.name == "nt", reason="making a link takes admin rights there")
FIRST = {"__init__.py": "one", "old.py": "", "pyproject.toml": project("1"), "wildcards/a.txt": "a", "b.txt": "b"}
SECOND = {"__init__.py": "two", "new/x.py": "", "pyproject.toml": project("2"), "wildcards/a.txt": "a", "b.txt": "b2"}


@pytest.mark.wine
def test_a_registry_node_that_was_unpacked_over_goes_back_and_the_users_files_stay(studio):
    node = studio.nodes / "pack"
    unpack_as_manager(node, FIRST)
    studio.save()
    first = snapshot(node)
    unpack_as_manager(node, SECOND)
    mine = {"wildcards/a.txt": "my cats", "ckpts/model/modeling.py": "downloaded", "config.yaml": "mine"}
    write(node, {**mine, "__init__.py": "my patch"})
    assert "set aside: __init__.py" in studio.go_back()
    assert {name: (node / name).read_text() for name in mine} == mine
    differing = {name.replace(os.sep, "/") for name, _ in snapshot(node).items() ^ first.items()}
    assert differing == {*mine, "ckpts", "ckpts/model"} and not studio.way()
    assert studio.set_aside_for_good() == {"custom_nodes/pack/__init__.py": "my patch"}


def test_an_edit_alone_is_no_update(studio):
    unpack_as_manager(studio.nodes / "pack", FIRST)
    studio.save()
    write(studio.nodes, {"pack/__init__.py": "my patch"})
    assert not studio.way()


@needs_links
def test_in_a_plain_folder_only_source_files_move_and_all_that_leave_are_kept(studio):
    node = studio.nodes / "plain"
    write(node, {"__init__.py": "one", "settings.json": "1"})
    studio.save()
    mine = {"settings.json": "2", "ckpts/m/model.safetensors": "", "ckpts/m/modeling.py": "", "venv/pyvenv.cfg": ""}
    write(node, {"__init__.py": "two", "more/new.py": "new", "venv/lib/x.py": "", **mine})
    (node / "more/loop").symlink_to(node)
    studio.go_back()
    assert (node / "__init__.py").read_text() == "one" and (node / "venv/lib/x.py").exists()
    assert {name: (node / name).read_text() for name in mine} == mine
    assert sorted(studio.set_aside_for_good().values()) == ["new", "two"]


@needs_links
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_line_of_a_tracking_file_leads_outside_its_folder(studio, encoding):
    node, victim = studio.nodes / "pack", studio.top / "victim.txt"
    unpack_as_manager(node, FIRST)
    studio.save()
    victim.write_text("mine")
    unpack_as_manager(node, SECOND)
    (node / "out").symlink_to(studio.top)
    lines = [
        *SECOND,
        str(victim),
        os.path.relpath(victim, node),
        "..\\..\\main.py",
        "out/victim.txt",
        "new/",
        "",
        "C:x",
    ]
    (node / ".tracking").write_text("\r\n".join(lines).replace("new/x", "new\\x"), encoding)
    studio.go_back()
    assert victim.read_text() == "mine" and (studio.folder / "main.py").exists() and not (node / "new").exists()


@given(st.text("./\\:a gitGIT~1", max_size=9))
def test_a_safe_path_is_plain_and_below_its_folder(path):
    if code_files.is_safe(path):
        assert posixpath.normpath(f"/top/{path}") == f"/top/{path}" and ".git" not in path.lower().split("/")


def test_copies_are_shared_and_go_with_the_last_point_that_has_them(studio):
    write(studio.nodes, {"a/__init__.py": "x" * 500_000, "b/__init__.py": "x" * 500_000})
    studio.save()
    first = studio.saved
    write(studio.nodes, {"a/__init__.py": "y" * 500_000})
    studio.save()
    with store.writing(studio.environment) as copies:
        assert [size // 100_000 for size in copies.held_bytes([first, studio.saved])] == [5, 5]
        copies.keep_only([first])
    assert store.path_of(studio.environment).stat().st_size < 600_000


def test_a_damaged_copy_is_never_put_back_and_a_newer_store_is_left_alone(studio):
    write(studio.nodes, {"a/__init__.py": "one"})
    studio.save()
    write(studio.nodes, {"a/__init__.py": "two"})
    with closing(sqlite3.connect(store.path_of(studio.environment))) as connection:
        connection.executescript("UPDATE contents SET content = x'00' WHERE content = CAST('one' AS BLOB)")
        assert "a cannot go back: the restore point's copy of its code is damaged" in studio.refusal()
        connection.execute(f"PRAGMA user_version = {store.FORMAT + 1}")
    with pytest.raises(Refused, match="newer torchkeeper"):
        studio.save()


def test_a_store_of_format_1_opens(studio):
    content = b"print()"
    store.path_of(studio.environment).parent.mkdir()
    with closing(sqlite3.connect(store.path_of(studio.environment))) as connection, connection:
        connection.executescript(
            "CREATE TABLE contents (name TEXT PRIMARY KEY, content BLOB NOT NULL);"
            "CREATE TABLE seen (folder TEXT PRIMARY KEY, files TEXT NOT NULL); PRAGMA user_version = 1"
        )
        manifest = f'{{"a.py": ["{store.name_of(content)}", 33188, 0]}}'.encode()
        connection.executemany(
            "INSERT INTO contents VALUES (?, ?)", [(store.name_of(c), c) for c in (content, manifest)]
        )
    with store.reading(studio.environment) as copies:
        assert copies.get(copies.manifest(store.name_of(manifest))["a.py"].content) == content


@pytest.mark.wine
def test_a_pull_is_mended_with_no_git_program(healthy_app, monkeypatch):

    monkeypatch.setenv("PATH", os.devnull)
    node = str(healthy_app.folder / "custom_nodes/Video")

    def commit(files):
        write(node, files)
        porcelain.add(node)
        return porcelain.commit(node, b"release", author=b"A <a@example.invalid>", committer=b"A <a@example.invalid>")

    def state():
        status = porcelain.status(node)
        with porcelain.open_repo_closing(node) as repo:
            return repo.head(), any(status.staged.values()) or bool(status.unstaged or status.untracked)

    porcelain.init(node).close()
    first = commit({"pyproject.toml": project("1.1")})
    cli("check", healthy_app, expect=0)
    second = commit({**NEXT_VIDEO, "more/new.py": ""})
    assert "Done: Go back to Video 1.1" in cli("fix", healthy_app, "--yes", expect=0).out
    assert state() == (first, False) and healthy_app.truth() == (True, set())
    cli("undo", healthy_app, "--yes", expect=0)
    assert state() == (second, False)


@pytest.mark.parametrize("hours_ago", [0, 5])
def test_a_wildcard_that_was_copied_back_with_its_old_time_stays(studio, hours_ago):
    node = studio.nodes / "pack"
    unpack_as_manager(node, FIRST)
    studio.save()
    written = (node / ".tracking").stat().st_mtime - 3600 * hours_ago
    unpack_as_manager(node, SECOND)
    write(node, {"wildcards/a.txt": "my cats"})
    os.utime(node / "wildcards/a.txt", (written, written))
    assert studio.go_back() == "" and (node / "wildcards/a.txt").read_text() == "my cats"


def test_two_zips_go_back_in_turn_with_nothing_taken_for_an_edit(studio):
    node, saved = studio.nodes / "pack", []
    for files in (FIRST, SECOND, {**SECOND, "pyproject.toml": project("3")}):
        unpack_as_manager(node, files)
        studio.save()
        saved.append((studio.saved, snapshot(node)))
    for studio.saved, files in reversed(saved[:-1]):
        assert studio.go_back() == "" and snapshot(node) == files


def test_where_the_files_have_the_archives_times_all_go_back_and_are_kept(studio):
    node = studio.nodes / "pack"
    unpack_as_manager(node, FIRST)
    studio.save()
    first = snapshot(node)
    unpack_as_manager(node, SECOND)
    for name in SECOND:
        os.utime(node / name, (10**9, 10**9))
    studio.go_back()
    assert (node / "b.txt").read_text() == "b" and snapshot(node).items() >= first.items()
    assert "b2" in studio.set_aside_for_good().values()
