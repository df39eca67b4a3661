"""A scan of a home folder with 200,000 files, beside find: python -m tests.benchmarks.scan"""

import json
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.scratch import scratch, seconds
from tests.support.layouts import lay_out
from tests.support.running import cli, command
from torchkeeper.observe.environments import scan

# Folder, its subfolders, and the files in each: roughly a hobbyist's home.
CONTENT = [
    *((f"{app}/venv/lib/python3.11/site-packages", 3000, 10) for app in ("ComfyUI", "forge", "AI/kohya_ss")),
    ("ComfyUI/output", 20, 1000),
    ("ComfyUI/custom_nodes", 1000, 10),
    ("AI/my training images", 50, 400),
    ("Pictures", 200, 100),
    ("Documents", 1000, 10),
    ("code/site/node_modules", 1000, 10),
    (".cache", 2000, 10),
]


def fill(home):
    for place, folders, files in CONTENT:
        for number in range(folders):
            folder = home / place / f"group{number % 30}" / f"folder{number}"
            folder.mkdir(parents=True)
            for name in range(files):
                (folder / f"file{name}.dat").touch()
        if place.endswith("site-packages"):
            lay_out((home / place).parents[2], windows=False)


def in_process():
    started = time.perf_counter()
    scan.scan()
    return time.perf_counter() - started


def main():
    with scratch():
        home = Path.home()
        fill(home)
        found = json.loads(cli("scan", "--json").out)["environments"]
        ways = {
            "find": lambda: seconds(["find", home, "-name", "pyvenv.cfg"]),
            "the scan, as the service runs it": in_process,
            "torchkeeper scan, whole process": lambda: seconds(command("scan")),
        }
        times = [{name: way() for name, way in ways.items()} for _ in range(7)]
    count = sum(folders * files for _, folders, files in CONTENT)
    print(f"{count} files; found {[item['name'] for item in found if item['prefix'].startswith(str(home))]}")
    for name in ways:
        middle = median(row[name] for row in times)
        print(f"{name:36}{middle:6.3f} s  {middle / median(row['find'] for row in times):.2f}x")


if __name__ == "__main__":
    main()
