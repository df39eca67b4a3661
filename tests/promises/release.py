"""The released versions, and one use of them that leaves every kind of stored data and prints every kind of JSON."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli
from tests.support.small_app import SmallApp

FIRST = "96f530d"
LATEST = "053d7c3"
COMMITS = (FIRST, LATEST)
ROOT = Path(__file__).parents[2]


def recorded(commit):
    """The folder of what was recorded from a release."""
    return Path(__file__).with_name(commit)


def is_in_this_clone(commit=FIRST):
    return subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True).returncode == 0


def export(folder, commit=FIRST):
    archive = subprocess.check_output(["git", "archive", "--format=zip", commit], cwd=ROOT)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    (folder / "installers/install.sh").chmod(0o755)
    return folder


def use(venv, folder, **variables):
    """`venv` has the old cuDNN, beside a simulated RTX 4090. Returns what each command printed as JSON."""

    def run(*arguments):
        return cli(*arguments, **variables, CUDA_MODULE_LOADING="LAZY").out

    run("watch", venv)
    printed = {"check": run("check", venv, "--json"), "scan": run("scan", venv.prefix.parent, "--json")}
    run("keep", venv)
    run("fix", venv, "cudnn-outdated", "--yes", "--from", wheels.cudnn(folder / "new", "8.7.0.84"))
    run("defaults", venv, "CUDA_LAUNCH_BLOCKING=1", "--yes")
    run("dismiss", venv, "debug-variable")
    printed |= {"status": run("status", "--json"), "history": run("history", venv, "--json")}
    printed["explain"] = run("explain", ROOT / "tests/workflows/explain/samples/comfyui_pascal.txt", "--json")
    return {command: json.loads(text) for command, text in printed.items()}


def printed_keys(machine, folder, **variables):
    """The keys of all kinds of JSON, from `use` and from an app that has a broken node."""
    machine.nvidia()
    venv = Venv(folder / "webui/venv").install(*wheels.old_cuda_torch(folder / "wheels"))
    printed = use(venv, folder, **variables)
    app = SmallApp(folder / "ComfyUI", folder / "wheels")
    app.node("Broken", "import absent")
    printed["check-app"] = cli("check", app, "--json", **variables).json
    keys = set()
    for command, document in printed.items():
        keys |= keys_in(document, command)
    return keys


def keys_in(value, path):
    """Each value's place and type, such as "check.environments[].torch.version str"."""
    if isinstance(value, dict):
        return {line for key, item in value.items() for line in keys_in(item, f"{path}.{key}")} | {path}
    if isinstance(value, list):
        return {line for item in value for line in keys_in(item, f"{path}[]")} | {path}
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return {path} if value is None else {path, f"{path} {kind}"}
