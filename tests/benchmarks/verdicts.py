"""Counts false alarms and caught faults, on the card if torch has one: python -m tests.benchmarks.verdicts"""

import argparse
import re
import time
from statistics import median

from tests.benchmarks.scratch import real_torch, scratch
from tests.support import faults
from tests.support.running import cli
from torchkeeper.wording import duration

VARIABLES = {
    "CUDA_LAUNCH_BLOCKING": "1",
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
    "NVIDIA_TF32_OVERRIDE": "0",
    "TORCH_CUDNN_V8_API_DISABLED": "1",
    "CUDA_FORCE_PTX_JIT": "1",
}


def alarms(entry):
    return [finding for finding in entry["findings"] if finding["severity"] != "info"]


def slowdowns(entry):
    return [finding for finding in entry["findings"] if finding["rule"] == "slowdown"]


def healthy(venv, count):
    entries = [cli("check", venv, "--json").entry for _ in range(count)]
    timed = [entry["benchmark"] for entry in entries if not entry["benchmark"]["inconclusive"]]
    false_alarms = [finding["title"] for entry in entries for finding in alarms(entry)]
    speed_ups = sum(any(note.startswith("Faster") for note in entry["notes"]) for entry in entries)
    print(f"{timed[0]['device']}, torch {entries[0]['torch']['version']}")
    print(f"healthy: {len(false_alarms)} false alarms in {count} checks {false_alarms}")
    notes = sum(len(slowdowns(entry)) for entry in entries)
    print(f"  {count - len(timed)} inconclusive, {speed_ups} false speed-ups, {notes} false notes of a slowdown")
    print(f"  most GPU memory reserved: {max(item['reserved_bytes'] or 0 for item in timed) / 1e6:.0f} MB")
    for name, kernel in timed[-1]["kernels"].items():
        times = [item["kernels"][name]["median_s"] for item in timed]
        first = f"first call {duration(kernel['first_call_s'])}"
        print(
            f"  {name:18}{duration(median(times)):>8}  spread {max(times) / min(times):.2f}  {kernel['bound']}, {first}"
        )
    return timed[0]["reserved_bytes"] is not None


def planted(venv, label, fault, times=1, named="", notes_count=False):
    """A finding that is only carried over from the check before, because this one was inconclusive, does not count."""
    found = slowdowns if notes_count else alarms
    with fault as variables:
        entries = [cli("check", venv, "--json", **variables).entry for _ in range(times)]
    fresh = [[item for item in found(entry) if item["rule"] not in entry["unknown"]] for entry in entries]
    caught = [findings for findings in fresh if findings and named in findings[0]["title"]]
    first = caught[0] if caught else []
    measured = re.findall(r"([^:']+): [\d.]+ \w+ -> [\d.]+ \w+ \(([\d.]+x) slower", repr(first))
    print(f"{label}: caught {len(caught)} of {times} as {[finding['rule'] for finding in first]}")
    if first:
        warned = sum(findings[0]["severity"] != "info" for findings in caught)
        print(f"  {first[0]['title']}. {first[0]['effect']} ({warned} of {len(caught)} as an alarm)")
    print("  " + (", ".join(f"{name.strip()} {ratio}" for name, ratio in measured) or "no slower kernel reported"))
    if reasons := {entry["benchmark"]["inconclusive"] for entry in entries if entry["benchmark"]} - {None}:
        print(f"  inconclusive: {reasons}")


def on_card(venv, times):
    for name, value in VARIABLES.items():
        planted(venv, f"{name}={value}", faults.variable(name, value))
    planted(venv, "cuDNN turned off", faults.startup_package(venv, faults.NO_CUDNN))
    planted(venv, "engines_precompiled removed", faults.changed_cudnn_files(venv, without="engines_precompiled"))
    if older := faults.other_cudnn(venv):
        planted(venv, "older cuDNN on LD_LIBRARY_PATH", faults.shadowing_cudnn(older))
        planted(venv, "cuDNN files replaced by older", faults.changed_cudnn_files(venv, replacements=older))
    planted(
        venv,
        "attention 20% slower",
        faults.startup_package(venv, faults.ONE_FIFTH_MORE_ATTENTION),
        times,
        notes_count=True,
    )
    print(f"healthy again: {len(alarms(cli('check', venv, '--json').entry))} alarms")
    with faults.busy_card(venv):
        time.sleep(1)
        entry = cli("check", venv, "--json").entry
    print(f"busy card: {len(alarms(entry))} alarms; inconclusive: {entry['benchmark']['inconclusive']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy", type=int, default=30)
    parser.add_argument("--tries", type=int, default=10)
    parser.add_argument("--isa", default="SSE41", help="the instruction set that the CPU's fault caps oneDNN at")
    options = parser.parse_args()
    with scratch() as folder:
        venv = real_torch(folder)
        if healthy(venv, options.healthy):
            on_card(venv, options.tries)
        else:
            fault = faults.startup_package(venv, faults.OLD_INSTRUCTIONS.format(options.isa))
            planted(venv, f"oneDNN capped at {options.isa}", fault, options.tries, named="speed-tweaks")
            print(f"healthy again: {len(alarms(cli('check', venv, '--json').entry))} alarms")
            fault = faults.startup_package(venv, faults.TWICE_THE_CONVOLUTION, "double-work")
            planted(venv, "each 2D convolution run twice", fault, options.tries, named="double-work")


if __name__ == "__main__":
    main()
