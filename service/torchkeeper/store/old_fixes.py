"""Makes format 4 of the history, in which a fix has an action. Before, its kind's arguments lay among its own keys."""

import contextlib
import json
import sqlite3
from typing import Any

_Json = dict[str, Any]
_DAMAGED_ROW = (ValueError, TypeError, KeyError, AttributeError)  # it stays as it is
_STAYING = ("summary", "safety", "steps", "download_bytes", "parts", "has_failed", "runs_code")


def _action(fix: _Json) -> _Json:
    kind = fix["kind"]
    install, remove = fix.get("install", []), fix.get("remove", [])
    if kind == "put_back" and fix.get("point"):
        return {"kind": "restore", "scope": "culprits" if fix.get("parts") else "everything", "point": fix["point"]}
    first_note = 2 if fix.get("has_failed") else 1  # the steps before say what failed, and what is installed
    actions: dict[str, _Json] = {
        "cudnn": {"minimum": fix.get("minimum_cudnn"), "exact": fix.get("exact_cudnn")},
        "hook": {"added": fix.get("hook") or {}, "unset": fix.get("unset", [])},
        "guard": {"on": True},
        "unguard": {"kind": "guard", "on": False},
        "packages": {"install": install, "remove": remove},
        "missing": {"install": install, "notes": fix.get("steps", [])[first_note:]},
        "put_back": {"kind": "earlier_versions", "install": install},
        "build": {"builds": fix.get("builds", [])},
        "upgrade": {"builds": fix.get("builds", [])},
        "tidy": {"folders": remove},
        "restore": {"scope": "torch"},
    }
    return {"kind": kind, **actions.get(kind, {})}


def _converted(fix: _Json) -> _Json:
    if "action" in fix:
        return fix
    return {"action": _action(fix), **{key: fix[key] for key in _STAYING if key in fix}}


def _dumps(value: _Json) -> str:
    return json.dumps(value, separators=(",", ":"))


def give_actions(connection: sqlite3.Connection) -> None:
    # A failed fix was known by its summary. The results that offered it say which action that was.
    offered: dict[tuple[str, str, str, str], _Json] = {}
    for row, environment, text in connection.execute(
        "SELECT id, environment, result FROM checks ORDER BY id"
    ).fetchall():
        with contextlib.suppress(*_DAMAGED_ROW):
            result = json.loads(text)
            for finding in result["findings"]:
                for fix in finding["fixes"]:
                    summary = fix.get("retry_of") or fix["summary"]
                    offered[environment, finding["rule"], finding["basis"], summary] = _converted(fix)["action"]
                finding["fixes"] = list(map(_converted, finding["fixes"]))
            connection.execute("UPDATE checks SET result = ? WHERE id = ?", (_dumps(result), row))

    listing = "SELECT rowid, environment, value FROM memos WHERE name = 'failed-fixes'"
    for row, environment, text in connection.execute(listing).fetchall():
        with contextlib.suppress(*_DAMAGED_ROW):
            failures = json.loads(text)
            for failed in failures["fixes"]:
                key = (environment, failed["rule"], failed["basis"], failed.pop("summary"))
                failed["action"] = offered.get(key, {"kind": "manual"})  # which matches no offer
            connection.execute("UPDATE memos SET value = ? WHERE rowid = ?", (_dumps(failures), row))
