"""A program written against a release keeps working: its names, flags and JSON keys are all there."""

import importlib
import inspect
import re

from tests.promises import flags, release
from torchkeeper import api, errors, model

DOCUMENTED = {
    api.PlanOptions: "source dry_run confirm_download",
    api.Outcome: "lines check",
    errors: "BadInput Refused InUse RecoveryNeeded RecoveryWaits Overtaken",
    model.Result: "findings problems unknown torch cudnn measurement app tested",
    model.Plan: "summary details cautions moves",
    model.Guard: "is_on works fault held",
    model.Fix: "steps",
}


def recorded(name):
    return (release.recorded(release.LATEST) / name).read_text(encoding="utf-8").splitlines()


def test_every_released_command_and_flag_is_there():
    now = set(flags.lines())
    now |= {line.replace("optional", "needed") for line in now}  # an argument may become optional
    assert set(recorded("flags.txt")) - now == set()


def test_every_released_json_key_is_printed_with_the_same_type(machine, tmp_path):
    assert set(recorded("json-keys.txt")) - release.printed_keys(machine, tmp_path) == set()


def test_every_name_in_the_python_manual_is_there_with_its_parameters():
    page = (release.ROOT / "docs/api.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (.+?) \|", page, re.MULTILINE))
    calls = re.findall(r"`(\w+)\((.*?)\)`", first_cells)
    assert len(calls) >= 21
    for name, parameters in calls:
        documented = [each.partition("=")[0] for each in parameters.split(", ")]
        assert list(inspect.signature(getattr(api, name)).parameters)[: len(documented)] == documented
    for owner, name in re.findall(r"`(api|torchkeeper\.\w+)\.(\w+)", page):
        assert hasattr(api if owner == "api" else importlib.import_module(owner), name)
    for module in ("watch_list", "overview"):
        assert f"`{module}`" in page
        importlib.import_module(f"torchkeeper.api.{module}")
    for owner, names in DOCUMENTED.items():
        known = {*dir(owner), *getattr(owner, "__annotations__", ())}
        assert [name for name in names.split() if name not in known or f"`{name}`" not in page] == []
