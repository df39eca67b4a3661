"""Runs the product's NVML reader if a card is simulated. Otherwise it says what that says where there is no driver.

It imports next to nothing, as every check starts it.
"""

import os

machine = os.environ.get("SIMULATED_MACHINE")
if machine and os.path.exists(os.path.join(os.path.dirname(machine), "libnvidia-ml.so.1")):
    with open(os.environ["TESTS_NVML_READER"], "rb") as source:
        exec(compile(source.read(), source.name, "exec"))
else:
    print('{"error": null, "cards": [], "at": 0}')
