"""Nodes are found where the app finds them, and what was not tried is said."""

import json
from pathlib import Path

import pytest

from tests.support.environments import Venv
from tests.support.running import cli
from torchkeeper import api


def node_in(folder, name, code):
    (folder / name).mkdir(parents=True)
    (folder / name / "__init__.py").write_text(code)


def start_with(app, options):
    (app.folder / "run.sh").write_text(f"python main.py {options}\n", encoding="utf-8")
    (app.folder / "run.bat").write_text(f"python main.py {options}\n", encoding="utf-8")


@pytest.mark.parametrize("by_option", [False, True])
def test_folders_in_extra_model_paths(healthy_app, by_option):
    app, shared = healthy_app, healthy_app.folder.parent / "mes nœuds"
    node_in(shared / "one", "Fine", "import av")
    node_in(shared / "two", "Meter", "import gguf")
    text = "shared:\n  base_path: ../mes nœuds\n  custom_nodes: |\n    one\n    two\nempty:\n"
    (app.folder / ("more.yaml" if by_option else "extra_model_paths.yaml")).write_text(text, encoding="utf-8-sig")
    if by_option:
        start_with(app, "--extra-model-paths-config more.yaml --cpu")
    assert api.check(app).app.loading == 4
    app.uninstall("gguf")
    assert set(api.check(app).app.failing) == {"Quant", "Meter"}


@pytest.mark.parametrize("text", ["a:\n\tcustom_nodes: x", "a:\n  custom_nodes: gone"], ids=["mistake", "gone"])
def test_a_folder_that_cannot_be_read_is_a_gap(healthy_app, text):
    (healthy_app.folder / "extra_model_paths.yaml").write_text(text)
    said = cli("check", healthy_app).out
    assert "extra_model_paths.yaml" in said and "all is well" not in said


def test_a_base_directory_takes_the_place_of_the_apps_own_nodes(small_app):
    small_app.node("Unused", "import absent")
    node_in(small_app.folder.parent / "my data/custom_nodes", "Meter", "import deepdiff")
    start_with(small_app, '--base-directory "../my data"')
    app = api.check(small_app).app
    assert (app.loading, app.failing) == (0, ("Meter",))


def test_an_install_that_comfy_desktop_adopted(small_app, tmp_path):
    (base := tmp_path / "Documents/ComfyUI").mkdir(parents=True)
    venv = Venv(small_app.venv.prefix.rename(base / ".venv"), create=False)
    node_in(base / "custom_nodes", "Meter", "import deepdiff")
    record = {"installPath": str(small_app.folder.parent), "adopted": True, "adoptedBaseDir": str(base)}
    record |= {"launchArgs": "--novram", "envVars": {"CUDA_LAUNCH_BLOCKING": "1"}}
    file = Path.home() / ".local/share/comfyui-desktop-2/installations.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps([None, {"installPath": 3}, record]))
    result = api.check(venv)
    assert (result.app.starts, result.app.failing) == (True, ("Meter",))
    assert (result.launch.flags, result.launch.variables["CUDA_LAUNCH_BLOCKING"]) == (("-s",), "1")
    assert "--novram" in result.launch.app_options


def test_a_node_that_was_just_added_and_fails_is_a_warning_with_its_fix(healthy_app):
    healthy_app.wheel("deepdiff==8")
    healthy_app.node("Meter", "import deepdiff", "-r ./more.txt\n")
    (healthy_app.folder / "custom_nodes/Meter/more.txt").write_text("deepdiff\n")
    ran = healthy_app.agreed_check()
    assert (ran.status, ran.finding("node-not-loading")["severity"]) == (1, "warning")
    cli("fix", healthy_app, "node-not-loading", "--yes", "--from", healthy_app.wheel_folder, expect=0)
    assert healthy_app.truth() == (True, set())


def test_a_node_that_never_loaded_raises_no_alarm_but_all_is_not_well(small_app):
    small_app.node("Old", "import absent")
    said = cli("check", small_app, expect=0).out
    assert "not everything loads" in said and "all is well" not in said


def test_comfys_own_folder_is_on_a_nodes_path_only_in_versions_that_put_it_there(small_app):
    small_app.write("comfy/model_management.py", "")
    small_app.node("Depth", "import model_management")
    assert api.check(small_app).app.failing == ("Depth",)
    with (small_app.folder / "nodes.py").open("a") as code:
        code.write('async def init_external_custom_nodes():\n    sys.path.insert(0, os.path.join(here, "comfy"))\n')
    assert api.check(small_app).app.failing == ()


ENTRY = """
class Extension:
    async def get_node_list(self):
        from .nodes import ALL
        return ALL
async def comfy_entrypoint():
    return Extension()
"""


def test_a_v3_node_is_followed_into_its_entry_point(healthy_app):
    healthy_app.node("Modern", ENTRY)
    healthy_app.write("custom_nodes/Modern/nodes.py", "import gguf\nALL = []")
    assert api.check(healthy_app).app.loading == 3
    healthy_app.uninstall("gguf")
    assert "Modern" in api.check(healthy_app).app.failing


def test_a_look_at_the_network_does_not_excuse_a_later_error(healthy_app):
    app, looks = (
        healthy_app,
        "import socket\ntry:\n    socket.getaddrinfo('localhost', 9)\nexcept OSError:\n    pass\n",
    )
    app.venv.install(app.wheel("augment==1", "augment", f"{looks}import numpy\nnumpy.dtypes"))
    app.write("comfy/utils.py", "def upscale(): pass")
    app.node("Augment", "import augment")
    api.check(app)
    app.install("numpy==1.24.4")
    assert "Augment" in api.check(app).app.failing


def test_a_name_that_the_app_patches_in_first_is_there(small_app):
    small_app.install("huggingface-hub==0.25.2")
    small_app.write("comfy/utils.py", "import huggingface_hub as hub\nhub.is_offline_mode = False\ndef upscale(): pass")
    assert small_app.agreed_check().entry["app"]["starts"]
