"""Updates a real ComfyUI until it breaks, and mends it offline: pytest --comfyui=CHECKOUT --histories=FOLDER

The checkout is that of test_real_comfyui.py at 0.3.64, with diffusers 0.35 and pygit2 in its venv. The folder has a git
clone of ComfyUI, of each of those packs and of ComfyUI-TeaCache, each under the name of its folder.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.running import cli
from tests.support.updates import Clone, git, unpack_as_manager, write
from tests.workflows.apps.test_real_comfyui import OFFLINE, ComfyUI

pytestmark = pytest.mark.timeout(1800)
NEW_APP = "783545f6"  # 0.33
OLD_DAY, NEW_DAY = "2025-10-13", "2026-08-25"
KJNODES = "ComfyUI-KJNodes"


def files_at(history, commit):
    """A copy of a history may lack a few large files, which no start needs."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {**os.environ, "GIT_INDEX_FILE": f"{folder}/index"}
        for command in (["read-tree", commit], ["checkout-index", "-af", f"--prefix={folder}/files/"]):
            subprocess.run(["git", "-C", history, *command], env=variables, capture_output=True)
        return files_in(Path(folder, "files"))


def commit_of(history, day):
    return git(history, "rev-list", "-1", "--first-parent", f"--before={day}", "HEAD")


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


class Installed(ComfyUI):
    """The app and its packs are clones, except those `from_registry`."""

    def __init__(self, checkout, folder, histories, from_registry=()):
        super().__init__(checkout, folder)
        self.histories = histories
        write(self.nodes / "ComfyUI-TeaCache", files_at(histories / "ComfyUI-TeaCache", "91dff8e"))
        self.clones = {
            "ComfyUI": Clone(folder, folder.parent / "remotes/ComfyUI", files_at(histories / "ComfyUI", "a125cd84"))
        }
        for node in sorted(path for path in self.nodes.iterdir() if (path / "__init__.py").exists()):
            if node.name in from_registry:
                unpack_as_manager(node, files_in(node))
            else:
                own = files_at(histories / node.name, commit_of(histories / node.name, OLD_DAY))
                self.clones[node.name] = Clone(node, folder.parent / "remotes" / node.name, own)
        self.app = self.clones["ComfyUI"]

    def watch(self):
        cli("watch", self.venv, expect=0)
        assert self.agreed_check().status == 0
        return self

    def release(self, name, commit=None, skip_same=False):
        history, clone = self.histories / name, self.clones[name]
        commit = commit or commit_of(history, NEW_DAY)
        git(clone.remote, "rm", "-rq", ".")
        write(clone.remote, files_at(history, commit))
        git(clone.remote, "add", "-Af")
        if not skip_same or git(clone.remote, "diff", "--cached", "--name-only", "--", ":!.gitignore"):
            git(clone.remote, "commit", "-qm", commit, "--allow-empty")

    def pull(self, name, commit=None):
        self.release(name, commit)
        self.clones[name].pull()

    def update_app(self):
        self.pull("ComfyUI", NEW_APP)
        self.run("pip install -r requirements.txt")

    def heads(self):
        return {name: clone.head() for name, clone in self.clones.items()}

    def mend(self, names, offer):
        """Returns the clones that have gone back."""
        ran, before = self.agreed_check(), self.heads()
        finding = ran.entry["findings"][0]
        assert names in finding["title"] + " ".join(finding["evidence"]) and finding["fixes"][0]["summary"].startswith(
            offer
        )
        self.take_first_fix(ran, **OFFLINE)
        moved = {name for name, head in self.heads().items() if head != before[name]}
        assert all(self.clones[name].is_at(self.clones[name].first) for name in moved)
        assert self.check().status == 0
        return moved


@pytest.fixture
def install(request, tmp_path):
    checkout, histories = (request.config.getoption(name) for name in ("--comfyui", "--histories"))
    if not (checkout and histories):
        pytest.skip("needs --comfyui=CHECKOUT and --histories=FOLDER")
    folder = tmp_path / "mes é" / "ComfyUI"
    yield lambda **options: Installed(Path(checkout).resolve(), folder, Path(histories).resolve(), **options)
    shutil.rmtree(folder.parent)


def test_a_pack_that_needs_a_newer_app(install):
    comfy = install().watch()
    comfy.pull("ComfyUI-GGUF")
    comfy.pull(KJNODES, "26a6866")
    assert comfy.mend(f"{KJNODES} was updated", f"Go back to {KJNODES}") == {KJNODES}
    comfy.clones[KJNODES].pull()


def test_an_app_that_has_lost_what_a_pack_needs_and_has_migrated_its_database(install):
    comfy = install().watch()
    database = comfy.folder / "user/comfyui.db"
    comfy.update_app()
    starts, failed = comfy.truth()
    assert starts and "ComfyUI-TeaCache" in failed
    newer, migrated = comfy.app.head(), database.read_bytes()
    assert b"alembic_version" in migrated
    assert comfy.mend("ComfyUI 0.3.64 -> 0.33.0", "Go back to ComfyUI 0.3.64, with") == {"ComfyUI"}
    assert "frontend version: 1.27.10" in comfy.log and "Failed to initialize database" not in comfy.log
    assert b"0006" not in database.read_bytes()
    print(cli("undo", comfy.venv, "--yes", expect=0, **OFFLINE).out)
    assert comfy.app.is_at(newer) and database.read_bytes() == migrated
    assert comfy.truth() == (True, failed) and "Failed to initialize database" not in comfy.log
    print(cli("history", comfy.venv).out)


def test_a_pull_without_its_packages(install):
    comfy = install().watch()
    comfy.pull("ComfyUI", NEW_APP)
    assert comfy.mend("after ComfyUI 0.3.64 -> 0.33.0, comfy_aimdo", "Go back to ComfyUI 0.3.64") == {"ComfyUI"}


def test_a_zip_from_the_registry_with_the_users_files_in_its_folder(install):
    comfy = install(from_registry=[KJNODES]).watch()
    node = comfy.nodes / KJNODES
    write(node, {"custom_dimensions.json": "[]", "models/mine.safetensors": "weights"})
    before = files_in(node)
    unpack_as_manager(node, files_at(comfy.histories / KJNODES, "7fa1322"))
    assert comfy.mend(f"{KJNODES} was updated", f"Go back to {KJNODES}") == set()
    assert files_in(node) == before


def test_all_packs_updated_and_not_the_app(install):
    comfy = install().watch()
    for name in comfy.clones.keys() - {"ComfyUI"}:
        comfy.pull(name)
    _, failed = comfy.truth()
    assert failed and comfy.mend("was updated", "Go back to") == failed


def test_everything_updated(install):
    comfy = install().watch()
    comfy.update_app()
    for name in comfy.clones.keys() - {"ComfyUI"}:
        comfy.pull(name)
    moved = comfy.mend("ComfyUI 0.3.64 -> 0.33.0 removed", "Go back to ComfyUI 0.3.64")
    assert moved == {"ComfyUI", "ComfyUI-Advanced-ControlNet"}


def test_a_pull_over_an_edit_that_leaves_conflict_markers(install):
    comfy = install().watch()
    clone = comfy.clones["ComfyUI-GGUF"]
    edited = clone.folder / "loader.py"
    edited.write_text(
        edited.read_text().replace("\nIMG_ARCH_LIST", "\n# mine\nIMG_ARCH_LIST = set()\n(IMG_ARCH_LIST)", 1)
    )
    comfy.release("ComfyUI-GGUF")
    clone.git("pull", "--autostash", check=False)
    assert comfy.mend("a git pull left conflict markers", "Go back to ComfyUI-GGUF") == {"ComfyUI-GGUF"}
    (aside,) = comfy.folder.glob(".torchkeeper/set-aside/*/custom_nodes/ComfyUI-GGUF/loader.py")
    assert "# mine" in aside.read_text()


def test_a_harmless_update_of_a_pack_beside_a_package_that_breaks_it(install):
    comfy = install().watch()
    comfy.pull("ComfyUI-GGUF")
    comfy.run("pip uninstall gguf")
    assert comfy.mend("gguf was removed", "Put back gguf") == set()


def test_the_portable_updater_before_torchkeeper_was_installed(install):
    comfy = install()
    updater = comfy.folder.parent / "update"
    write(updater, {"update.py": (comfy.folder / ".ci/update_windows/update.py").read_bytes()})
    shutil.copy(comfy.folder / "requirements.txt", updater / "current_requirements.txt")
    comfy.app.git("checkout", "-q", "--detach")
    comfy.release("ComfyUI", NEW_APP)
    git(comfy.app.remote, "tag", "v0.33.0")

    def update():
        """Offline, so its pip fails, and it goes on."""
        command = [comfy.venv.python, updater / "update.py", comfy.folder, "--skip_self_update", "--stable"]
        subprocess.run(command, check=True, capture_output=True, env={**os.environ, **OFFLINE})
        return comfy.app.is_at(git(comfy.app.remote, "rev-parse", "HEAD"), branch="")

    assert update()
    ran = comfy.agreed_check()
    assert ran.entry["findings"][0]["fixes"][0]["summary"] == "Go back to ComfyUI 0.3.64"
    comfy.take_first_fix(ran, **OFFLINE)
    assert comfy.app.is_at(comfy.app.first, branch="") and update()
