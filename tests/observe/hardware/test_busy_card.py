"""Telling that a card is in use, on each system. Windows' counters and the cards are simulated."""

import ctypes
import json
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.running import wait_until
from torchkeeper.model import Gpu
from torchkeeper.observe.hardware import load_reader, monitor
from torchkeeper.store import history
from torchkeeper.system import paths
from torchkeeper.workflows.check import busy_card

LUID, OTHER_LUID = "luid_0x00000000_0x0000d1f3", "luid_0x00000000_0x0000aaaa"
ENGINES = {
    "pid_10_luid_0x00000000_0x0000D1F3_phys_0_eng_0_engtype_3D": 55.0,
    "pid_11_luid_0x00000000_0x0000D1F3_phys_0_eng_0_engtype_3D": 6.2,
    "pid_11_luid_0x00000000_0x0000D1F3_phys_0_eng_2_engtype_Compute 0": 20.0,
    "pid_12_luid_0x00000000_0x0000D1F3_phys_0_eng_5_engtype_VideoDecode": 90.0,
    "pid_13_luid_0x00000000_0x0000AAAA_phys_0_eng_0_engtype_3D": 0.0,
}
MEMORY = {"luid_0x00000000_0x0000D1F3_phys_0": 3e9}
linux_only = pytest.mark.skipif(sys.platform == "win32", reason="Linux's sysfs")


class Pdh:
    """Answers as pdh.dll does: first with the size it needs, then with an array of items of 24 bytes."""

    def __init__(self):
        self.counters, self.names = [], []
        self.PdhOpenQueryW = self.PdhCollectQueryData = lambda *arguments: 0

    def PdhAddEnglishCounterW(self, query, path, _, counter):
        counter[0] = len(self.counters) + 1
        self.counters.append(ENGINES if "Engine" in path else MEMORY)
        return 0

    def PdhGetFormattedCounterArrayW(self, counter, form, size, count, buffer):
        instances = [
            *((name, 0, value) for name, value in self.counters[counter.value - 1].items()),
            ("gone", 2**31, 99),
        ]
        size[0], count[0] = 24 * len(instances), len(instances)
        if buffer is None:
            return 0x800007D2
        for index, (name, status, value) in enumerate(instances):
            self.names.append(ctypes.create_unicode_buffer(name))
            ctypes.c_void_p.from_buffer(buffer, 24 * index).value = ctypes.addressof(self.names[-1])
            ctypes.c_uint32.from_buffer(buffer, 24 * index + 8).value = status
            ctypes.c_double.from_buffer(buffer, 24 * index + 16).value = value
        return 0


def test_windows_counters_give_each_cards_load_memory_and_users():
    engines, memory = load_reader.Counters(Pdh()).read()
    assert (engines, memory) == (ENGINES, MEMORY)
    assert load_reader.from_counters("Radeon", LUID, engines, memory) == {
        "name": "Radeon",
        "utilization": 61,
        "memory_used": 3 * 10**9,
        "users": {"10": 55, "11": 20},
    }
    assert load_reader.from_counters("Intel", OTHER_LUID, engines, memory)["utilization"] == 0


@linux_only
def test_an_arcs_load_comes_from_the_programs_that_have_it_open(tmp_path):
    def client(pid, address, busy, total):
        for name in ("fd", "fdinfo"):
            (tmp_path / pid / name).mkdir(parents=True, exist_ok=True)
        if not (link := tmp_path / pid / "fd/5").is_symlink():
            link.symlink_to("/dev/dri/renderD128")
        counts = f"drm-cycles-ccs:\t{busy}\ndrm-total-cycles-ccs:\t{total}\ndrm-engine-capacity-ccs:\t4\n"
        (tmp_path / pid / "fdinfo/5").write_text(f"pos:\t0\ndrm-client-id:\t{pid}\ndrm-pdev:\t{address}\n{counts}")

    cards = {"10": "0000:03:00.0", "11": "0000:03:00.0", "12": "0000:00:02.0"}
    for pid, address in cards.items():
        client(pid, address, 500, 1000)
    reader = load_reader.DrmClients("Intel Arc", "0000:03:00.0", tmp_path)
    for (pid, address), busy in zip(cards.items(), (1200, 500, 1500), strict=True):
        client(pid, address, busy, 2000)
    assert reader.read().items() >= {"utilization": 70, "users": {"10": 70, "11": 0}}.items()


def observer(tmp_path, *moments):
    """Both readers have written a line for each (time, compute processes, users)."""
    cards = (
        {"at": at, "cards": [{"name": "card", "utilization": 0, "compute_processes": count, "users": users}]}
        for at, count, users in moments
    )
    (tmp_path / "lines").write_text("".join(f"{json.dumps(line)}\n" for line in cards))
    reader = SimpleNamespace(poll=lambda: 0), tmp_path / "lines"
    return monitor.Observer(*reader, reader)


@pytest.mark.parametrize(
    ("windows", "count", "users", "is_shared"),
    [
        (False, 31, {"7": 95, "8": 0}, False),
        (False, 31, {"7": 50, "8": 45}, True),  # an app that was open and idle woke up
        (False, 32, {"7": 95}, True),
        (False, 31, {"90007": 95, "90008": 0}, False),  # in a container
        (True, 33, {"7": 95, "8": 4}, False),  # two programs opened a window
        (True, 31, {"8": 60}, True),
    ],
)
def test_who_else_used_the_card_during_a_run(tmp_path, monkeypatch, windows, count, users, is_shared):
    monkeypatch.setattr(paths, "WINDOWS", windows)
    watching = observer(tmp_path, (1, 30, {}), (6, count, users))
    assert watching.was_shared(Gpu("nvidia", "card"), started=0, opened=5, ended=9, pid=7) == is_shared


@linux_only
def test_a_radeon_is_watched_during_the_run_too(machine):
    machine.amd(110000)
    contexts = machine.folder / "sys/class/kfd/kfd/proc"
    contexts.mkdir()
    with monitor.observe() as watching:
        (card,) = watching.hardware.gpus
        assert watching.why_busy(card) is None
        opened = time.time()
        (contexts / "7").mkdir()
        assert not watching.was_shared(card, 0, opened, float("inf"))
        (contexts / "8").mkdir()
        wait_until(lambda: watching.was_shared(card, 0, opened, float("inf")))


@linux_only
def test_a_card_that_has_always_looked_busy_is_called_out_and_can_be_timed_anyway(machine, monkeypatch):
    machine.amd(110000)
    monkeypatch.setattr(monitor, "_AVERAGING_S", 0)
    load = machine.folder / "sys/class/drm/renderD128/device/gpu_busy_percent"
    load.write_text("100\n")
    with monitor.observe() as watching:
        (card,) = watching.hardware.gpus
        assert {busy_card.reason_to_leave(watching, card) for _ in range(6)} == {"the card is busy (100% in use)"}
        streak = history.memo(busy_card.Streak, f"busy {card.name}", "")
        history.remember(f"busy {card.name}", "", replace(streak, since="2020-01-02T03:04:05.000+00:00"))
        assert "ignore_card_load" in busy_card.reason_to_leave(watching, card)
        with monitor.observe(ignore_load=True) as trusting:
            assert trusting.why_busy(card) is None
        load.write_text("2\n")
        wait_until(lambda: busy_card.reason_to_leave(watching, card) is None)
        assert busy_card.stuck_advice(card) is None


def test_a_card_that_windows_lists_twice_is_as_busy_as_its_busier_entry():
    busy, again = (f"luid_0x00000000_0x0000{number}" for number in ("c0de", "f00d"))
    engines = {f"pid_7_{busy}_phys_0_eng_0_engtype_3d": 99.0}
    states = [load_reader.from_counters("Radeon", luid, engines, {}) for luid in (busy, again)]
    assert [state["utilization"] for state in load_reader.busiest_by_name(states)] == [99]
