"""What a release stored must open, whole, in every later one. The samples are never regenerated."""

import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from torchkeeper.diagnose.speed.baseline import Baseline
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.model import Hook, Move
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.transaction import journal
from torchkeeper.store import finding_status, history, settings, watchlist
from torchkeeper.system import paths
from torchkeeper.workflows import status

SAMPLES = Path(__file__).with_name("format-1")


@pytest.mark.skipif(sys.platform == "win32", reason="the sample's ids come from Linux paths")
def test_history_watch_list_and_settings():
    with closing(sqlite3.connect(paths.home() / "history.sqlite")) as connection:
        connection.executescript((SAMPLES / "history.sql").read_text(encoding="utf-8"))
    for name in ("environments.json", "settings.toml"):
        shutil.copy(SAMPLES / name, paths.home())
    assert settings.load() == (settings.Settings(recheck_days=3), None)
    ((key, environment),) = watchlist.load().watched.items()
    details = status.details(environment)
    assert [result.depth for result in details.history] == ["quick", "full", "full", "full"]
    assert [event.kind for event in details.events] == ["fixed"]
    assert details.latest.facts.hardware.gpus[0].capability == (8, 9)
    assert [finding.dismissed for finding in details.latest.result.findings] == [True]
    assert list(finding_status.load(key).dismissed) == ["cudnn-outdated"]
    assert history.memo(Baseline, f"baseline {details.latest.result.measurement.key}", key).runs["attention"]


def test_journal_restore_point_and_hook(cpu_venv):
    environment = replace(cpu_venv.environment, python_version="3.11")
    for sample, place in (("journal.applied", "changes/000001-abcd"), ("point.json", "restore/01")):
        (layout.workspace(environment) / place).mkdir(parents=True)
        shutil.copy(SAMPLES / sample, layout.workspace(environment) / place)
    shutil.copy(SAMPLES / f"{HOOK_NAME}.txt", cpu_venv.site / HOOK_NAME)
    (change,) = journal.applied(environment)
    assert change.journal().plan.moves == (Move(f"lib/python3.11/site-packages/{HOOK_NAME}", False, True),)
    assert [saved.point.torch for saved in saved_points.saved_points(environment)] == ["1.13.1+cu117"]
    assert read_hook(environment) == Hook({"MIOPEN_FIND_MODE": "FAST"})
