"""Format 4 of the history: the fixes that earlier releases stored get their actions."""

import json
import sqlite3
from contextlib import closing

import pytest

from torchkeeper import codec, model
from torchkeeper.model import Hook, Restore, RestoreScope, Result
from torchkeeper.store import history, migrations
from torchkeeper.store.memos import FAILED_FIXES
from torchkeeper.system import paths

STORED = [
    ({"kind": "manual"}, model.ManualSteps()),
    ({"kind": "cudnn", "minimum_cudnn": "8.7", "exact_cudnn": "8.9"}, model.SwapCudnn("8.7", "8.9")),
    ({"kind": "hook", "hook": {"dropped": ["A"]}, "unset": ["B"]}, model.EditHook(Hook(dropped=("A",)), ("B",))),
    ({"kind": "hook", "hook": None}, model.EditHook()),
    ({"kind": "miopen"}, model.TuneMiopen()),
    ({"kind": "guard"}, model.SetGuard(on=True)),
    ({"kind": "unguard"}, model.SetGuard(on=False)),
    ({"kind": "packages", "install": ["a"], "remove": ["b"]}, model.ChangePackages(("a",), ("b",))),
    ({"kind": "missing", "install": ["a"], "steps": ["Get a.", "Note"]}, model.InstallMissing(("a",), ("Note",))),
    ({"kind": "build", "builds": ["2.9.0+cu128"]}, model.InstallBuild(("2.9.0+cu128",))),
    ({"kind": "upgrade", "builds": ["2.9.0"]}, model.UpgradeTorch(("2.9.0",))),
    ({"kind": "tidy", "remove": ["a.dist-info"]}, model.ClearRecords(("a.dist-info",))),
    ({"kind": "restore"}, Restore(RestoreScope.TORCH)),
    ({"kind": "put_back", "point": "abc", "parts": ["node:A"]}, Restore(RestoreScope.CULPRITS, "abc")),
    ({"kind": "put_back", "point": "abc"}, Restore(RestoreScope.EVERYTHING, "abc")),
    ({"kind": "put_back", "point": None, "install": ["a==1"]}, model.InstallEarlier(("a==1",))),
]


def store_format_3(fixes, failed=()):
    finding = {"severity": "error", "title": "T", "effect": "E", "rule": "r", "basis": "b", "fixes": fixes}
    result = {**codec.to_plain(Result(None, "2026-01-01T00:00:00+00:00", "full")), "findings": [finding]}
    with closing(sqlite3.connect(paths.home() / "history.sqlite")) as connection, connection:
        migrations.STEPS[0](connection)
        for text in ('{"findings": [{"fix', "[1]", json.dumps(result)):  # damaged rows must not stop it
            connection.execute("INSERT INTO checks (environment, result) VALUES ('e', ?)", (text,))
        memo = json.dumps({"stamp": "s", "fixes": list(failed)})
        connection.execute("INSERT INTO memos VALUES (?, 'e', ?)", (FAILED_FIXES.name, memo))
        connection.execute("PRAGMA user_version = 3")


@pytest.mark.parametrize(("old", "action"), STORED)
def test_each_kind_of_fix_keeps_its_arguments_and_its_words(old, action):
    store_format_3([{"summary": "Do it", "safety": "ask", "download_bytes": 5, **old}])
    (result,) = history.results("e")
    steps, parts = tuple(old.get("steps", ())), tuple(old.get("parts", ()))
    assert result.findings[0].fixes == (model.Fix(action, "Do it", "ask", steps, 5, parts),)


def test_a_fix_that_failed_is_still_known():
    again = {"kind": "cudnn", "minimum_cudnn": "8.7", "safety": "ask", "has_failed": True}
    failed = {"rule": "r", "basis": "b", "summary": "Swap", "reason": "It crashed."}
    store_format_3([{**again, "summary": "Try again: Swap", "retry_of": "Swap"}], [failed])
    assert FAILED_FIXES.load("e").fixes == (model.FailedFix("r", "b", model.SwapCudnn("8.7"), "It crashed."),)
    assert history.results("e")[0].findings[0].fixes[0].has_failed
