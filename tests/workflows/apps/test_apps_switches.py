"""What decides which parts an app loads, and what it installs as it starts. Each is as the app's own source has it."""

import json
import sys

import pytest

from tests.support import wheels
from tests.support.small_app import SmallApp
from torchkeeper import api


def start_with(app, options):
    (app.folder / "run.sh").write_text(f"python main.py {options}\n")
    (app.folder / "run.bat").write_text(f"python main.py {options}\n")


def alarms(app):
    return [finding.rule for finding in api.check_beside_app(app).alarms]


def queue(app, folder):
    """As ComfyUI-Manager writes it on Windows."""
    file = app.folder / "user/__manager/startup-scripts/install-scripts.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(repr([rf"D:\AI\{folder}", "python.exe", "-m", "pip", "install", "new"]) + "\n")
    return file


def test_a_node_whose_packages_the_manager_has_queued_is_no_alarm_until_the_queue_is_gone(healthy_app):
    healthy_app.node("Quant", "import new", "new\n")
    queued = queue(healthy_app, "Quant")
    result = api.check_beside_app(healthy_app)
    assert (result.findings, result.app.unsure) == ((), {"Quant": "Packages are installed for it at the next start."})
    queued.unlink()
    assert alarms(healthy_app) == ["node-broken"]


def test_an_update_whose_packages_are_queued_is_an_alarm_only_if_the_app_stops_before_the_queue(healthy_app):
    (healthy_app.folder / "requirements.txt").write_text("new\n")
    queue(healthy_app, "ComfyUI")
    define = "def execute_prestartup_script(): pass\n"
    healthy_app.write("main.py", f"{define}execute_prestartup_script()\nimport new\n")
    result = api.check_beside_app(healthy_app)
    assert (result.alarms, result.tested["app"]) == ((), False)
    healthy_app.write("main.py", f"{define}import new\nexecute_prestartup_script()\n")
    assert alarms(healthy_app) == ["app-broken"]


def test_a_version_that_exits_without_its_database_packages_will_not_start(small_app):
    small_app.write("main.py", 'def start():\n    stop_startup("missing_packages", "")\n')
    assert alarms(small_app) == ["app-broken"]
    start_with(small_app, "--disable-assets")
    assert alarms(small_app) == []


def test_the_built_in_manager_needs_its_packages_and_replaces_the_old_one(small_app):
    small_app.venv.install(
        wheels.wheel(
            small_app.wheel_folder, "comfyui-manager", "4", {"comfyui_manager/common/cnr_utils.py": "\nimport toml"}
        )
    )
    small_app.node("ComfyUI-Manager", "import absent")
    assert api.check_beside_app(small_app).app.failing == ("ComfyUI-Manager",)
    start_with(small_app, "--enable-manager")
    assert alarms(small_app) == ["app-broken"]
    small_app.venv.install(small_app.wheel("toml==0.10"))
    assert api.check_beside_app(small_app).findings == ()


def test_nodes_that_are_named_load_although_all_are_off_and_a_folder_that_is_not_there_is_a_gap(small_app):
    for name in ("Video", "Quant"):
        small_app.node(name, "import absent")
    small_app.write("comfy_api_nodes/nodes_online.py", "import absent")
    start_with(small_app, "--disable-all-custom-nodes --whitelist-custom-nodes Video --offline")
    assert api.check_beside_app(small_app).app.failing == ("Video",)
    start_with(small_app, "--base-directory D")
    assert "--base-directory, as the place that it names was not found" in api.check_beside_app(small_app).gaps[0]


@pytest.mark.parametrize(("setting", "failing"), [("none", ("mine",)), ("user", ())])
def test_sd_next_has_its_own_switches(tmp_path, wheel_folder, setting, failing):
    broken = {f"extensions/{name}/scripts/a.py": "import absent" for name in ("mine", "sd-webui-controlnet")}
    app = SmallApp(tmp_path / "app", wheel_folder, {"installer.py": "", "webui.py": "", **broken})
    (app.folder / "config.json").write_text(json.dumps({"disable_all_extensions": setting}))
    assert api.check_beside_app(app).app.failing == failing


def test_forge_classic_installs_from_another_file(tmp_path, wheel_folder):
    app = SmallApp(tmp_path / "app", wheel_folder, {"modules_forge/a.py": "", "webui.py": "import new"})
    (app.folder / "requirements.txt").write_text("new==1.0\n")
    assert [finding.title for finding in api.check_beside_app(app).findings] == [
        "Forge will install new at its next start"
    ]


@pytest.mark.skipif(wheels.WINDOWS, reason="needs a shell script")
def test_installing_what_is_missing_does_not_count_on_packages_that_the_app_cannot_see(small_app, home):
    settings = small_app.venv.prefix / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("site-packages = false", "site-packages = true"))
    record = home / f".local/lib/python3.{sys.version_info.minor}/site-packages/new-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: new\nVersion: 1.0\n")
    (small_app.folder / "run.sh").write_text("python -s main.py\n")
    (small_app.folder / "requirements.txt").write_text("new\n")
    small_app.wheel("new==1.0")
    with api.plan(small_app, "requirements-unmet", options=api.PlanOptions(small_app.wheel_folder)) as plan:
        assert plan.plan.details[0].startswith("Add new 1.0")
