"""Updates of code as people get them: by real git, and by a zip that is unpacked as ComfyUI-Manager does it."""

import contextlib
import io
import os
import shutil
import sqlite3
import subprocess
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.small_app import WITNESS

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
_SETTINGS = ("user.name=A", "user.email=a@example.invalid", "init.defaultBranch=master", "protocol.file.allow=always")
IGNORED = "__pycache__/\n/venv/\n/custom_nodes/\n/extensions/\n/models/\n/user/\n/config.json\nckpts/\n"


def git(folder, *arguments, check=True):
    settings = [word for setting in (*_SETTINGS, "gc.auto=0", "core.quotePath=false") for word in ("-c", setting)]
    done = subprocess.run(["git", "-C", folder, *settings, *map(os.fspath, arguments)], capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout.strip()


def write(folder, files):
    """None deletes a file."""
    for name, text in sorted(files.items(), key=lambda item: item[1] is not None):
        path = Path(folder, name)
        if text is None:
            path.unlink()
            with contextlib.suppress(OSError):
                path.parent.rmdir()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())


def code(text):
    """For a file of the small app, which tells if it is ever run."""
    return WITNESS + text + "\n"


def project(version):
    return f'[project]\nname = "node"\nversion = "{version}"\n'


class Clone:
    """Makes a folder the clone of a new remote."""

    def __init__(self, folder, remote, files=None):
        self.folder, self.remote = Path(folder), Path(remote)
        write(folder, {".gitignore": IGNORED, **(files or {})})
        git(folder, "init", "-q")
        git(folder, "add", "-A")
        git(folder, "--literal-pathspecs", "add", "-f", *(files or [".gitignore"]))
        git(folder, "commit", "-qm", "first")
        git(folder, "clone", "-q", ".", remote)
        git(folder, "remote", "add", "origin", remote)
        git(folder, "fetch", "-q")
        git(folder, "branch", "-qu", "origin/master")
        self.first = self.head()

    def git(self, *arguments, **options):
        return git(self.folder, *arguments, **options)

    def head(self):
        return self.git("rev-parse", "HEAD")

    def status(self):
        return self.git("status", "--porcelain").splitlines()

    def release(self, files):
        write(self.remote, files)
        git(self.remote, "add", "-Af")
        git(self.remote, "commit", "-qm", "release")
        return git(self.remote, "rev-parse", "HEAD")

    def pull(self, files=None):
        """Releases these files first."""
        if files:
            self.release(files)
        self.git("pull", "-q", "--no-rebase")
        assert self.head() == git(self.remote, "rev-parse", "HEAD")

    def is_at(self, commit, branch="master", dirty=()):
        self.git("fsck", "--no-dangling")
        found = self.head(), self.git("branch", "--show-current"), sorted(line.split()[-1] for line in self.status())
        assert found == (commit, branch, sorted(dirty))
        return True


def unpack_as_manager(folder, files):
    """Over the old files, in place. Then it deletes what only the old list had, and writes the new list."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    with zipfile.ZipFile(packed) as archive:
        archive.extractall(folder)
    tracking = Path(folder, ".tracking")
    for name in set(tracking.read_text("utf-8").splitlines() if tracking.exists() else ()) - files.keys():
        Path(folder, name).unlink(missing_ok=True)
    tracking.write_text("\n".join(files), "utf-8")
    time.sleep(0.02)  # so that what a test does next is later by the disk's clock too


def migration(revision):
    return {f"alembic_db/versions/{revision}.py": f'revision = "{revision}"\ndown_revision = None\n'}


def migrate(file, revision, note=""):
    """As ComfyUI's start does."""
    file.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(file)) as connection:
        connection.executescript(
            f"""CREATE TABLE IF NOT EXISTS alembic_version (version_num); CREATE TABLE IF NOT EXISTS notes (note);
            DELETE FROM alembic_version; INSERT INTO alembic_version VALUES ('{revision}');
            INSERT INTO notes VALUES ('{note}');"""
        )


def in_database(file):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        notes = [note for (note,) in connection.execute("SELECT note FROM notes") if note]
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0], notes


QUANT = {"__init__.py": code("import gguf"), "pyproject.toml": project("1.0.0"), "wildcards/cats.txt": "cat\n"}


def as_installed(app):
    """Makes the small app and its node Video clones, and Quant a node from the registry."""
    remotes, nodes = app.folder.parent / "remotes", app.folder / "custom_nodes"
    app.clone = Clone(app.folder, remotes / "app", {"comfyui_version.py": '__version__ = "0.3.64"\n'})
    app.video = Clone(nodes / "Video", remotes / "video", {"pyproject.toml": project("1.1")})
    unpack_as_manager(nodes / "Quant", QUANT)
    return app


# The app loses a function that Video imports, and needs another frontend.
NEXT_APP = {
    "comfyui_version.py": '__version__ = "0.33.0"\n',
    "comfy/utils.py": code("import av, torch\ndef enlarge(): pass"),
    "comfy/new/thing.py": code(""),
    "requirements.txt": "torch\nfrontend==2.0\n",
}
# Video comes to need that later app.
NEXT_VIDEO = {"frames.py": code("import cv2\nfrom comfy.utils import enlarge"), "pyproject.toml": project("1.2")}
