"""A small app with an environment, and an update of both."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.environments import snapshot
from torchkeeper.model import Environment, Plan
from torchkeeper.repair.transaction import executor, journal, moves

APP = {
    "main.py": "old main",
    "gone.py": "only in the old version",
    "nodes/A/__init__.py": "old node",
    "nodes/Dropped/__init__.py": "old folder",
    "models/mine.bin": "the user's",
}
NEW_APP = {"main.py": "new main", "nodes/A/__init__.py": "new node", "nodes/B é/__init__.py": "new folder"}
LEAVING_APP = ("gone.py", "nodes/Dropped")


def write(folder, tree):
    for name, text in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def package(version):
    info = f"frontend-{version}.dist-info"
    return {
        "frontend/version.py": version,
        f"{info}/METADATA": f"Name: frontend\nVersion: {version}\n",
        f"{info}/RECORD": f"frontend/version.py,,{len(version)}\n{info}/RECORD,,\n",
    }


def environment_at(prefix, app_dir):
    return Environment(prefix, prefix / "python", prefix / "site-packages", "Studio", app_dir=app_dir)


def install(prefix, app_dir):
    environment = environment_at(prefix, app_dir)
    write(app_dir, APP)
    write(environment.site_packages, package("1.0"))
    return environment


@contextmanager
def folder_on_another_volume(than):
    memory = Path("/dev/shm")
    if not os.access(memory, os.W_OK) or (os.name == "posix" and memory.stat().st_dev == than.stat().st_dev):
        pytest.skip("needs a second volume")
    folder = Path(tempfile.mkdtemp(prefix="torchkeeper-test-", dir=memory)).resolve()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def stage(transaction):
    environment = transaction.environment
    write(transaction.site, package("2.0"))
    write(transaction.staging_for("app"), NEW_APP)
    leaving = ["site-packages/frontend", "site-packages/frontend-1.0.dist-info"]
    in_env = moves.plan_moves(environment, transaction.staging_for("env"), also_leaving=leaving)
    in_app = moves.file_moves(environment, transaction.staging_for("app"), LEAVING_APP, root="app")
    return Plan("Update", (), in_env + in_app)


def update(environment):
    """Returns the change's folder."""
    with executor.transaction(environment) as transaction:
        transaction.apply(stage(transaction))
        transaction.commit()
    return journal.applied(environment)[-1]


def state(environment):
    """All files of both roots."""
    return snapshot(environment.prefix), snapshot(environment.app_dir)
