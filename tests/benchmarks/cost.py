"""What a repeat check costs beside other tools, in turns within one run: python -m tests.benchmarks.cost"""

import argparse
import importlib.metadata
import subprocess
from statistics import median

from tests.benchmarks.scratch import real_torch, scratch, seconds
from tests.support.running import command

PEERS = {"env-doctor": ["check"], "cuda-doctor": []}


def installed_peers(python):
    """Each runs in the environment that it judges, as its makers intend."""
    for name, arguments in PEERS.items():
        for entry in importlib.metadata.entry_points(group="console_scripts", name=name):
            yield name, [python, "-c", f"import {entry.module} as m; m.{entry.attr}()", *arguments]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with scratch() as folder:
        peers = [name for name, _ in installed_peers("python")]
        venv = real_torch(folder, "pip", *peers)
        commands = {
            "collect_env": [venv.python, "-m", "torch.utils.collect_env"],
            "torchkeeper check": command("check", venv),
            "torchkeeper check --quick": command("check", venv, "--quick"),
            **dict(installed_peers(venv.python)),
        }
        for name, words in list(commands.items()):  # also fills the caches
            if b"Traceback" in (said := subprocess.run(words, capture_output=True).stderr):
                print(f"{name} crashed, and is left out: {said.decode().splitlines()[-1]}")
                del commands[name]
        times = [{name: seconds(words) for name, words in commands.items()} for _ in range(rounds)]
    for name in commands:
        middle = median(row[name] for row in times)
        print(f"{name:28}{middle:6.2f} s  {middle / median(row['collect_env'] for row in times):.2f}x")


if __name__ == "__main__":
    main()
