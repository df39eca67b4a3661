import errno
import json
import os
import subprocess

import pytest

from tests.support import wheels
from tests.support.environments import PIP_RUNNER, pip_arguments
from tests.support.running import cli, write_settings
from torchkeeper import api
from torchkeeper.api import Job
from torchkeeper.model import Launch
from torchkeeper.progress import Progress
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.store.settings import Settings


def points(venv):
    return [saved.point.torch for saved in saved_points.saved_points(venv.environment)]


def lose_a_file_of_the_newest_point(venv):
    next(saved_points.saved_points(venv.environment)[0].stack.root.rglob("module.py")).unlink()


def test_restore_brings_back_identical_files_after_pip_replaced_the_stack(cpu_venv, wheel_folder):
    cpu_venv.install(wheels.torchvision(wheel_folder, "0.28.0", "2.13.0"), wheels.wheel(wheel_folder, "pillow", "9.0"))
    cpu_venv.install(*(wheels.wheel(wheel_folder, f"nvidia-{name}", "13.0") for name in ("cufft", "curand")))
    (cpu_venv.site / "torch/lib/patched-by-hand.txt").write_text("no reinstall brings this back")
    before = cpu_venv.snapshot()
    cli("keep", cpu_venv, expect=0)
    cpu_venv.reinstall(wheels.torch(wheel_folder, "2.14.1+cpu"), wheels.wheel(wheel_folder, "xformers", "0.0.35"))
    cpu_venv.pip("uninstall", "-y", "torchvision")
    upgraded = cpu_venv.snapshot()

    shown = cli("restore", cpu_venv, "--yes", expect=0).out
    assert "Replace torch 2.14.1+cpu with 2.13.0+cpu" in shown
    assert "Remove xformers 0.0.35" in shown
    assert "Bring back torchvision 0.28.0" in shown
    assert "Put back the saved files of nvidia-cufft and nvidia-curand, in the same version" in shown
    assert cpu_venv.snapshot() == before
    assert "no earlier restore point" in cli("restore", cpu_venv, "--yes", expect=1).err
    cli("undo", cpu_venv, "--yes", expect=0)
    assert cpu_venv.snapshot() == upgraded


def test_going_back_is_the_first_fix_for_a_torch_that_was_removed_broken_or_slowed(cpu_venv, wheel_folder, tmp_path):
    cli("watch", cpu_venv, expect=0)
    cli("check", cpu_venv, expect=0)
    before = cpu_venv.snapshot()
    broken = wheels.torch(tmp_path / "a", "2.14.1+cpu", on_import="raise ImportError('no')")
    slow = wheels.torch(tmp_path / "b", "2.14.1+cpu", slow={"conv": 2})
    harms = {
        "torch-missing": lambda: cpu_venv.pip("uninstall", "-y", "torch"),
        "torch-broken": lambda: cpu_venv.reinstall(broken),
        "slowdown": lambda: cpu_venv.replace(slow),
        "install-damaged": (cpu_venv.site / "torch/nested/module.py").unlink,
    }
    for rule, harm in harms.items():
        harm()
        found = cli("check", cpu_venv, "--json", expect=1)
        assert found.rules == [rule]
        assert found.finding(rule)["fixes"][0]["summary"] == "Go back to the last good torch"
        cli("fix", cpu_venv, "--yes", expect=0)
        assert cpu_venv.snapshot() == before
    assert points(cpu_venv) == ["2.13.0+cpu"]


def test_a_restore_point_that_has_lost_a_file_is_refused(cpu_venv, wheel_folder):
    cli("keep", cpu_venv, expect=0)
    lose_a_file_of_the_newest_point(cpu_venv)
    cpu_venv.replace(wheels.torch(wheel_folder, "2.14.1+cpu"))
    before = cpu_venv.snapshot()
    refused = cli("restore", cpu_venv, "--yes", expect=1).err
    assert "damaged" in refused
    assert "module.py" in refused
    assert cpu_venv.snapshot() == before


def test_disk_use_is_shown_capped_and_can_be_turned_off(cpu_venv, wheel_folder):
    cli("check", cpu_venv, expect=0)
    assert points(cpu_venv) == [], "an environment that is not watched gets none by itself"
    cli("watch", cpu_venv, expect=0)
    for version, settings, expected in (
        ("2.10.0+cpu", {"restore_points": False}, []),
        ("2.11.0+cpu", {}, ["2.11.0+cpu"]),
        ("2.12.1+cpu", {}, ["2.12.1+cpu", "2.11.0+cpu"]),
        ("2.14.1+cpu", {"restore_limit_gb": 1e-6}, ["2.14.1+cpu"]),
    ):
        write_settings(**settings)
        cpu_venv.replace(wheels.torch(wheel_folder, version))
        cli("check", cpu_venv, expect=0)
        assert points(cpu_venv) == expected
        if len(expected) == 2:
            newest, older = json.loads(cli("history", cpu_venv, "--json").out)["restore_points"]
            assert (newest["size_bytes"], older["size_bytes"] > 4000) == (0, True)


def test_without_hard_links_the_exact_versions_are_installed_again(cpu_venv, wheel_folder, monkeypatch):
    def no_links(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    job = Job(cpu_venv.environment, Launch(), Settings(), Progress())
    with monkeypatch.context() as on_exfat:
        on_exfat.setattr(os, "link", no_links)
        assert not api.keep(job).linked
    assert "no hard links" in cli("history", cpu_venv).out
    cpu_venv.replace(wheels.torch(wheel_folder, "2.14.1+cpu"))
    with api.plan_restore(job, api.PlanOptions(wheel_folder)) as plan:
        api.apply(plan)
    assert cpu_venv.run("import torch; print(torch.__version__)") == "2.13.0+cpu"


@pytest.mark.parametrize("name", ["restore", "keep"])
def test_with_nothing_to_work_on_the_reason_is_given(make_venv, name):
    options = ["--yes"] if name == "restore" else []
    refused = cli(name, make_venv(), *options)
    assert (refused.status, len(refused.err.splitlines())) == ({"restore": 1, "keep": 2}[name], 1)


def test_purge_leaves_the_environment_working_and_nothing_of_ours(cpu_venv, home):
    before = cpu_venv.snapshot()
    cli("keep", cpu_venv, expect=0)
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    (home / "torchkeeper/logs").mkdir()
    (home / "torchkeeper/logs/mine.txt").touch()
    cli("purge", "--yes", expect=0)
    assert cpu_venv.snapshot() == before
    assert not (cpu_venv.prefix / ".torchkeeper").exists()
    assert [path.name for path in (home / "torchkeeper").rglob("*")] == ["logs", "mine.txt"]


def test_the_torch_that_was_left_behind_and_a_damaged_point_are_passed_over(cpu_venv, wheel_folder):
    def move_to(version):
        cpu_venv.replace(wheels.torch(wheel_folder, version))
        cli("keep", cpu_venv, expect=0)

    cli("keep", cpu_venv, expect=0)
    move_to("2.14.1+cpu")
    cli("restore", cpu_venv, "--yes", expect=0)
    move_to("2.12.1+cpu")
    lose_a_file_of_the_newest_point(cpu_venv)
    cpu_venv.replace(wheels.torch(wheel_folder, "2.11.0+cpu", on_import="1 / 0"))
    assert "torch does not work" in cli("keep", cpu_venv, expect=1).err
    assert "not used, as it is damaged" in cli("history", cpu_venv).out
    shown = cli("restore", cpu_venv, "--yes", expect=0).out
    assert "last good torch (2.13.0+cpu)" in shown
    assert "The newer point of torch 2.12.1+cpu is passed over, as it is damaged" in shown


def test_going_back_keeps_what_other_packages_need_and_says_what_it_cannot(cpu_venv, wheel_folder):
    numpy_1, numpy_2 = (wheels.wheel(wheel_folder, "numpy", version) for version in ("1.26.4", "2.2.6"))
    cpu_venv.install(numpy_1)
    cli("keep", cpu_venv, expect=0)
    opencv = wheels.wheel(wheel_folder, "opencv", "4.12", requires=["numpy>=2", "nvidia-cublas-cu12"])
    libraries = (wheels.wheel(wheel_folder, name, "1.0") for name in ("nvidia-cublas-cu12", "nvidia-cufft-cu12"))
    newer = wheels.torch(wheel_folder, "2.14.1+cpu", requires=["nvidia-cublas-cu12", "nvidia-cufft-cu12"])
    cpu_venv.reinstall(numpy_2, opencv, newer, *libraries)
    shown = cli("restore", cpu_venv, "--dry-run", expect=0).out
    assert "opencv asks for numpy>=2, and may stop working" in shown
    assert ("Remove nvidia-cufft-cu12" in shown, "cublas" in shown) == (True, False)
    (cpu_venv.site / "numpy-2.2.6.dist-info/INSTALLER").write_text("conda")
    assert "conda install" in cli("restore", cpu_venv, "--yes", expect=1).err


def test_a_change_whose_files_were_replaced_does_not_block_an_earlier_undo(cpu_venv, wheel_folder):
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    (cpu_venv.site / "torch/nested/module.py").unlink()
    cli("fix", cpu_venv, "install-damaged", "--from", wheel_folder, "--yes", expect=0)
    cpu_venv.replace(wheels.torch(wheel_folder, "2.14.1+cpu"))
    assert "changed since" in cli("undo", cpu_venv, "--yes", expect=1).err
    cli("undo", cpu_venv, "--earlier", "--yes", expect=0)
    assert "no defaults" in cli("defaults", cpu_venv).out


# Ends pip as it is about to write the new torch/version.py, when the old torch has been moved aside.
KILLED_PIP = """
import os, runpy, sys
def end(event, arguments):
    if event == "open" and str(arguments[0]).endswith("version.py") and arguments[1] == "w":
        os._exit(9)
sys.addaudithook(end)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_what_a_killed_pip_left_is_put_right(cpu_venv, wheel_folder):
    cli("keep", cpu_venv, expect=0)
    arguments = pip_arguments(["install", wheels.torch(wheel_folder, "2.14.1+cpu")])
    assert subprocess.run([cpu_venv.python, "-c", KILLED_PIP, PIP_RUNNER, *arguments]).returncode == 9
    assert (cpu_venv.site / "~orch").is_dir()
    assert cli("check", cpu_venv, "--json", expect=1).rules == ["install-damaged"]
    cli("fix", cpu_venv, "install-damaged", "--yes", expect=0)
    assert (cpu_venv.torch_version(), cli("check", cpu_venv, "--json").rules) == ("2.13.0+cpu", [])
