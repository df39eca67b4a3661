"""Stability Matrix's and Pinokio's own files, in the form in which they write them."""

import json
import os

import pytest

from tests.support.layouts import lay_out, touch
from torchkeeper.model import Launch
from torchkeeper.observe.environments.locate import locate
from torchkeeper.observe.launch import launchers


@pytest.fixture
def matrix(tmp_path):
    def started(settings, chips=(), encoding="utf-8", **inherited):
        touch(tmp_path / "Packages/ComfyUI", "main.py", "comfy/ops.py")
        (tmp_path / "settings.json").write_text(json.dumps(settings, indent=2), encoding=encoding)
        environment = locate(lay_out(tmp_path / "Packages/ComfyUI/venv"))
        return launchers.through_launcher(environment, Launch(inherited), lambda: chips)

    return started


def pair(key, value, is_enabled=True):
    return {"Key": key, "Value": value, "IsEnabled": is_enabled}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_list_outranks_the_table_skips_what_is_off_and_lets_the_last_win(matrix, encoding):
    listed = [pair("OMP_NUM_THREADS", "1"), pair("OMP_NUM_THREADS", "2"), pair("OMP_NUM_THREADS", "3", False)]
    listed += [pair("CUDA_LAUNCH_BLOCKING", "1"), pair("CUDA_FORCE_JIT", "1", False)]
    settings = {"EnvironmentVariables": {"MKL_NUM_THREADS": "1"}, "UserEnvironmentVariablesList": listed}
    assert matrix(settings, encoding=encoding).variables == {"OMP_NUM_THREADS": "2", "CUDA_LAUNCH_BLOCKING": "1"}
    assert matrix(settings | {"UserEnvironmentVariablesList": []}).variables == {"MKL_NUM_THREADS": "1"}


@pytest.mark.parametrize("odd", [None, 3, "x", [1, None], [{"Key": None}], {"a": 1}])
def test_settings_of_another_shape_give_nothing(matrix, odd):
    found = matrix({"UserEnvironmentVariablesList": odd, "InstalledPackages": odd})
    assert (found.variables, found.app_options, matrix(odd).variables) == ({}, (), {})


def test_its_launch_options_are_those_of_this_app(matrix):
    options = [
        {"Name": "--lowvram", "Type": "Bool", "OptionValue": True},
        {"Name": "--cpu", "Type": "Bool", "OptionValue": False},
        {"Name": "--port", "Type": "String", "OptionValue": "8188"},
        {"Name": "", "Type": "String", "OptionValue": "--cuda-device 1 --secret word"},
    ]
    other = {"LibraryPath": "Packages\\Other", "LaunchArgs": [{"Name": "--cpu", "Type": "Bool", "OptionValue": True}]}
    packages = [other, {"LibraryPath": "Packages\\ComfyUI", "LaunchArgs": options}]
    assert matrix({"InstalledPackages": packages}).app_options == ("--lowvram", "--cuda-device=1", "--secret")


def test_its_rocm_defaults_go_by_the_chip_over_the_systems_values_and_beneath_its_users(matrix):
    assert matrix({}, ["gfx1030"], MIOPEN_FIND_MODE="3").variables == {"MIOPEN_FIND_MODE": "2"}
    own = {"UserEnvironmentVariablesList": [pair("MIOPEN_FIND_MODE", "1")]}
    assert matrix(own, ["gfx1201"]).variables == {"MIOPEN_FIND_MODE": "1", "COMFYUI_ENABLE_MIOPEN": "1"}


def test_pinokio_drops_what_it_inherits_and_skips_empty_values(tmp_path, monkeypatch):
    environment = locate(lay_out(tmp_path / "api/comfy.git/app/env"))
    (tmp_path / "ENVIRONMENT").write_text("# for all apps\nCUDA_VISIBLE_DEVICES=1\n")
    (tmp_path / "api/comfy.git/ENVIRONMENT").write_text("CUDA_VISIBLE_DEVICES=\nMKL_NUM_THREADS=4\n")
    for name in ("CUDA_LAUNCH_BLOCKING", "CUDA_VISIBLE_DEVICES", "CUDA_HOME", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "0")
    monkeypatch.setenv("PYTHONPATH", os.curdir)
    found = launchers.through_launcher(environment, launchers.of_caller())
    expected = {"CUDA_VISIBLE_DEVICES": "1", "OMP_NUM_THREADS": "0", "MKL_NUM_THREADS": "4", "PYTHONNOUSERSITE": "1"}
    assert {name: value for name, value in found.variables.items() if name != "LD_LIBRARY_PATH"} == expected
    assert "CUDA_HOME" not in launchers.child_variables(environment, found)
