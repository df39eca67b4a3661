"""A healthy torch on a busy host, where no check may raise an alarm: python -m tests.benchmarks.busy_host"""

import argparse
import os
from collections import Counter

from tests.benchmarks.scratch import real_torch, scratch
from tests.benchmarks.verdicts import alarms
from tests.support import faults
from tests.support.running import cli
from torchkeeper.store import history

CORES = 4
LOADS = {
    "2 spinning": (faults.SPINNING, 2),
    "4 spinning": (faults.SPINNING, 4),
    "6 in bursts": (faults.IN_BURSTS, 6),
    "3 copying": (faults.COPYING, 3),
}


def checks(venv, label, count, first_checks=0):
    """Returns the number of alarms. A first check has an empty history, and so only the card's rating to go by."""
    entries, stalled, flux = [], [], []
    for _ in range(count):
        entries.append(cli("check", venv, "--json").entry)
        measurement = history.latest_result(venv.environment.id).measurement
        stalled.append(measurement.stalled_share)
        if block := measurement.kernels.get("block-dit"):
            flux.append(f"{block.median_s * 1000:.2f} ({block.host_s * 1000:.2f})")
    for number in range(first_checks):
        entries.append(cli("check", venv, "--json", TORCHKEEPER_HOME=venv.prefix.parent / f"{label} {number}").entry)
    raised = [finding["title"] for entry in entries for finding in alarms(entry)]
    verdicts = Counter(entry["benchmark"]["inconclusive"] or "conclusive" for entry in entries)
    print(f"{label}: {len(raised)} alarms in {len(entries)} checks {raised}; {dict(verdicts)}; stalled {stalled}")
    print("  block-dit in ms, with the CPU's part:", *flux)
    return len(raised)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=12, help="under each load; a quarter are first checks")
    count = parser.parse_args().checks
    with scratch() as folder:
        venv = real_torch(folder)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
        raised = checks(venv, "quiet", 5)
        for label, (code, processes) in LOADS.items():
            with faults.busy_host(code, processes):
                raised += checks(venv, label, count - count // 4, count // 4)
        raised += checks(venv, "quiet again", 2)
        print(f"{raised} alarms, with {count * len(LOADS)} checks on a busy host")


if __name__ == "__main__":
    main()
