"""What a release stored must open, whole, in every later one. The samples are never regenerated."""

import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from torchkeeper.api import overview
from torchkeeper.environments import layout
from torchkeeper.fingerprint.reader import read_hook
from torchkeeper.fixes import journal, restore_points
from torchkeeper.model import Hook, Move
from torchkeeper.store import finding_status, history, settings, watchlist
from torchkeeper.system import paths
from torchkeeper.timing.baseline import Baseline

SAMPLES = Path(__file__).with_name("format-1")


@pytest.mark.skipif(sys.platform == "win32", reason="the sample's ids come from Linux paths")
def test_history_watch_list_and_settings():
    with closing(sqlite3.connect(paths.home() / "history.sqlite")) as connection:
        connection.executescript((SAMPLES / "history.sql").read_text(encoding="utf-8"))
    for name in ("environments.json", "settings.toml"):
        shutil.copy(SAMPLES / name, paths.home())
    assert settings.load() == (settings.Settings(recheck_days=3), None)
    ((key, environment),) = watchlist.load().watched.items()
    details = overview.details(environment)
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
    shutil.copy(SAMPLES / f"{layout.HOOK_NAME}.txt", cpu_venv.site / layout.HOOK_NAME)
    (change,) = journal.applied(environment)
    assert change.journal().plan.moves == (Move(f"lib/python3.11/site-packages/{layout.HOOK_NAME}", False, True),)
    assert [saved.point.torch for saved in restore_points.saved_points(environment)] == ["1.13.1+cu117"]
    assert read_hook(environment) == Hook({"MIOPEN_FIND_MODE": "FAST"})
