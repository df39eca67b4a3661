"""Taking a clone back: real git agrees afterwards, and what is the user's is kept."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.desktop.test_windows import BUILD_VARIABLES, CHECKOUT, on_windows
from tests.repair.code.studio import Studio
from tests.repair.transaction import two_roots
from tests.support import crashing, updates
from tests.support.environments import snapshot
from tests.support.updates import git, in_database, migrate, migration, write
from torchkeeper.errors import Refused
from torchkeeper.repair.code import file_changes, store

pytestmark = updates.needs_git
UPDATE = {"comfy/a.py": "a2\n", "comfy/new/c.py": "c\n", "main.py": "two\n"}


@pytest.fixture
def pulled(studio):
    clone = studio.clone()
    studio.save()
    clone.pull(UPDATE)
    return clone


def test_git_agrees_after_going_back_and_after_undo_even_if_it_has_looked_in_between(studio, pulled):
    newer = pulled.head()
    assert studio.go_back() == "" and pulled.is_at(pulled.first)
    assert pulled.git("rev-parse", "@{1}", "HEAD@{1}").split() == [newer, newer]
    studio.undo()
    assert pulled.is_at(newer) and not (studio.folder / ".torchkeeper").exists()
    studio.go_back()
    pulled.git("update-ref", "-d", "refs/remotes/origin/master")
    pulled.git("reflog", "expire", "--expire=now", "--all")
    pulled.git("gc", "-q", "--prune=now")
    assert pulled.git("cat-file", "-t", newer) == "commit"
    pulled.pull()
    assert pulled.is_at(newer)
    with pytest.raises(Refused, match="changed since"):
        studio.undo()


def test_an_edit_stays_unless_the_update_touched_its_file_and_then_it_is_set_aside_and_named(studio):
    clone = studio.clone(files={"comfy/dropped.py": "old\n", "comfy/staged.py": ""})
    studio.save()
    clone.pull({**UPDATE, "comfy/dropped.py": None})
    touched = {"comfy/a.py": "my a", "comfy/new/c.py": "my c", "comfy/dropped.py": "mine, in the way"}
    untouched = {"comfy/b.py": "my b", "comfy/staged.py": "staged", "comfy/new/model.bin": "a download"}
    write(studio.folder, touched | untouched)
    clone.git("add", "comfy/staged.py")
    assert "comfy/a.py, comfy/dropped.py and comfy/new/c.py" in studio.go_back()
    assert {name: (studio.folder / name).read_text() for name in untouched} == untouched
    assert clone.is_at(clone.first, dirty=["comfy/b.py", "comfy/staged.py", "comfy/new/"])
    assert "M  comfy/staged.py" in clone.status()
    studio.undo()
    assert {name: (studio.folder / name).read_text() for name in touched} == touched
    studio.go_back()
    assert studio.set_aside_for_good() == touched


def test_the_users_own_commits_are_named_and_kept(studio, pulled):
    write(studio.folder, {"comfy/b.py": "mine"})
    pulled.git("commit", "-qam", "mine")
    mine = pulled.head()
    assert "Your own commits in ComfyUI" in studio.go_back()
    assert pulled.git("for-each-ref", "--format=%(objectname)", "refs/torchkeeper") == mine


@pytest.mark.parametrize("now", ["detached", "other branch", "packed"])
@pytest.mark.parametrize("then", ["master", ""])
def test_head_is_attached_or_detached_as_it_was(studio, then, now):
    clone = studio.clone()
    if not then:
        clone.git("checkout", "-q", "--detach")
    studio.save()
    clone.git("checkout", "-q", "master")
    clone.pull(UPDATE)
    commands = {"detached": "checkout -q --detach", "other branch": "checkout -qb neu/ä", "packed": "pack-refs --all"}
    clone.git(*commands[now].split())
    before = snapshot(studio.folder)
    studio.go_back()
    assert clone.git("rev-parse", "--abbrev-ref", "HEAD") == (then or "HEAD")
    studio.undo()
    assert snapshot(studio.folder) == before
    studio.go_back()
    assert clone.is_at(clone.first, then)


@pytest.mark.parametrize("has_copies", [True, False])
def test_a_shallow_clone_with_crlf_gets_its_own_bytes_back(studio, has_copies):
    clone = studio.clone()
    first = clone.release({"run.bat": "echo 1\n"})
    shutil.rmtree(studio.folder)
    git(studio.top, "clone", "-q", "--depth=1", "-c", "core.autocrlf=true", clone.remote.as_uri(), studio.folder)
    studio.save()
    if not has_copies:
        store.path_of(studio.environment).write_bytes(b"damaged" * 1000)
    clone.pull({**UPDATE, "run.bat": "echo 22\n"})
    assert studio.go_back() == "" and clone.is_at(first)
    assert (studio.folder / "run.bat").read_bytes() == b"echo 1\r\n"
    clone.pull()
    studio.save()
    assert len(studio.saved) == 1


def test_a_linked_models_folder_and_the_users_settings_are_never_written_to(studio):
    clone = studio.clone(files={"models/a/put_here": "", "extra_model_paths.yaml": "1", "custom_nodes/x.example": "1"})
    studio.save()
    clone.pull(
        {
            "models/a/put_here": None,
            "models/b/put_here": "",
            "extra_model_paths.yaml": "2",
            "custom_nodes/x.example": "2",
        }
    )
    elsewhere = shutil.move(studio.folder / "models", studio.top / "big disk")
    (studio.folder / "models").symlink_to(elsewhere)
    (studio.folder / "loop").symlink_to("loop")
    write(studio.folder, {"extra_model_paths.yaml": "mine", "models/b/flux.safetensors": "weights"})
    models = snapshot(elsewhere)
    studio.go_back()
    assert snapshot(elsewhere) == models and (studio.folder / "extra_model_paths.yaml").read_text() == "mine"
    assert clone.is_at(clone.first, dirty=["extra_model_paths.yaml", "models/a/put_here", "models", "loop"])


def test_a_huge_file_is_not_copied_and_still_goes_back(studio, monkeypatch):
    monkeypatch.setattr(file_changes.read, "__defaults__", (100_000,))
    huge = os.urandom(1_000_000)
    clone = studio.clone(files={"weights.bin": huge})
    studio.save()
    assert store.path_of(studio.environment).stat().st_size < 100_000
    clone.pull({"weights.bin": huge[::-1]})
    studio.go_back()
    assert clone.is_at(clone.first) and (studio.folder / "weights.bin").read_bytes() == huge


def test_links_and_modes_go_back_and_nothing_that_the_repository_names_is_run(studio):
    (studio.folder / "link").symlink_to("comfy")
    clone = studio.clone(files={".gitattributes": "*.py filter=mine\n"})
    studio.save()
    (clone.remote / "link").unlink()
    (clone.remote / "comfy/b.py").chmod(0o755)
    clone.pull({**UPDATE, "link/file.txt": "now a folder"})
    ran, config = studio.top / "ran", (studio.folder / ".git/config").read_text()
    for name in ("filter.mine.smudge", "filter.mine.clean", "core.fsmonitor"):
        clone.git("config", name, f"touch '{ran}'")
    for name in ("post-checkout", "reference-transaction", "post-index-change"):
        write(studio.folder, {f".git/hooks/{name}": f"#!/bin/sh\ntouch '{ran}'\n"})
        (studio.folder / ".git/hooks" / name).chmod(0o755)
    studio.go_back()
    assert not ran.exists() and os.readlink(studio.folder / "link") == "comfy"
    write(studio.folder, {".git/config": config})
    assert clone.is_at(clone.first)


def test_a_submodule_goes_back_with_its_node(studio):
    node = studio.clone(studio.nodes / "Pack", {"__init__.py": ""})
    library = studio.clone(studio.top / "library", {"lib.py": "1"})
    git(node.remote, "submodule", "add", "-q", library.remote, "third/lib")
    node.pull({"__init__.py": "1"})
    node.git("submodule", "update", "-q", "--init")
    first = node.head()
    studio.save()
    library.release({"lib.py": "22"})
    git(node.remote / "third/lib", "pull", "-q")
    node.pull({"__init__.py": "22"})
    node.git("submodule", "update", "-q")
    studio.go_back()
    assert node.is_at(first) and (node.folder / "third/lib/lib.py").read_text() == "1"


def spoil_objects(clone):
    for path in (clone.folder / ".git/objects").glob("??/*"):
        path.unlink()  # the remote has a link to it
        path.write_bytes(b"spoilt")


def clone_afresh(clone):
    shutil.rmtree(clone.folder)
    git(clone.remote, "clone", "-q", "--depth=1", clone.remote.as_uri(), clone.folder)


def stop_in_a_rebase(clone):
    clone.git("-c", "sequence.editor=sed -i s/^pick/edit/", "rebase", "-qi", "HEAD~")


def keep_the_repository_elsewhere(clone):
    clone.git("init", "-q", "--separate-git-dir", clone.remote.with_name("elsewhere"))


def commit_a_path_that_leads_outside(clone):
    def tree(line):
        return subprocess.check_output(["git", "mktree"], input=line, cwd=clone.folder, text=True).strip()

    inner = tree(f"100644 blob {clone.git('rev-parse', 'HEAD:main.py')}\tvictim.py\n")
    clone.git("update-ref", "HEAD", clone.git("commit-tree", "-m", "odd", tree(f"040000 tree {inner}\t..\n")))
    write(clone.folder.parent, {"victim.py": "two\n"})


def link_a_folder_of_code(clone):
    (clone.folder / "comfy").symlink_to(shutil.move(clone.folder / "comfy", clone.remote.with_name("comfy")))


def put_a_folder_in_a_files_place(clone):
    write(clone.folder, {"comfy/a.py": None, "comfy/a.py/mine.txt": "mine"})


REFUSALS = {
    spoil_objects: "cannot be read",
    lambda clone: write(clone.folder, {".git/index": "DIRC cut short"}): "cannot be read",
    lambda clone: write(clone.folder, {".git/HEAD": "\0" * 41}): "cannot be read",
    lambda clone: write(clone.folder, {".git/index.lock": ""}): "git is at work",
    lambda clone: clone.git("update-index", "--split-index"): "split index|cannot be read",
    clone_afresh: "does not have the earlier commit",
    stop_in_a_rebase: "git rebase --abort",
    keep_the_repository_elsewhere: "kept elsewhere",
    commit_a_path_that_leads_outside: "outside its folder",
    link_a_folder_of_code: "behind a link",
    put_a_folder_in_a_files_place: "the folder comfy/a.py is in the way",
}


@pytest.mark.parametrize("spoil", REFUSALS)
def test_what_cannot_be_done_safely_is_refused_with_the_reason(studio, pulled, spoil):
    spoil(pulled)
    said = studio.refusal()
    assert said.startswith("ComfyUI cannot go back") and any(words in said for words in REFUSALS[spoil].split("|"))


def test_a_read_only_folder_is_refused_with_nothing_changed(studio, pulled):
    def go_back_as_a_user():
        if os.getuid() == 0:  # root may write anywhere
            subprocess.run(["chown", "-R", "nobody", studio.top], check=True)
            os.chdir(studio.top)
            for folder in studio.top.parents[:2]:
                folder.chmod(0o755)
            os.setuid(65534)
        with pytest.raises(Refused, match="write-protected"):
            studio.go_back()

    studio.way()  # loads what is needed while that is still allowed
    before = snapshot(studio.folder)
    (studio.folder / "comfy").chmod(0o555)
    assert not crashing.run("kill", 10**9, studio.environment, go_back_as_a_user)
    (studio.folder / "comfy").chmod(0o755)
    assert snapshot(studio.folder) == before


@pytest.mark.parametrize("what", ["app", "folder of nodes", "node"])
def test_code_on_another_drive_goes_back(studio, what):
    with two_roots.folder_on_another_volume(studio.top) as other:
        if what == "app":
            studio = Studio(studio.top, other / "ComfyUI")
        elif what == "folder of nodes":
            write(studio.folder, {"extra_model_paths.yaml": f"mine:\n  custom_nodes: {other}/nodes\n"})
            studio.nodes = other / "nodes"
        else:
            (studio.nodes / "Pack").symlink_to(other)
        node = studio.clone(studio.nodes / "Pack", {"__init__.py": "1"})
        studio.save()
        node.pull({"__init__.py": "22"})
        write(studio.nodes, {"Pack/__init__.py": "mine", "Later/__init__.py": ""})
        studio.go_back()
        assert node.is_at(node.first) and sorted(os.listdir(studio.nodes)) == ["Later.disabled", "Pack"]
        studio.undo()
        assert (studio.nodes / "Pack/__init__.py").read_text() == "mine"
        studio.go_back()
        assert list(studio.set_aside_for_good().values()) == ["mine"]


@pytest.mark.parametrize("older", ["the app's backup", "our copy", "none"])
def test_a_database_that_the_old_code_cannot_open_goes_back_and_the_newer_is_kept(studio, older):
    database = studio.folder / "user/comfyui.db"
    clone = studio.clone(files=migration("0001"))
    if older != "none":
        migrate(database, "0001", "at the point")
    studio.save()
    if older == "the app's backup":
        migrate(database, "0001", "later")
        shutil.copy(database, f"{database}.bkp")
    clone.pull(migration("0002"))
    migrate(database, "0002", "newest")
    newer = in_database(database)
    studio.go_back()
    if older == "none":
        assert not database.exists()
    else:
        assert in_database(database) == ("0001", ["at the point", "later"][: 1 if older == "our copy" else 2])
    migrate(database, "0001", "meanwhile")
    write(database.parent, {"comfyui.db-wal": "of the older one"})
    studio.undo()
    assert not (database.parent / "comfyui.db-wal").exists() and in_database(database) == newer
    assert "meanwhile" in studio.set_aside_for_good()["user/comfyui.db"]


def test_a_database_that_the_old_code_knows_stays_and_the_updaters_marker_goes_back(studio):
    clone = studio.clone(files=migration("0001"))
    studio.save()
    migrate(studio.folder / "user/comfyui.db", "0001", "mine")
    clone.pull({"requirements.txt": "frontend==2\n", **migration("0002")})
    marker = studio.folder.parent / "update/current_requirements.txt"
    write(marker.parent, {marker.name: "frontend==2\n"})
    studio.go_back()
    assert marker.read_text() == "frontend==1\n" and in_database(studio.folder / "user/comfyui.db")[1] == ["mine"]


names = st.sampled_from(["x", "x/y.py", "x/z/é.py", "p q.py", "r/s.txt"])
trees = st.dictionaries(names, st.text("ab\n", max_size=3)).filter(
    lambda tree: "x" not in tree or not any(name.startswith("x/") for name in tree)
)


@settings(max_examples=12)
@given(old=trees, new=trees)
def test_any_update_goes_back_to_the_same_files_and_forward_again(tmp_path_factory, old, new):
    with pytest.MonkeyPatch.context() as monkeypatch:
        crashing.hide_processes(monkeypatch)
        studio = Studio(tmp_path_factory.mktemp("any"))
        clone = studio.clone(files=old)
        studio.save()
        git(clone.remote, "rm", "-rq", "--ignore-unmatch", "x", "r", "p q.py")
        clone.pull({**new, "main.py": "two"})
        after = snapshot(studio.folder)
        assert studio.go_back() == ""
        assert clone.is_at(clone.first) and clone.git("clean", "-nd", "-e", ".torchkeeper") == ""
        studio.undo()
        assert snapshot(studio.folder) == after


UNDER_WINE = """
import pickle, shutil, sys
from pathlib import Path
from tests.repair.code.studio import Studio
assert not shutil.which("git")
top, step = Path(sys.argv[1]), sys.argv[2]
if step == "save":
    studio = Studio(top, is_there=True)
    studio.save()
    (top / "studio").write_bytes(pickle.dumps(studio))
else:
    getattr(pickle.loads((top / "studio").read_bytes()), step)()
"""


@pytest.mark.large
@pytest.mark.skipif(not (shutil.which("wine") and shutil.which("micromamba")), reason="needs wine and micromamba")
def test_real_git_agrees_with_what_a_windows_python_without_git_has_done(studio):
    def under_wine(step):
        command = [CHECKOUT / ".ci/wine", "-c", UNDER_WINE, on_windows(studio.top), step]
        subprocess.run(command, env=BUILD_VARIABLES, cwd=CHECKOUT, check=True)

    clone, database = studio.clone(files=migration("0001")), studio.folder / "user/comfyui.db"
    shutil.rmtree(studio.folder)
    git(studio.top, "clone", "-q", "--depth=1", "-c", "core.autocrlf=true", clone.remote.as_uri(), studio.folder)
    migrate(database, "0001")
    under_wine("save")
    clone.pull({**UPDATE, **migration("0002")})
    migrate(database, "0002")
    newer = clone.head()
    under_wine("go_back")
    assert clone.is_at(clone.first) and in_database(database)[0] == "0001"
    assert (studio.folder / "main.py").read_bytes() == b"one\r\n"
    under_wine("undo")
    assert clone.is_at(newer) and in_database(database)[0] == "0002"


def test_a_conflict_that_was_resolved_by_hand_is_set_aside(studio):
    clone = studio.clone()
    write(studio.folder, {"comfy/a.py": "mine", "comfy/b.py": "mine"})
    clone.git("commit", "-qam", "mine")
    studio.save()
    clone.release({**UPDATE, "comfy/b.py": "theirs"})
    clone.git("pull", "--no-rebase", check=False)
    write(studio.folder, {"comfy/a.py": "resolved"})
    clone.git("add", "comfy/a.py")
    studio.go_back()
    aside = studio.set_aside_for_good()
    assert list(aside) == ["comfy/a.py", "comfy/b.py"] and aside["comfy/a.py"] == "resolved"


def test_a_patch_that_an_updater_stashed_comes_back_and_is_named_and_old_settings_do_not(studio):
    clone = studio.clone(files={"settings.json": "default"})
    write(studio.folder, {"comfy/a.py": "my patch", "settings.json": "my old settings"})
    studio.save()
    clone.git("stash", "-q")
    clone.pull({**UPDATE, "settings.json": "new default"})
    assert studio.go_back().endswith("as you had edited them, which can stop a git pull: comfy/a.py")
    assert clone.is_at(clone.first, dirty=["comfy/a.py"]) and (studio.folder / "comfy/a.py").read_text() == "my patch"


def test_a_branch_that_was_renamed_stays_the_one_that_pulls(studio, pulled):
    pulled.git("branch", "-m", "main")
    studio.go_back()
    assert pulled.is_at(pulled.first, "main")
    pulled.pull()
