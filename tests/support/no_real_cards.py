"""Hides this machine's own cards from the product, so that the tests give the same answers on any machine.

As a script it is torchkeeper with them hidden.
"""

import os
import runpy
from pathlib import Path

from torchkeeper.observe.hardware import monitor, other_cards

SWITCH = "TESTS_HIDE_REAL_CARDS"  # the machine has cards, so every process must hide them
READER = "TESTS_NVML_READER"  # the product's own, for simulated_nvml_only.py
PRODUCTS_READER = str(monitor.NVML_READER)


def hide(set_attribute=setattr):
    """Does what the two variables ask for."""
    if os.environ.get(READER):
        set_attribute(monitor, "NVML_READER", Path(__file__).with_name("simulated_nvml_only.py"))
    if os.environ.get(SWITCH):
        set_attribute(other_cards, "SYSFS", Path(os.devnull))
        set_attribute(other_cards, "present_adapters", set)


if __name__ == "__main__":
    hide()
    runpy.run_module("torchkeeper", run_name="__main__")
