import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import wheels
from tests.support.layouts import lay_out, touch
from tests.support.running import cli, idle_python
from torchkeeper.observe.environments import layout, scan
from torchkeeper.observe.environments.locate import locate


def found_under(folder):
    return {item.prefix: item for item in scan.scan().environments if item.prefix.is_relative_to(folder)}


@pytest.fixture(autouse=True)
def no_other_drives(monkeypatch):
    monkeypatch.setattr("torchkeeper.system.volumes.data_drives", list)


LAYOUTS = [
    ("Downloads/ComfyUI_windows_portable", "python_embeded", "embedded", ["ComfyUI/main.py"], "ComfyUI"),
    ("Documents/ComfyUI", ".venv", "venv", ["custom_nodes/x", "models/x"], "ComfyUI"),
    ("ComfyUI-Installs/Main/ComfyUI", ".venv", "venv", ["main.py", "comfy/x"], "ComfyUI"),
    ("AI/SwarmUI/dlbackend/comfy", "python_embeded", "embedded", ["ComfyUI/main.py"], "ComfyUI"),
    ("stable-diffusion-webui", "venv", "venv", ["launch.py", "webui.py"], "A1111"),
    ("forge", "venv", "venv", ["launch.py", "webui.py", "modules_forge/x"], "Forge"),
    ("webui_forge_cu121", "system/python", "embedded", ["webui/modules_forge/x"], "Forge"),
    ("sdnext", "venv", "venv", ["launch.py", "webui.py", "installer.py"], "SD.Next"),
    ("training", ".venv", "venv", ["kohya_gui.py"], "kohya_ss"),
    ("textgen", "installer_files/env", "conda", ["one_click.py"], "text-generation-webui"),
    ("StabilityMatrix/Data/Packages/My Comfy", "venv", "venv", ["main.py", "comfy/x"], "My Comfy (Stability Matrix)"),
    ("pinokio/api/comfy.git/app", "env", "venv", ["main.py", "comfy/x"], "ComfyUI (Pinokio)"),
    ("pinokio/api/facefusion.git/app", "venv", "venv", [], "facefusion (Pinokio)"),
    (".conda/envs", "diffusers", "conda", [], "diffusers"),
    (".pyenv/versions", "3.11.7", "system", [], "Python 3.11"),
    ("code/lora tools é", ".venv", "venv", [], "lora tools é"),
    (".local/share/krita/ai_diffusion/server", "venv", "venv", [], "ai_diffusion"),
]


@pytest.mark.parametrize(("app", "folder", "kind", "markers", "name"), LAYOUTS, ids=[item[0] for item in LAYOUTS])
def test_each_layout_is_found_under_a_name_its_owner_knows(home, app, folder, kind, markers, name):
    prefix = lay_out(home / app / folder, kind, windows=kind != "system")
    touch(home / app, *markers)
    assert {key: (item.name, item.kind) for key, item in found_under(home).items()} == {prefix: (name, kind)}
    assert locate(home / app if markers else prefix).prefix == prefix


def test_a_conda_base_is_searched_for_its_environments(home):
    base = lay_out(home / "miniconda3", "conda", windows=False, torch=False)
    inner = lay_out(base / "envs/comfy", "conda", windows=False)
    assert list(found_under(home)) == [inner]


@pytest.mark.parametrize(
    ("settings", "content", "below"),
    [
        ("AppData/Roaming/ComfyUI/config.json", lambda place: json.dumps({"basePath": place}), ".venv"),
        (
            "AppData/Roaming/Comfy Desktop/installations.json",
            lambda place: json.dumps([{"installPath": place}]),
            "ComfyUI/.venv",
        ),
        (
            "AppData/Roaming/StabilityMatrix/library.json",
            lambda place: json.dumps({"LibraryPath": place}),
            "Packages/a/venv",
        ),
        (".pinokio/config.json", lambda place: json.dumps({"home": place}), "api/a.git/app/env"),
        (".conda/environments.txt", lambda place: f"{place}\n/gone\n", ""),
    ],
)
def test_a_launchers_settings_lead_to_other_drives(home, tmp_path, settings, content, below):
    prefix = lay_out(tmp_path / "other drive" / below)
    touch(home, settings)
    (home / settings).write_text(content(str(tmp_path / "other drive")), encoding="utf-8-sig")
    assert list(found_under(tmp_path)) == [prefix]


def test_the_user_site_is_found(home, monkeypatch):
    version = f"3.{sys.version_info.minor}"
    touch(layout.user_site(version), "torch/version.py")
    monkeypatch.setattr(
        "torchkeeper.observe.environments.locate._installed_python", lambda version: Path(sys.executable)
    )
    with idle_python(sys._base_executable):  # an unrelated program
        (found,) = found_under(home).values()
    assert (found.kind, found.python_version) == ("user", version)
    assert locate(found.prefix) == found


def test_the_interpreter_of_a_running_process_is_found(cpu_venv, tmp_path):
    assert not found_under(tmp_path)
    with idle_python(cpu_venv.python):
        assert list(found_under(tmp_path)) == [cpu_venv.prefix]


def test_model_folders_network_drives_and_great_depths_are_left_alone(home, monkeypatch):
    for place in ("app/models/venv", "nas/app/venv", "a/b/c/d/e/f/venv", ".hidden/venv"):
        lay_out(home / place)
    monkeypatch.setattr("torchkeeper.system.volumes.remote_mounts", lambda: {str(home / "nas")})
    listed, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path).name) or real(path))
    assert found_under(home) == {}
    assert not {"models", "nas"} & set(listed)
    assert not scan.scan(seconds=0).complete


def test_two_venvs_of_one_python_are_two_environments_and_scan_runs_neither(make_venv, wheel_folder, tmp_path):
    built = wheels.torch(wheel_folder, on_import=f"open({str(tmp_path / 'ran')!r}, 'w')")
    prefixes = {str(make_venv(f"{name}/venv", built).prefix) for name in "ab"}
    assert {
        item["prefix"] for item in json.loads(cli("scan", tmp_path, "--json", expect=0).out)["environments"]
    } == prefixes
    assert "2 PyTorch installs found but not watched" in cli("status", expect=0).out
    cli("watch", "--all", expect=0)
    cli("unwatch", "a", expect=0)
    assert cli("status", "--json").entry["name"] == "b"
    assert "not being watched" in cli("unwatch", tmp_path / "mes é/a", expect=2).err
    assert not (tmp_path / "ran").exists()
