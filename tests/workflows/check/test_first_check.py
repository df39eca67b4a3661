"""The verdict with no history, from end to end, on a simulated RTX 4090 that is as fast as a real one."""

import json

import pytest

from tests.support import faults, wheels
from tests.support.machine import PACE_OF_4090, RATED
from tests.support.running import cli
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.diagnose.speed.baseline import Baseline
from torchkeeper.store import history


def pace(**slow):
    usual = PACE_OF_4090["slow"]
    return {**PACE_OF_4090, "slow": usual | {kind: usual.get(kind, 1) * factor for kind, factor in slow.items()}}


@pytest.fixture
def venv(machine, make_venv, wheel_folder):
    machine.nvidia(**RATED, knobs=pace())
    return make_venv("card/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))


def baseline(venv):
    key = venv.environment.id
    return history.memo(Baseline, f"baseline {history.latest_result(key).measurement.key}", key)


def count_processes(machine, file, **knobs):
    machine.set(knobs={**knobs, "on_import": f"with open({str(file)!r}, 'a') as count: count.write('.')"})
    return lambda: len(file.read_text())


def test_a_healthy_card_is_told_so_everywhere_after_one_run(venv, machine, tmp_path):
    processes = count_processes(machine, tmp_path / "count", **pace())
    said = "This RTX 4090 runs at 99% of its rated speed."
    shown = cli("check", venv, "--verbose", expect=0).out
    assert processes() == 1
    assert said in shown
    assert shown.index("Flux-like steps") < shown.index("matrix maths")
    assert baseline(venv).runs.keys() >= {"block-unet", "block-vae", "block-dit", "attention"}
    rating = json.loads(cli("history", venv, "--json").out)["checks"][0]["benchmark"]["rating"]
    assert rating == {"verdict": "normal", "share_of_peak": pytest.approx(0.99, abs=0.01), "reason": said}
    cli("report", venv, "--html", tmp_path / "page.html", expect=0)
    assert said in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("knobs", "title", "remedy"),
    [
        (
            {"cudnn": False},
            "VAE decodes take 3.0x as long as they should: convolution is slow",
            "Remove what turns cuDNN off",
        ),
        ({"fused": False}, " as long as they should: attention is slow", "Remove what turns fast attention off"),
        (pace(matmul=3), ": matrix maths runs at 33% of its rated speed", "Check the card's power and driver"),
    ],
)
def test_a_slow_part_is_a_warning_and_no_baseline(venv, machine, knobs, title, remedy):
    machine.set(knobs=pace() | knobs)
    ran = cli("check", venv, "--json", expect=1)
    assert (ran.rules, ran.entry["benchmark"]["rating"]["verdict"]) == (["slow-from-start"], "slow")
    assert ran.finding("slow-from-start")["title"].endswith(title)
    assert ran.finding("slow-from-start")["fixes"][0]["summary"] == remedy
    assert baseline(venv) is None
    pasted = cli("report", venv, "--markdown", expect=0).out
    assert cli("explain", "-", "--json", answer=pasted, expect=1).finding("slow-from-start")["title"].endswith(title)


def test_the_warning_names_suspects_outlasts_a_noisy_check_and_gives_a_baseline_once_dismissed(venv, machine):
    with faults.startup_package(venv, "pass"):
        machine.set(knobs=pace() | {"cudnn": False})
        assert "speed-tweaks" in cli("check", venv, expect=1).out
        machine.set(knobs=pace() | {"cudnn": False, "jitter": 3})
        ran = cli("check", venv, "--json", expect=1)
        assert (ran.rules, ran.entry["benchmark"]["rating"]["verdict"]) == (["slow-from-start"], "unknown")
        machine.set(knobs=pace() | {"cudnn": False})
        cli("dismiss", venv, "slow-from-start", expect=0)
        cli("check", venv, expect=0)
    assert baseline(venv)


def test_one_slow_process_is_no_verdict(venv, machine, tmp_path):
    once = repr(str(tmp_path / "once"))
    machine.set(knobs=pace() | {"on_import": f"if not os.path.exists({once}): os.mkdir({once}); _knobs['pace'] = 20"})
    assert cli("check", venv, "--json", expect=0).entry["benchmark"]["rating"]["verdict"] == "normal"


def test_an_odd_convolution_that_no_trial_explains_is_a_note_and_is_tried_only_once(venv, machine, tmp_path):
    processes = count_processes(machine, tmp_path / "count", **pace(conv=3))
    for expected in (2 + 4, 2 + 4 + 1):
        ran = cli("check", venv, "--json", expect=0)
        assert ran.finding("slow-from-start")["title"] == "Convolution may be slower than it should be"
        assert processes() == expected


def test_the_cause_gets_what_a_trial_measured_and_its_fix_says_what_was_gained(venv, machine):
    variable = {"TORCH_CUDNN_V8_API_DISABLED": "1"}
    machine.set(knobs=pace() | {"when": [[variable, pace(conv=3)]]})
    ran = cli("check", venv, "--json", expect=1, **variable)
    assert (ran.rules, ran.entry["benchmark"]["rating"]["verdict"]) == (["debug-variable"], "slow")
    assert ran.finding("debug-variable")["effect"].startswith("VAE decodes take 3.0x as long.")
    assert baseline(venv) is None
    done = cli("fix", venv, "debug-variable", "--yes", expect=0, **variable).out.partition("Done")[2]
    assert done.splitlines()[1] == "  VAE decodes are 3.0x faster."
    assert baseline(venv)


def test_a_debugging_setting_neither_hides_nor_takes_the_blame_for_another_fault(venv, machine):
    machine.set(knobs=pace() | {"cudnn": False})
    ran = cli("check", venv, "--json", expect=1, CUDA_LAUNCH_BLOCKING="1")
    assert ran.rules == ["debug-variable", "slow-from-start"]
    assert "VAE" not in ran.finding("debug-variable")["effect"]
    assert ran.finding("slow-from-start")["effect"] == "That is because cuDNN is turned off."


def test_a_block_that_does_not_fit_is_unknown_with_the_reason(venv, machine):
    machine.set(knobs=pace() | {"too_large": "norm"})
    assert "unknown: it did not fit in memory" in cli("check", venv, "--verbose", expect=0).out
    benchmark = cli("check", venv, "--json", expect=0).entry["benchmark"]
    assert benchmark["skipped"] == dict.fromkeys(("block-unet", "block-vae", "block-dit"), "it did not fit in memory")
    assert benchmark["rating"]["verdict"] == "normal"


def test_a_crash_in_a_repeat_check_still_names_its_step(venv, machine):
    cli("check", venv, expect=0)
    machine.set(knobs=pace() | {"crash": "conv"})
    assert (
        cli("check", venv, "--json", expect=1).finding("torch-broken")["title"] == "torch crashes at UNet convolution"
    )


def test_a_laptop_is_judged_at_the_clock_that_its_power_limit_allows(venv, machine):
    knobs = pace() | {"pace": 12, "real_seconds": 0.002}
    machine.set(name="NVIDIA GeForce RTX 4090 Laptop GPU", clock_mhz=900, knobs=knobs)
    assert "% of its rated speed, as it keeps to 900 of 2520 MHz to save power" in cli("check", venv, expect=0).out


def test_a_small_card_is_rated_on_full_sized_matrices_and_keeps_its_kernels_size(venv, machine):
    machine.set(name="NVIDIA GeForce RTX 4060 Ti", units=34, knobs=pace() | {"pace": 15})
    benchmark = cli("check", venv, "--json").entry["benchmark"]
    assert benchmark["rating"]["share_of_peak"] == pytest.approx(1.04, abs=0.02)
    assert "matmul-large" in benchmark["kernels"]
    assert history.latest_result(venv.environment.id).measurement.key.startswith("NVIDIA GeForce RTX 4060 Ti/v1/2")


def test_a_torch_newer_than_the_tables_gets_the_app_check_the_speed_verdict_and_going_back(machine, small_app):
    def install(version, **knobs):
        wheel = wheels.torch(small_app.wheel_folder, version, "9.99.0", bundled=True, **knobs)
        small_app.venv.uv("install", "--no-deps", wheel)

    machine.nvidia(**RATED, knobs=PACE_OF_4090)
    small_app.venv.uv("install", "--no-deps", wheels.torchvision(small_app.wheel_folder, "0.99.0", "2.98.0"))
    install("2.98.0+cu139")
    watch_list.watch([small_app.venv.environment])
    result = api.check(small_app)
    assert (result.alarms, result.measurement.rating.verdict) == ((), "normal")
    assert result.tested == {"torch": True, "app": True, "speed": True}
    install("2.99.0+cu139", on_import="raise ImportError('too new')")
    with api.plan(small_app, api.check(small_app).problems[0].rule) as plan:
        assert api.apply(plan).check.result.torch.version == "2.98.0+cu139"
