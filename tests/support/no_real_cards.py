"""Hides this machine's own cards from the product, so that the tests give the same answers on any machine.

As a script it is torchkeeper with them hidden, or with no arguments the NVML reader.
"""

import json
import os
import runpy
import sys
from pathlib import Path

from torchkeeper.observe.hardware import monitor, other_cards

SWITCH = "TESTS_HIDE_REAL_CARDS"


def hide(set_attribute=setattr):
    set_attribute(monitor, "NVML_READER", Path(__file__))
    set_attribute(other_cards, "SYSFS", Path(os.devnull))
    set_attribute(other_cards, "present_adapters", set)


if __name__ == "__main__":
    machine = os.environ.get("SIMULATED_MACHINE")
    if sys.argv[1:]:
        hide()
        runpy.run_module("torchkeeper", run_name="__main__")
    elif machine and Path(machine).with_name("libnvidia-ml.so.1").exists():
        runpy.run_path(str(monitor.NVML_READER), run_name="__main__")
    else:
        print(json.dumps({"cards": [], "at": 0}))
