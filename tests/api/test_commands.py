"""Other tests run commands in a fork that has imported them all. Here each one has to import what it needs."""

from pathlib import Path

import click

from tests.support import wheels
from tests.support.running import cli
from torchkeeper.cli.commands import torchkeeper

SAMPLE = Path(__file__).parents[1] / "workflows/explain/samples/comfyui_pascal.txt"


def test_every_command_works_in_a_new_python(make_venv, wheel_folder, index, service):
    venv = make_venv("app/venv", wheels.torch(wheel_folder, "2.0.1+cu117", "8.5.0.96", bundled=True))
    (venv.site / "torch-1.12.1.dist-info").mkdir()
    untried = set(torchkeeper.list_commands(click.Context(torchkeeper)))

    def run(name, *arguments, expect=0):
        untried.discard(name)
        return cli(name, *arguments, expect=expect, new_python=True).text

    assert "is running" in run("start", "--no-tray")
    assert "running already" in run("service", expect=1)
    assert run("open", "--no-browser").startswith("http://127.0.0.1:")
    assert "paused" in run("pause")
    assert "go on" in run("resume")
    assert "has stopped" in run("stop")
    assert "does not start at login" in run("autostart")
    assert "Found 1 PyTorch install" in run("scan", venv.prefix.parent)
    assert "Watching" in run("watch", venv)
    assert "install-damaged" in run("check", venv, "--json", expect=1)
    assert "2.0.1+cu117" in run("status", "--json", expect=1)
    assert "Dismissed" in run("dismiss", venv, "install-damaged")
    assert "Done" in run("fix", venv, "install-damaged", "--yes")
    assert "Saved torch" in run("keep", venv)
    assert "Done" in run("cudnn", venv, "--from", wheels.cudnn(wheel_folder, "8.9.5.29"), "--yes")
    assert "Done" in run("restore", venv, "--yes")
    assert "Done" in run("undo", venv, "--yes")
    assert "Done" in run("defaults", venv, "OMP_NUM_THREADS=1", "--yes")
    assert "no launch flags" in run("flags", venv)
    assert "Nothing here would be faster" in run("tune", venv)
    assert "is off" in run("guard", venv)
    assert run("jobs", venv, "--json").count('"jobs": []') == 1
    assert "has no nodes" in run("node", venv)
    assert "has no app whose code" in run("update", venv, expect=2)
    assert "the newest that fits" in run("upgrade", venv, "--dry-run")
    assert "cuDNN 8.5.0" in run("history", venv)
    assert "cuDNN 8.9.5" in run("report", venv)
    assert "GTX" in run("explain", SAMPLE, expect=1)
    assert "No longer watching" in run("unwatch", venv)
    assert "This removes" in run("purge", "--yes")
    assert not untried
