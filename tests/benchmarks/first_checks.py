"""Verdicts on a card with an empty history each time: python -m tests.benchmarks.first_checks"""

import argparse
from collections import Counter

from tests.benchmarks.scratch import real_torch, scratch
from tests.benchmarks.verdicts import alarms
from tests.support import faults
from tests.support.running import cli
from torchkeeper.system import paths

# Each fault, and the part that its warning must name.
FAULTS = {
    "cuDNN off": (faults.NO_CUDNN, "convolution"),
    "no fused attention": (faults.NO_FUSED_ATTENTION, "attention"),
    "each matmul run three times": (faults.THRICE_THE_MATMUL, "matrix maths"),
}


def first_check(venv):
    for file in paths.home().glob("history.sqlite*"):
        file.unlink()
    return cli("check", venv, "--json").entry


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy", type=int, default=30)
    count = parser.parse_args().healthy
    with scratch() as folder:
        venv = real_torch(folder)
        entries = [first_check(venv) for _ in range(count)]
        ratings = [entry["benchmark"]["rating"] for entry in entries]
        shares = [rating["share_of_peak"] for rating in ratings if rating["share_of_peak"]]
        print(f"healthy: {sum(bool(alarms(entry)) for entry in entries)} of {count} first checks raised an alarm")
        print(f"  {dict(Counter(rating['verdict'] for rating in ratings))}; {ratings[0]['reason']}")
        print(f"  share of peak {min(shares, default=0)} to {max(shares, default=0)}")
        print(f"  notes: {dict(Counter(item['rule'] for entry in entries for item in entry['findings']))}")
        for label, (code, part) in FAULTS.items():
            with faults.startup_package(venv, code):
                entry = first_check(venv)
            named = [item for item in alarms(entry) if item["rule"] == "slow-from-start" and part in item["title"]]
            print(f"{label}: {'caught' if named else 'MISSED'}, {entry['benchmark']['rating']}")
            for item in entry["findings"]:
                print(f"  {item['severity']}: {item['title']}. {item['effect']}", *item["evidence"], sep="\n    ")


if __name__ == "__main__":
    main()
