"""The released version, and one use of it that leaves every kind of stored data and prints every kind of JSON."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

from tests.support import wheels
from tests.support.running import cli

COMMIT = "96f530d"
ROOT = Path(__file__).parents[2]
RECORDED = Path(__file__).with_name(COMMIT)


def is_in_this_clone():
    return subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT, capture_output=True).returncode == 0


def export(folder):
    archive = subprocess.check_output(["git", "archive", "--format=zip", COMMIT], cwd=ROOT)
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


def keys_in(value, path):
    """Each value's place and type, such as "check.environments[].torch.version str"."""
    if isinstance(value, dict):
        return {line for key, item in value.items() for line in keys_in(item, f"{path}.{key}")} | {path}
    if isinstance(value, list):
        return {line for item in value for line in keys_in(item, f"{path}[]")} | {path}
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return {path} if value is None else {path, f"{path} {kind}"}
