"""Baselines, confirmation, attribution and good manners, with the stand-in torch's exact clock."""

import json
import shutil
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from tests.support import faults, wheels
from tests.support.machine import RATED
from tests.support.running import cli
from torchkeeper.diagnose.speed.baseline import Baseline
from torchkeeper.store import history
from torchkeeper.store.memos import LAST_RUN
from torchkeeper.store.settings import Settings
from torchkeeper.workflows import schedule


@pytest.fixture
def venv(machine, cpu_venv):
    cli("check", cpu_venv, expect=0)
    return cpu_venv


@pytest.fixture
def card_venv(machine, make_venv, wheel_folder):
    machine.nvidia()
    made = make_venv("card/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    cli("check", made, expect=0)
    return made


def test_a_slowdown_names_the_package_behind_it_and_the_timeline_shows_it(venv, machine, wheel_folder):
    machine.set(knobs={"when": [[{"ONEDNN_MAX_CPU_ISA": "SSE41"}, {"slow": {"conv": 2}}]]})
    venv.install(wheels.wheel(wheel_folder, "aardvark", "1.0"))
    with faults.startup_package(venv, faults.OLD_INSTRUCTIONS.format("SSE41")):
        finding = cli("check", venv, "--json", expect=1).finding("slowdown")
        assert finding["title"] == "VAE decodes take 2.0x as long since speed-tweaks 1.0 was installed"
        assert any(line.startswith("VAE convolution: ") and "(2.0x slower)" in line for line in finding["evidence"])
        assert finding["evidence"][-1] == "- aardvark 1.0 was installed"
        assert "speed-tweaks 1.0 was installed" in cli("history", venv).out
        assert "2.0x faster" in cli("fix", venv, "slowdown", "--yes", expect=0).out
        assert cli("check", venv, "--json", expect=0).rules == []


def test_a_slowdown_never_becomes_the_baseline_until_it_is_dismissed(venv, machine):
    machine.set(knobs={"slow": {"attention": 2}})
    for _ in range(6):
        assert cli("check", venv, "--json", expect=1).rules == ["slowdown"]
    assert cli("check", venv, "--quick", "--json", expect=1).rules == ["slowdown"]
    cli("dismiss", venv, "slowdown", expect=0)
    assert cli("check", venv, "--json", expect=0).rules == []
    machine.set(knobs={"slow": {"attention": 4}})
    assert "2.0x slower" in cli("check", venv, "--json", expect=1).finding("slowdown")["title"]


def test_one_slow_process_is_not_a_slowdown(venv, machine, tmp_path):
    once = tmp_path / "once"
    slow_once = f"if not os.path.exists({str(once)!r}): os.mkdir({str(once)!r}); _knobs['slow'] = {{'conv': 3}}"
    machine.set(knobs={"on_import": slow_once})
    ran = cli("check", venv, "--json", expect=0)
    assert once.exists()
    assert ran.entry["benchmark"]["kernels"]["conv2d-vae"]["median_s"] < 400e-6


def in_one_process(count, turn, **knobs):
    """Code for `on_import`. Each process adds a dot to the file `count`."""
    return (
        f"with open({str(count)!r}, 'a') as count: count.write('.'); count.tell() == {turn} and _knobs.update({knobs})"
    )


@pytest.mark.parametrize("noisy_process", [1, 2])
def test_one_noisy_process_does_not_hide_a_slowdown(venv, machine, tmp_path, noisy_process):
    count = tmp_path / "processes"
    machine.set(knobs={"slow": {"conv": 3}, "on_import": in_one_process(count, noisy_process, jitter=9)})
    assert cli("check", venv, "--json", expect=1).rules == ["slowdown"]
    assert count.read_text() == "..."


def test_one_noisy_process_does_not_spoil_a_trial(machine, cpu_venv, tmp_path):
    slow = [[{"ONEDNN_MAX_CPU_ISA": "SSE41"}, {"slow": {"conv": 3}}]]
    machine.set(knobs={"when": slow, "on_import": in_one_process(tmp_path / "processes", 3, jitter=9)})
    ran = cli("check", cpu_venv, "--deep", "--json", expect=1, ONEDNN_MAX_CPU_ISA="SSE41")
    assert ran.finding("slow-from-start")["title"].endswith("3.0x faster without ONEDNN_MAX_CPU_ISA")


def test_a_wrong_result_in_a_noisy_process_is_still_reported(venv, machine, tmp_path):
    machine.set(knobs={"on_import": in_one_process(tmp_path / "processes", 1, jitter=9, nan="conv")})
    assert cli("check", venv, "--json", expect=1).rules == ["wrong-results"]


def test_a_speed_up_is_noted_and_becomes_the_baseline(venv, machine):
    machine.set(knobs={"slow": {"attention": 0.5}})
    assert any("2.0x faster" in note for note in cli("check", venv, "--json", expect=0).entry["notes"])
    machine.set(knobs={})
    assert cli("check", venv, "--json", expect=1).rules == ["slowdown"]


@pytest.mark.parametrize(
    ("slow", "rules"),
    [
        ({"attention": 1.2}, ["slowdown"]),
        ({"attention": 1.08}, []),
        ({"launch": 2}, []),
        ({"launch": 4}, ["slowdown", "launch-bound"]),
        (dict.fromkeys(("conv", "matmul", "attention"), 1.2), []),
        (dict.fromkeys(("conv", "matmul", "attention", "copy"), 1.5), ["slowdown"]),
    ],
)
def test_thresholds_on_a_card(card_venv, machine, slow, rules):
    machine.set(knobs={"slow": slow})
    assert cli("check", card_venv, "--json").rules == rules


@pytest.mark.parametrize(
    ("slow", "severity", "title"),
    [
        ({"attention": 1.4}, "info", "Attention is 1.4x slower"),
        ({"attention": 5.2}, "warning", "SDXL-like steps take 1.4x as long"),
        ({"norm": 6400}, "warning", "Flux-like steps take 1.5x as long"),
    ],
)
def test_on_a_card_the_blocks_decide_what_matters(machine, make_venv, wheel_folder, slow, severity, title):
    """Here norms and elementwise work take most of each block's time."""
    machine.nvidia(knobs={"slow": {"norm": 4000}})
    venv = make_venv("card/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    cli("check", venv, expect=0)
    machine.set(knobs={"slow": {"norm": 4000, **slow}})
    finding = cli("check", venv, "--json").finding("slowdown")
    assert (finding["severity"], finding["title"]) == (severity, f"{title}, for no known reason")


def test_a_baseline_from_before_the_blocks_carries_on_and_gains_them(card_venv, machine):
    key = card_venv.environment.id
    name = f"baseline {history.latest_result(key).measurement.key}"
    assert name.startswith("baseline NVIDIA GeForce RTX 4090/v1/1")
    known = history.memo(Baseline, name, key)
    old_runs = {kernel: runs for kernel, runs in known.runs.items() if not kernel.startswith("block")}
    history.remember(name, key, replace(known, runs=old_runs))
    machine.set(knobs={"slow": {"attention": 1.2}})
    assert cli("check", card_venv, "--json", expect=1).finding("slowdown")["title"].startswith("Attention is 1.2x")
    machine.set(knobs={})
    cli("check", card_venv, expect=0)
    runs = history.memo(Baseline, name, key).runs
    assert (len(runs["attention"]), len(runs["block-dit"])) == (2, 1)


def test_a_fix_that_fails_gives_way_to_the_next(venv, machine):
    machine.set(knobs={"slow": {"conv": 2}})
    blameless = {"OMP_NUM_THREADS": "3"}
    refused = cli("fix", venv, "slowdown", "--yes", expect=1, **blameless).err
    assert "rolled back" in refused
    assert "Next to try: Take back the latest change." in refused
    stored = history.latest_result(venv.environment.id).findings[0]
    finding = cli("check", venv, "--json", expect=1, **blameless).finding("slowdown")
    offered = [(fix["summary"], fix["safety"]) for fix in finding["fixes"]]
    assert offered == [("Take back the latest change", "manual"), ("Try again: Turn off OMP_NUM_THREADS", "ask")]
    assert [(fix.summary, fix.safety) for fix in stored.fixes] == offered
    assert "the problem was still there" in finding["evidence"][-1]
    assert "This one needs you" in cli("fix", venv, "slowdown", "--yes", expect=1, **blameless).err
    machine.set(knobs={"when": [[blameless, {"slow": {"conv": 2}}]]})
    assert "Done: Turn off" in cli("fix", venv, "slowdown", "--choice", "2", "--yes", expect=0, **blameless).out


def test_a_new_driver_and_power_limit_are_listed_and_another_card_has_its_own_baseline(card_venv, machine):
    machine.set(driver="590.44.01", power_limit_w=200, knobs={"slow": {"matmul": 1.6}})
    evidence = cli("check", card_venv, "--json", expect=1).finding("slowdown")["evidence"]
    assert evidence[-2:] == [
        "- the NVIDIA driver changed from 580.65.06 to 590.44.01",
        "- the card's power limit changed from 450 W to 200 W",
    ]
    machine.set(name="NVIDIA GeForce RTX 4060")
    assert cli("check", card_venv, "--json", expect=0).rules == []


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"utilization": 94}, "the card is busy (94% in use)"),
        ({"free_mb": 600}, "the card has only 629 MB of free memory"),
        ({"knobs": {"slow": {"conv": 9}, "jitter": 3}}, "the timings were too uneven"),
    ],
)
def test_a_busy_or_noisy_card_is_inconclusive_and_no_baseline(card_venv, machine, state, reason):
    machine.set(**{"knobs": {"crash": "launch"}, **state})
    ran = cli("check", card_venv, "--json", expect=0)
    assert (ran.rules, ran.entry["benchmark"]["inconclusive"]) == ([], reason)
    machine.set(utilization=0, free_mb=20000, knobs={})
    assert cli("check", card_venv, "--json", expect=0).entry["notes"] == []


def test_slow_from_the_first_day_is_found_by_comparing_with_another_environment(card_venv, make_venv, tmp_path):
    slow = wheels.torch(tmp_path / "slow", "2.12.1+cu130", "9.20.0.48", bundled=True, slow={"attention": 3})
    ran = cli("check", make_venv("new/venv", slow), "--json", expect=1)
    assert ran.finding("slow-from-start")["title"] == "SDXL-like steps take 1.8x as long as in card"
    assert any(line.startswith("Attention: ") and "3.0x" in line for line in ran.finding("slow-from-start")["evidence"])
    assert any(note.startswith("Tried with cuDNN turned off") for note in ran.entry["notes"])
    assert cli("check", card_venv, "--json", expect=0).rules == []


def test_deep_tries_alternatives_without_changing_the_environment(machine, cpu_venv):
    machine.set(knobs={"when": [[{"ONEDNN_MAX_CPU_ISA": "SSE41"}, {"slow": {"conv": 3}}]]})
    before = cpu_venv.snapshot()
    cli("check", cpu_venv, expect=0, ONEDNN_MAX_CPU_ISA="SSE41")
    ran = cli("check", cpu_venv, "--deep", "--json", expect=1, ONEDNN_MAX_CPU_ISA="SSE41")
    assert ran.finding("slow-from-start")["title"].endswith("3.0x faster without ONEDNN_MAX_CPU_ISA")
    assert cpu_venv.snapshot() == before


def test_only_allow_listed_variables_are_stored(cpu_venv, home):
    cli("check", cpu_venv, expect=0, HF_TOKEN="hf_do_not_store", OMP_NUM_THREADS="7")
    assert (
        json.loads(cli("history", cpu_venv, "--json").out)["checks"][0]["launch"]["variables"]["OMP_NUM_THREADS"] == "7"
    )
    cli("defaults", cpu_venv, "HF_TOKEN=hf_do_not_store", "--yes", expect=0)
    assert not any(b"hf_do_not_store" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_a_lower_power_limit_alone_is_a_note_and_a_deleted_peer_no_longer_counts(
    card_venv, machine, make_venv, tmp_path
):
    machine.set(power_limit_w=200, knobs={"slow": {"matmul": 1.6}})
    assert cli("check", card_venv, "--json", expect=0).finding("slowdown")["severity"] == "info"
    machine.set(power_limit_w=450)
    shutil.rmtree(card_venv.prefix)
    slow = wheels.torch(tmp_path / "slow", "2.12.1+cu130", "9.20.0.48", bundled=True)
    assert cli("check", make_venv("new/venv", slow), "--json", expect=0).rules == []


BUSY = "other programs kept the processor busy"


@pytest.mark.parametrize("fixture", ["venv", "card_venv"])
def test_a_slowdown_on_a_busy_host_is_inconclusive_until_the_host_is_quiet(request, fixture, machine):
    venv = request.getfixturevalue(fixture)
    machine.set(knobs={"slow": {"conv": 3}, "busy_host": True})
    ran = cli("check", venv, "--json", expect=0)
    assert (ran.rules, ran.entry["benchmark"]["inconclusive"]) == ([], BUSY)
    machine.set(knobs={"slow": {"conv": 3}})
    assert cli("check", venv, "--json", expect=1).rules == ["slowdown"]


@pytest.mark.parametrize("busy_process", [1, 2])
def test_a_moment_of_load_does_not_hide_a_slowdown(venv, machine, tmp_path, busy_process):
    count = tmp_path / "processes"
    machine.set(knobs={"slow": {"conv": 3}, "on_import": in_one_process(count, busy_process, busy_host=True)})
    assert cli("check", venv, "--json", expect=1).rules == ["slowdown"]
    assert count.read_text() == "..."


def test_a_first_check_on_a_busy_host_blames_no_card(machine, make_venv, wheel_folder):
    machine.nvidia(**RATED, knobs={"pace": 20, "busy_host": True})
    venv = make_venv("card/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    assert cli("check", venv, "--json", expect=0).entry["benchmark"]["inconclusive"] == BUSY
    machine.set(knobs={"pace": 20})
    assert cli("check", venv, "--json", expect=1).rules == ["slow-from-start"]


def test_a_timing_on_a_busy_host_is_no_baseline_and_is_repeated_ever_later(machine, cpu_venv):
    def is_due_after(minutes):
        last = LAST_RUN.load(cpu_venv.environment.id)
        at = datetime.now(timezone.utc) - timedelta(minutes=minutes)
        LAST_RUN.save(cpu_venv.environment.id, replace(last, at=at.isoformat()))
        return schedule.is_due(cpu_venv.environment, last.trigger, Settings())

    machine.set(knobs={"slow": {"conv": 3}, "busy_host": True})
    cli("check", cpu_venv, expect=0)
    assert (is_due_after(9), is_due_after(11)) == (False, True)
    cli("check", cpu_venv, expect=0)
    assert (is_due_after(11), is_due_after(21)) == (False, True)
    machine.set(knobs={})
    assert cli("check", cpu_venv, "--json", expect=0).entry["notes"] == []  # and so not "faster than before"
    assert not is_due_after(24 * 60)


def test_a_busy_host_is_not_held_against_a_change(machine, cpu_venv, wheel_folder):
    """It gets busy, and all is three times slower, from the moment that the new torch is in."""
    wheels.torch(wheel_folder, "2.14.1+cpu", slow={"conv": 3}, busy_host=True)
    ran = cli("upgrade", cpu_venv, "--from", wheel_folder, "--yes", expect=0)
    assert f"Speed was not measured: {BUSY}." in ran.out


@pytest.mark.parametrize(("file", "rule"), [("comfy/text.py", "app-broken"), ("custom_nodes/old.py", "node-broken")])
def test_what_loads_beats_what_is_faster(machine, small_app, wheel_folder, file, rule):
    old = wheels.torch(wheel_folder / "old", slow={"attention": 3}, on_import="old_api = None")
    small_app.venv.reinstall(old)
    small_app.write(file, "from torch import old_api\nQwen2Tokenizer = None")
    cli("watch", small_app, expect=0)
    cli("check", small_app, expect=0)
    small_app.venv.reinstall(
        wheels.torch(wheel_folder, "2.13.1+cpu"), wheels.torchvision(wheel_folder, "0.28.1", "2.13.1")
    )
    assert small_app.check().rules == [rule]
    assert "3.0x slower" in cli("fix", small_app, rule, "--yes", expect=0).out
    assert small_app.truth() == (True, set())
    assert small_app.check().rules == []  # the broken torch's speed is not the one to meet
