"""A check opens the card that the app opens, with the variables and the allocator that the app and its launcher set."""

import json

import pytest

from tests.support import wheels
from tests.support.layouts import touch
from tests.support.running import write_settings
from torchkeeper import api
from torchkeeper.store import history

on_linux = pytest.mark.skipif(wheels.WINDOWS, reason="Linux's sysfs and NVML")
on_windows = pytest.mark.skipif(not wheels.WINDOWS, reason="what the app does on Windows")
MARKS = {
    "comfyui": ("main.py", "comfy/ops.py"),
    "forge": ("modules_forge/a.py",),
    "sdnext": ("installer.py", "webui.py"),
}
IGPU = {"name": "AMD Radeon(TM) Graphics", "gfx": "gfx1036", "integrated": True}
RADEON = {"name": "AMD Radeon RX 7900 GRE", "gfx": "gfx1100"}
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
NO_ASYNC = {
    "when": [
        [{"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, {"refuses": "CUDA error: operation not supported"}]
    ]
}


@pytest.fixture
def install(make_venv, wheel_folder):
    def make(app, version, folder="app", **knobs):
        touch(make_venv(f"{folder}/venv").prefix.parent, *MARKS[app])
        cudnn = {"cu130": "9.20.0.48", "cu128": "9.10.2.21"}.get(version.partition("+")[2])
        return make_venv(f"{folder}/venv", wheels.torch(wheel_folder, version, cudnn, bundled=True, **knobs))

    return make


def start_with(venv, options):
    (venv.prefix.parent / "run.sh").write_text(f"python main.py {options}\n")
    (venv.prefix.parent / "webui-user.sh").write_text(f'export COMMANDLINE_ARGS="{options}"\n')


def alarms(venv, depth="full"):
    return [finding.rule for finding in api.check(venv, depth).alarms]


def seen(venv):
    return history.latest_facts(venv.environment.id).probe


@pytest.mark.wine
@on_windows
def test_comfyui_passes_over_the_built_in_graphics_if_its_version_does(machine, install):
    write_settings(ignore_card_load=True)
    machine.radeons_on_windows(RADEON, IGPU)  # not the order that the registry is taken to have
    venv = install("comfyui", "2.13.0+rocm10.0.0")
    (venv.prefix.parent / "main.py").write_text("# if not card.is_integrated\n")
    assert "igpu-selected" not in alarms(venv)
    assert (seen(venv).device.name, seen(venv).variables["CUDA_VISIBLE_DEVICES"]) == (RADEON["name"], "0")
    machine.radeons_on_windows(IGPU, RADEON)
    assert "igpu-selected" not in alarms(venv)
    assert seen(venv).device.name == RADEON["name"]
    (venv.prefix.parent / "main.py").write_text("")
    assert "igpu-selected" in alarms(venv, "quick")


@on_linux
@pytest.mark.parametrize(
    ("app", "options"),
    [
        ("comfyui", "--cuda-device 1"),
        ("comfyui", "--default-device=1"),
        ("comfyui", "--cuda-device 0 --default-device 0 --cuda-device=1"),
        ("forge", "--gpu-device-id 1"),
        ("sdnext", "--device-id 1"),
        ("sdnext", ""),
    ],
)
def test_the_card_that_the_app_chooses_is_the_one_that_is_tested(machine, install, app, options):
    machine.amd(100306, 110000, cards=[IGPU, RADEON])
    start_with(venv := install(app, "2.13.0+rocm7.2"), options)
    assert "igpu-selected" not in alarms(venv)
    assert seen(venv).device.name == RADEON["name"]


@on_linux
def test_a_wrong_choice_of_card_is_traced_to_the_option_which_no_variable_can_overrule(machine, install):
    machine.amd(100306, 110000, cards=[IGPU, RADEON])
    start_with(venv := install("comfyui", "2.13.0+rocm7.2"), "--cuda-device 0")
    (fix,) = next(item for item in api.check(venv).alarms if item.rule == "igpu-selected").fixes
    assert fix.steps == ("In the app's launch options, change --cuda-device 0 to --cuda-device 1.",)
    start_with(venv, "--cuda-device 2")
    (fix,) = next(item for item in api.check(venv).alarms if item.rule == "debug-variable").fixes
    assert fix.steps == ("Take --cuda-device 2 out of the app's launch options.",)


@on_linux
@pytest.mark.parametrize("app", ["forge", "sdnext"])
def test_an_rx_6600_works_with_the_override_that_the_app_sets_itself(machine, install, app):
    machine.amd(100302, gfx="gfx1030")
    venv = install(app, "2.13.0+rocm7.2", crash="launch", when=[[{OVERRIDE: "10.3.0"}, {"crash": None}]])
    (venv.prefix.parent / "webui.sh").write_text(f'case "$cards" in\n*"Navi 2"*) export {OVERRIDE}=10.3.0\n;;\nesac\n')
    assert alarms(venv) == []
    assert seen(venv).variables[OVERRIDE] == "10.3.0"
    if app == "forge":
        (venv.prefix.parent / "webui.sh").write_text(f"# export {OVERRIDE}=10.3.0\n")
        assert alarms(venv) == ["hsa-override"]


@on_linux
def test_an_override_of_sd_nexts_that_crashes_gives_way_to_the_chips_own(machine, install):
    machine.amd(110501, gfx="gfx1151")
    venv = install("sdnext", "2.13.0+rocm7.2", archs="gfx1151", when=[[{OVERRIDE: "11.0.0"}, {"crash": "launch"}]])
    assert alarms(venv) == ["hsa-override"]
    with api.plan(venv, "hsa-override") as plan:
        api.apply(plan)
    assert seen(venv).variables[OVERRIDE] == "11.5.1"


@pytest.mark.wine
@on_windows
def test_stability_matrix_turns_miopen_on_unless_the_user_says_otherwise(machine, install):
    machine.radeons_on_windows(RADEON)
    venv = install("comfyui", "2.13.0+rocm10.0.0", "Data/Packages/ComfyUI")
    result = api.check(venv, "quick")
    assert (result.findings, result.launch.variables["COMFYUI_ENABLE_MIOPEN"]) == ((), "1")
    own = [{"Key": "MIOPEN_FIND_MODE", "Value": "1", "IsEnabled": True}]
    (venv.prefix.parents[2] / "settings.json").write_text(json.dumps({"UserEnvironmentVariablesList": own}))
    assert api.check(venv, "quick").launch.variables["MIOPEN_FIND_MODE"] == "1"


@on_linux
def test_a_card_that_refuses_comfyuis_allocator_is_found_and_the_advice_works(machine, install, monkeypatch):
    machine.nvidia()
    venv = install("comfyui", "2.13.0+cu130", **NO_ASYNC)
    (venv.prefix.parent / "cuda_malloc.py").write_text('value.replace("expandable_segments:True", "")\n')
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    result = api.check(venv)
    assert [(item.rule, item.fixes[1].steps[0]) for item in result.alarms] == [
        ("allocator-unsupported", "Add --disable-cuda-malloc to ComfyUI's launch options.")
    ]
    assert (result.unchecked, "PYTORCH_CUDA_ALLOC_CONF" in seen(venv).variables) == ((), False)
    (venv.prefix.parent / "comfy/cli_args.py").write_text(
        'parser.add_argument("--disable-cuda-malloc", action="count")'
    )
    with api.plan(venv, "allocator-unsupported") as plan:
        assert api.apply(plan).check.result.alarms == ()
    api.undo(venv)
    start_with(venv, "--disable-cuda-malloc")
    assert alarms(venv) == []


@on_linux
@pytest.mark.parametrize(
    ("app", "options", "card", "is_tried"),
    [
        ("comfyui", "--fast autotune", "RTX 4090", False),
        ("comfyui", "", "GTX 1650", False),
        ("comfyui", "--cuda-malloc", "GTX 1650", True),
        ("forge", "", "RTX 4090", False),
        ("forge", "--cuda-malloc", "RTX 4090", True),
    ],
)
def test_the_allocator_is_tried_only_where_the_app_turns_it_on(machine, install, app, options, card, is_tried):
    machine.nvidia(name=f"NVIDIA GeForce {card}")
    start_with(venv := install(app, "2.11.0+cu128", **NO_ASYNC), options)
    assert ("allocator-unsupported" in alarms(venv)) == is_tried


@on_linux
@pytest.mark.parametrize(
    ("capability", "severity", "title"), [([8, 9], "info", "slow at video"), ([9, 0], "warning", "a known bug")]
)
def test_slow_video_is_a_note_where_comfyui_works_around_it(machine, install, capability, severity, title):
    machine.nvidia(capability=capability)
    venv = install("comfyui", "2.9.1+cu128")
    (before,) = api.check(venv, "quick").findings
    assert (before.severity, "slow at video" in before.title) == ("warning", True)
    (venv.prefix.parent / "comfy/ops.py").write_text("NVIDIA_MEMORY_CONV_BUG_WORKAROUND = True\n")
    (after,) = api.check(venv, "quick").findings
    assert (after.severity, title in after.title) == (severity, True)
