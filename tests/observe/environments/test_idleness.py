"""Telling an idle app from a working one, with its CPU time and the clock under the test's control."""

from types import SimpleNamespace

import pytest

from torchkeeper.observe.environments import idleness
from torchkeeper.system.processes import Process


@pytest.fixture
def after(monkeypatch):
    """after(seconds, cpu) lets time pass in which the app uses that much, and says whether it counts as working."""
    state = SimpleNamespace(now=100.0, used=50.0)
    monkeypatch.setattr(idleness, "time", SimpleNamespace(monotonic=lambda: state.now))
    monkeypatch.setattr(idleness.activity, "app_processes", lambda _: [Process(1, "python", ())])
    monkeypatch.setattr(idleness.processes, "with_children", set)
    monkeypatch.setattr(idleness.processes, "cpu_seconds", lambda _: {1: state.used})
    watch = idleness.AppWatch(None)

    def passing(seconds, cpu):
        state.now, state.used = state.now + seconds, state.used + cpu
        return watch.look()

    assert passing(0, 0), "an app that has only just been seen is not known to be idle"
    return passing


def test_a_short_job_between_two_looks_is_not_missed(after):
    assert [after(15, 0.1), after(15, 3), after(15, 0), after(120, 6)] == [False, True, False, True]


@pytest.mark.parametrize(("housekeeping", "wakes_within_s"), [(0, 0.2), (0.2, 0.4)])
def test_housekeeping_does_not_end_a_run_and_a_job_does_at_once(after, housekeeping, wakes_within_s):
    assert not after(15, 5 * housekeeping)
    assert not any(after(0.1, housekeeping * (tenth % 30 == 20)) for tenth in range(100))
    assert any(after(0.1, 0.1) for _ in range(round(wakes_within_s * 10)))
