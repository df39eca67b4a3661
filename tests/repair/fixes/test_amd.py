"""On simulated AMD hardware. These run in the test's own process, which is where sysfs can be simulated."""

import sys

import pytest

from tests.support import wheels
from torchkeeper import api
from torchkeeper.api import Job
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.model import Launch
from torchkeeper.observe.environments.locate import locate
from torchkeeper.progress import Progress
from torchkeeper.repair.fixes.base import NoGain
from torchkeeper.store.settings import Settings
from torchkeeper.workflows.check.pipeline import check

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Linux's sysfs")
FAST = {"MIOPEN_FIND_MODE": "FAST", "PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}

TODAYS = 'if os.getenv("COMFYUI_ENABLE_MIOPEN") != "1":\n    torch.backends.cudnn.enabled = False\n'


@pytest.fixture
def rocm(make_venv, wheel_folder):
    def make(app=None, variables=None, **knobs):
        venv = make_venv("app/venv", wheels.torch(wheel_folder, "2.10.0+rocm7.1", **knobs))
        if app:
            (venv.prefix.parent / "comfy").mkdir()
            (venv.prefix.parent / "main.py").touch()
            (venv.prefix.parent / "comfy/model_management.py").write_text(app if "\n" in app else TODAYS)
        return venv, Job(locate(venv), Launch(variables or {}), Settings(), Progress())

    return make


def fix(job, rule):
    with api.plan(job, rule, None) as plan:
        return api.apply(plan)


def rules(job):
    return [finding.rule for finding in check(job).result.alarms]


def test_miopen_is_turned_on_for_comfyui_when_that_wins(machine, rocm, tmp_path):
    machine.amd(110000)
    noted = tmp_path / "databases"
    folders = "*map(os.environ.get, ['MIOPEN_USER_DB_PATH', 'MIOPEN_CUSTOM_CACHE_DIR'])"
    note = f"print({folders}, file=open({str(noted)!r}, 'a'), flush=True)"
    venv, job = rocm("comfyui", first_call=30, when=[[FAST, {"first_call": 0.1}]], on_import=note)
    assert rules(job) == ["miopen-disabled"]
    outcome = fix(job, "miopen-disabled")
    assert "3.0x faster" in outcome.lines[0]
    assert outcome.check.facts.probe.variables.items() >= {**FAST, "COMFYUI_ENABLE_MIOPEN": "1"}.items()
    assert venv.run("import os; print(os.environ['MIOPEN_FIND_MODE'])", MIOPEN_FIND_MODE="NORMAL") == "NORMAL"
    own_files = [path for line in noted.read_text().splitlines() if "None" not in line for path in line.split(" /")]
    assert len(own_files) == len(set(own_files)) == 12, "three arms, two rounds, a database and a cache each"
    assert rules(job) == []


def test_a_setting_that_crashes_loses_to_one_that_works(machine, rocm):
    machine.amd(110000)
    when = [[{"PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}, {"slow": {"conv": 0.4}}], [FAST, {"crash": "conv"}]]
    _, job = rocm(when=when)
    assert rules(job) == ["miopen-defaults"]
    assert fix(job, "miopen-defaults").check.facts.fingerprint.hook.defaults == {"PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}


@pytest.mark.parametrize(
    ("knobs", "reason"), [({"slow": {"conv": 4}}, "was no faster"), ({"crash": "conv"}, "crashed")]
)
def test_a_loss_or_a_crash_changes_nothing_and_is_not_offered_again(machine, rocm, knobs, reason):
    machine.amd(110000)
    venv, job = rocm("comfyui", when=[[{"COMFYUI_ENABLE_MIOPEN": "1"}, knobs]])
    with pytest.raises(NoGain, match=reason):
        fix(job, "miopen-disabled")
    assert not (venv.site / HOOK_NAME).exists()
    assert rules(job) == []


@pytest.mark.parametrize(
    ("chips", "seen", "given", "rule", "wanted"),
    [
        ([100302], "gfx1032", {}, "hsa-override", {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}),
        (
            [110000],
            "gfx1030",
            {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"},
            "hsa-override",
            {"HSA_OVERRIDE_GFX_VERSION": None},
        ),
        ([100306, 100300], "gfx1036", {}, "igpu-selected", {"HIP_VISIBLE_DEVICES": "1"}),
    ],
)
def test_the_override_and_the_device_are_put_right(machine, rocm, chips, seen, given, rule, wanted):
    machine.amd(*chips, gfx=seen)
    crash_until_right = (
        f"if all(os.environ.get(name) == value for name, value in {wanted!r}.items()): _machine['gfx'] = 'gfx1030'\n"
        "else: _knobs['crash'] = 'launch'"
    )
    _, job = rocm(variables=given, on_import=crash_until_right)
    assert rules(job)[0] == rule
    after = fix(job, rule).check.facts.probe
    assert {name: after.variables.get(name) for name in wanted} == wanted
    assert after.failures == ()


@pytest.mark.parametrize(
    ("code", "is_told"),
    [
        ("pass\n", False),
        ("torch.backends.cudnn.enabled = False\n", False),
        (f'AMD_RDNA2_AND_OLDER_ARCH = ["gfx1030", "gfx1032"]\n{TODAYS}', False),
        (f'AMD_RDNA2_AND_OLDER_ARCH = ["gfx1030"]\n{TODAYS}', True),
    ],
    ids=["never off", "no variable yet", "on for this chip", "off for this chip"],
)
def test_the_variable_is_offered_only_to_a_comfyui_that_needs_and_reads_it(machine, rocm, code, is_told):
    machine.amd(100302)
    job = rocm(code, archs="gfx1032")[1]
    assert ("miopen-disabled" in rules(job)) == is_told
