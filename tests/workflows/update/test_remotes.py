"""Channels, servers, and all that can be wrong with a clone or its remote."""

import itertools
import os
import shutil
import threading
from collections import namedtuple

import pytest

from tests.support import crashing, updates
from tests.support.environments import snapshot
from tests.support.running import cli
from tests.support.updates import NEXT_APP, NEXT_VIDEO, code, git, project, write
from torchkeeper import api
from torchkeeper.errors import Cancelled, Refused
from torchkeeper.model import Fix, UpdateCode
from torchkeeper.progress import Progress
from torchkeeper.repair.transaction import journal, recovery
from torchkeeper.store import history
from torchkeeper.system import paths

pytestmark = updates.needs_git
LOGIN = "me:Zq7rT4mWx9LpB2vN"


def update(app, expect=0):
    return cli("update", app, "--yes", expect=expect).text


@pytest.mark.parametrize("over", ["http", "a path"])
def test_a_shallow_clone_gets_a_side_branch_that_began_before_its_first_commit(app, server, over):
    video = app.video
    git(video.remote, "branch", "side")
    for number in range(3):
        video.release({"notes.md": str(number) * 2000})
    shutil.rmtree(video.folder)
    address = server.address(video.remote) if over == "http" else video.remote.as_uri()
    git(app.folder, "clone", "-q", "--depth=1", "-c", "core.autocrlf=true", address, video.folder)
    git(video.remote, "checkout", "-q", "side")
    video.release({"side.py": code("")})
    git(video.remote, "checkout", "-q", "master")
    git(video.remote, "merge", "-q", "--no-edit", "side")
    newest = video.release({"notes.md": "2" * 2000 + "\n", "pyproject.toml": project("2")})
    update(app)
    assert video.is_at(newest) and (video.folder / "pyproject.toml").read_bytes().endswith(b'"2"\r\n')
    video.pull({"notes.md": "later"})


def test_a_clone_at_a_release_goes_to_the_newest_release_and_not_to_the_branch(app, server):
    clone = app.clone
    git(clone.remote, "tag", "v0.3.64")
    clone.git("remote", "set-url", "origin", server.address(clone.remote))
    clone.git("fetch", "-q", "--tags")
    clone.git("checkout", "-q", "v0.3.64")
    commits = {}
    for tag in ("v0.9.0", "v0.10.0", "v0.11.0-rc1", "latest"):
        commits[tag] = clone.release({"comfyui_version.py": f'__version__ = "{tag[1:]}"'})
        git(clone.remote, "tag", "-am", tag, tag)
    assert "ComfyUI 0.3.64 -> 0.10.0" in update(app)
    assert clone.is_at(commits["v0.10.0"], branch="") and clone.git("describe") == "v0.10.0"
    assert "nothing newer" in update(app)


def test_nothing_is_fetched_unless_the_user_asks(app, server):
    app.clone.git("remote", "set-url", "origin", server.address(app.clone.remote))
    app.video.pull(NEXT_VIDEO)
    assert "Update ComfyUI" in cli("check", app).out and server.requests == []


def point_at(clone, address):
    clone.git("remote", "set-url", "origin", address)


def rewrite(clone, server):
    clone.pull({"notes.md": "1"})
    git(clone.remote, "commit", "--amend", "-qm", "rewritten")


def commit_own(clone, server):
    clone.git("commit", "-qm", "mine", "--allow-empty")


def stage_an_edit(clone, server):
    write(clone.folder, {"pyproject.toml": project("mine")})
    clone.git("add", "pyproject.toml")
    write(clone.folder, {"pyproject.toml": project("1")})


def add_submodule(clone, server):
    git(clone.remote, "submodule", "add", "-q", clone.remote.with_name("video"), "inner")


SPOILT = {
    "Gone": (lambda clone, server: point_at(clone, f"http://{server.host}/absent"), "remote at 127.0.0.1 has gone"),
    "Moved": (lambda clone, server: point_at(clone, "../absent"), "its remote has gone"),
    "Ssh": (lambda clone, server: point_at(clone, "git@127.0.0.1:x.git"), "asks for a login over SSH"),
    "Renamed": (lambda clone, _: git(clone.remote, "branch", "-m", "main"), "no longer has the branch master"),
    "Lonely": (lambda clone, _: clone.git("remote", "remove", "origin"), "it has no remote"),
    "Pinned": (lambda clone, _: clone.git("checkout", "-q", "--detach"), "it is held at one commit"),
    "Rewritten": (rewrite, "its remote has rewritten its history"),
    "Own": (commit_own, "it has commits of your own"),
    "Edited": (lambda clone, _: write(clone.folder, {"pyproject.toml": "# mine"}), "would overwrite pyproject.toml"),
    "InTheWay": (lambda clone, _: write(clone.folder, {"new.txt": "mine"}), "would overwrite new.txt"),
    "Staged": (stage_an_edit, "would overwrite pyproject.toml"),
    "Nested": (add_submodule, "changes its submodule inner"),
    "Busy": (lambda clone, _: write(clone.folder, {".git/index.lock": ""}), "git is at work there"),
}


def test_each_clone_that_cannot_be_updated_is_named_and_left_as_it_is_and_the_rest_goes_on(app, server):
    clones = {name: app.add_node(name) for name in SPOILT}
    for name, clone in clones.items():
        SPOILT[name][0](clone, server)
        clone.release({"pyproject.toml": project("2"), "new.txt": ""})
    newest = app.video.release({"pyproject.toml": project("1.2")})
    before = {name: snapshot(clone.folder) for name, clone in clones.items()}
    lines = [line for line in update(app).splitlines() if "Not updated" in line]
    for name, (_, words) in SPOILT.items():
        assert any(name in line and words in line for line in lines), name
    assert {name: snapshot(clone.folder) for name, clone in clones.items()} == before and app.video.is_at(newest)


def test_a_password_in_an_address_is_used_and_never_shown_or_stored(app, server):
    server.login = LOGIN
    point_at(app.clone, server.address(app.clone.remote, LOGIN))
    point_at(app.video, server.address(app.video.remote, f"{LOGIN}x"))
    newest = app.clone.release({"notes.md": ""})
    said = update(app)
    assert "Video, as its remote at 127.0.0.1 asks for a login" in said and app.clone.is_at(newest)
    server.close()
    said += update(app, expect=1)
    assert "ComfyUI and Video, as for each its remote at 127.0.0.1 could not be reached" in said
    stored = [*paths.home().rglob("*"), *app.folder.rglob(".torchkeeper/**/*")]
    assert LOGIN[3:] not in said
    assert [path for path in stored if path.is_file() and LOGIN[3:].encode() in path.read_bytes()] == []


def test_a_server_that_says_nothing_can_be_cancelled(app, server):
    asked, over = threading.Event(), threading.Event()
    server.on_request = lambda: (asked.set(), over.wait())
    point_at(app.video, server.address(app.video.remote))

    class Impatient(Progress):
        def tick(self):
            if asked.is_set():
                raise Cancelled

    before = snapshot(app.folder)
    with pytest.raises(Cancelled), api.job(app, Impatient()) as job, api.plan_update(job):
        pass
    over.set()
    assert snapshot(app.folder) == before and journal.change_folders(app.venv.environment) == []


def test_a_full_disk_is_named(app, monkeypatch):
    app.video.release({"notes.md": ""})
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    with pytest.raises(Refused, match="free disk space"), api.plan_update(app):
        pass


@pytest.mark.long
@pytest.mark.parametrize("fault", ["kill-at-rename", "disk-full"])
def test_a_fault_at_any_step_leaves_all_old_or_all_new_and_git_sound(app, monkeypatch, is_large, fault):
    environment, wheel = app.venv.environment, app.wheel("frontend==2.0")
    app.clone.release(NEXT_APP)
    app.video.release(NEXT_VIDEO)
    change = (history.latest_facts(environment.id), Fix(UpdateCode(), "Update", "ask"), wheel)
    crashing.hide_processes(monkeypatch)

    def state():
        found = app.but_for_fetching()
        return {path: held for path, held in found.items() if not (".git/logs" in path or path.endswith(".git/index"))}

    def forget_the_fetch():
        for clone in (app.clone, app.video):
            clone.git("update-ref", "refs/remotes/origin/master", clone.first)
            for file in (*clone.folder.glob(".git/objects/pack/*"), *clone.folder.glob(".git/logs/refs/remotes/*/*")):
                os.unlink(file)

    old = state()
    crashing.apply(*change)
    new = state()
    crashing.undo(environment)
    stride = 1 if is_large else {"kill-at-rename": 9, "disk-full": 45}[fault]
    for struck in itertools.count():
        forget_the_fetch()
        if not crashing.run(fault, 1 + struck * stride, environment, crashing.apply, *change):
            break
        recovery.recover(environment)
        assert state() in (old, new)
        if state() == new:
            crashing.undo(environment)
        assert app.clone.is_at(app.clone.first) and app.video.is_at(app.video.first)
    print(fault, struck)
    assert struck >= 3 and state() == new
