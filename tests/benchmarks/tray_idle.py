"""Measures the idle tray's memory and wake-ups, on a private Xfce desktop with 30 watched environments.

    python -m tests.benchmarks.tray_idle [--seconds 60] [--python PYTHON] [--late-panel]

`--python` runs the tray with another interpreter, such as one that has the AppIndicator bindings. It uses them
only with `--late-panel`.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.desktop.xfce import LACKING, Xfce
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import Service, cli, wait_until, write_settings
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import CheckNow

ENVIRONMENTS = 30


def wake_ups(process):
    """Context switches, over all threads."""
    statuses = (path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/status"))
    return sum(int(line.split()[1]) for status in statuses for line in status.splitlines() if "ctxt_switches" in line)


def measure(desktop, python, seconds, late_panel):
    desktop.log_in()
    desktop.start_notifications()
    if not late_panel:
        desktop.start_panel()
    tray = psutil.Process(desktop.start_tray(python).pid)
    if late_panel:
        time.sleep(5)
        desktop.start_panel()
    desktop.choose("Pause")  # idle after use, not from new
    desktop.menu_with("Paused")
    desktop.choose("Pause")
    client.send(CheckNow(client.view().watched[0].id))
    desktop.wait_for_text("app00: all is well")
    desktop.wait_until_gone("app00: all is well")
    time.sleep(2)
    woken, used = wake_ups(tray), sum(tray.cpu_times()[:2])
    time.sleep(seconds)
    memory = tray.memory_full_info()
    print(f"memory: {memory.rss / 1e6:.0f} MB resident, of which {memory.uss / 1e6:.0f} MB is not shared")
    print(f"in {seconds} s: {wake_ups(tray) - woken} wake-ups, {sum(tray.cpu_times()[:2]) - used:.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--late-panel", action="store_true")
    options = parser.parse_args()
    if LACKING:
        sys.exit(f"This needs {', '.join(LACKING)}.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"HOME": name, "TORCHKEEPER_HOME": str(folder / "torchkeeper")}
        write_settings()
        torch = wheels.torch(folder / "wheels")
        cli("watch", *(Venv(folder / f"app{n:02}/venv").install(torch) for n in range(ENVIRONMENTS)), expect=0)
        service, desktop = Service().start(), Xfce(folder / "desktop")
        try:
            wait_until(lambda: all(entry.checked_at for entry in client.view().watched), "the first checks", 300)
            measure(desktop, options.python, options.seconds, options.late_panel)
        finally:
            service.stop()
            desktop.close()


if __name__ == "__main__":
    main()
