"""The right build and other package fixes, against an index on the loopback address."""

import shutil
import signal
import subprocess
import sys
import threading
from functools import partial

import psutil
import pytest

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli, command, wait_until


def versions(venv):
    listed = venv.run("import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))")
    return dict(item.split("==") for item in listed.split())


def publish_cuda_build(index, version="2.13.0+cu130", cudnn="9.20.0.48", **knobs):
    variant = version.partition("+")[2]
    wheels.torch(index.folder / variant, version, cudnn, requires=["sympy>=1.13", "filelock", "fsspec"], **knobs)
    wheels.cudnn(index.folder, cudnn, int(variant[2:4]))
    for name, release in (("sympy", "1.13"), ("sympy", "1.14"), ("filelock", "9.0"), ("fsspec", "1"), ("pillow", "99")):
        wheels.wheel(index.folder, name, release)


def test_a_cpu_build_gives_way_to_the_cuda_build_and_other_pins_stay(machine, index, make_venv, wheel_folder, tmp_path):
    machine.nvidia()
    subprocess.run([sys.executable, "-m", "uv", "venv", "-q", "--python", sys.executable, tmp_path / "é v"], check=True)
    venv = Venv(tmp_path / "é v", create=False)
    own = [wheels.wheel(wheel_folder, *pin) for pin in (("sympy", "1.12"), ("filelock", "3.0"), ("pillow", "9.5"))]
    own.append(wheels.wheel(wheel_folder, "the-app", "1.0", requires=["sympy<1.14"]))
    venv.uv(
        "install",
        "--no-deps",
        wheels.torch(wheel_folder),
        wheels.torchvision(wheel_folder, "0.28.0+cpu", "2.13.0"),
        *own,
    )
    publish_cuda_build(index)
    wheels.torchvision(index.folder / "cu130", "0.28.0+cu130", "2.13.0")
    before = venv.snapshot()

    assert cli("check", venv, "--json", expect=1).rules == ["cpu-build"]
    assert "None of these has a safe fix" in cli("fix", venv, "--yes", expect=1).out
    shown = cli("fix", venv, "cpu-build", "--dry-run", expect=0).out
    assert "Replace torch 2.13.0+cpu with 2.13.0+cu130" in shown
    assert "Add nvidia-cudnn-cu13 9.20.0.48" in shown
    assert venv.snapshot() == before

    assert "It now runs on NVIDIA GeForce RTX 4090" in cli("fix", venv, "cpu-build", "--yes", expect=0).out
    changed = {
        "torch": "2.13.0+cu130",
        "torchvision": "0.28.0+cu130",
        "nvidia-cudnn-cu13": "9.20.0.48",
        "sympy": "1.13",
        "fsspec": "1",
    }
    assert versions(venv) == {**changed, "filelock": "3.0", "pillow": "9.5", "the-app": "1.0"}
    assert subprocess.run([venv.prefix / "bin/torchrun"], env={"PYTHONDONTWRITEBYTECODE": "1"}).returncode == 0
    venv.uv("check")
    cli("undo", venv, "--yes", expect=0)
    assert venv.snapshot() == before


@pytest.mark.parametrize(
    ("card", "installed", "rule", "right"),
    [
        ({"capability": [6, 1]}, ("2.13.0+cu130", "9.20.0.48"), "arch-unsupported", ("2.13.0+cu126", "9.10.2.21")),
        (
            {"driver": "570.86", "driver_cuda": 12080, "unusable": 1},
            ("2.11.0+cu130", "9.19.0.56"),
            "driver-too-old",
            ("2.11.0+cu128", "9.19.0.56"),
        ),
        ({}, ("2.13.0+rocm7.2", None), "wrong-vendor-build", ("2.13.0+cu130", "9.20.0.48")),
    ],
)
def test_the_build_that_fits_is_the_smallest_step(
    machine, index, make_venv, wheel_folder, card, installed, rule, right
):
    machine.nvidia(**card)
    venv = make_venv("a/venv", wheels.torch(wheel_folder, *installed))
    if installed[1]:
        venv.install(wheels.cudnn(wheel_folder, installed[1], 13))
    publish_cuda_build(index, *right, archs="sm_60 sm_86")
    assert cli("check", venv, "--json", expect=1).rules == [rule]
    cli("fix", venv, rule, "--yes", expect=0)
    assert versions(venv)["torch"] == right[0]
    assert [name for name in versions(venv) if "cudnn" in name] == [f"nvidia-cudnn-cu{right[0][-3:-1]}"]


def test_a_card_covered_only_by_ptx_is_not_touched_and_gets_a_newer_build(machine, index, make_venv, wheel_folder):
    machine.nvidia(name="NVIDIA GeForce RTX 5090", capability=[12, 0])
    old = wheels.torch(wheel_folder, "2.6.0+cu124", "9.1.0.70", bundled=True, archs="sm_86 compute_90", crash="launch")
    venv = make_venv("a/venv", old)
    (venv.site / "torch/lib/libtorch_python.so").write_bytes(b"\x7fELF\0sm_86 compute_90\0")
    nearest_for_this_python = {14: ("2.9.1+cu128", "9.10.2.21"), 15: ("2.13.0+cu130", "9.20.0.48")}
    build, cudnn = nearest_for_this_python.get(sys.version_info.minor, ("2.7.1+cu128", "9.7.1.26"))
    publish_cuda_build(index, build, cudnn)
    found = cli("check", venv, "--json", expect=1)
    assert found.rules == ["ptx-jit"]
    assert found.entry["benchmark"]["kernels"] == {}
    cli("fix", venv, "ptx-jit", "--yes", expect=0)
    assert versions(venv)["torch"] == build


@pytest.mark.parametrize(
    ("knobs", "reason"),
    [
        ({"on_import": "raise ImportError('bad build')"}, "it broke loading torch. ImportError: bad build"),
        ({"slow": {"conv": 2}}, "it made things slower"),
        ({"nan": "attention"}, "attention gave wrong results"),
    ],
)
def test_a_fix_that_makes_things_worse_is_rolled_back_with_the_reason(cpu_venv, tmp_path, knobs, reason):
    (cpu_venv.site / "torch/nested/module.py").unlink()
    before = cpu_venv.snapshot()
    refused = cli(
        "fix", cpu_venv, "install-damaged", "--from", wheels.torch(tmp_path / "new", **knobs), "--yes", expect=1
    )
    assert f"rolled back, because {reason}" in refused.err
    assert cpu_venv.snapshot() == before
    assert "Rolled back" in cli("history", cpu_venv).out


def test_a_companion_that_does_not_fit_is_replaced(index, cpu_venv, wheel_folder):
    cpu_venv.install(wheels.torchvision(wheel_folder, "0.20.1", "2.5.1", works=False))
    wheels.torchvision(index.folder / "cpu", "0.28.0+cpu", "2.13.0")
    wheels.torchvision(index.folder, "0.29.0", "2.14.0")
    cli("fix", cpu_venv, "companion-mismatch", "--yes", expect=0)
    assert versions(cpu_venv) == {"torch": "2.13.0+cpu", "torchvision": "0.28.0+cpu"}


def test_numpy_goes_back_to_1(index, make_venv, wheel_folder):
    needs_numpy_1 = "import numpy; numpy.OLD or globals().update(_no_numpy=True)"
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.1.2+cpu", on_import=needs_numpy_1))
    venv.install(wheels.wheel(wheel_folder, "numpy", "2.2.6", {"numpy/__init__.py": "OLD = False"}))
    wheels.wheel(index.folder, "numpy", "1.26.4", {"numpy/__init__.py": "OLD = True"})
    cli("fix", venv, "numpy-abi", "--yes", expect=0)
    assert versions(venv)["numpy"] == "1.26.4"


@pytest.mark.skipif(wheels.WINDOWS, reason="NVIDIA's wheels are Linux's way")
def test_overlapping_nvidia_wheels_are_untangled(old_cudnn_venv, wheel_folder):
    before = old_cudnn_venv.snapshot()
    old_cudnn_venv.install(
        wheels.wheel(wheel_folder, "nvidia-cudnn-cu12", "8.9.2.26", {"nvidia/cudnn/lib/libcudnn.so.8": "x"})
    )
    assert cli("check", old_cudnn_venv, "--json", expect=1).rules == ["nvidia-wheels-overlap"]
    cli("fix", old_cudnn_venv, "nvidia-wheels-overlap", "--from", wheel_folder, "--yes", expect=0)
    assert old_cudnn_venv.snapshot().keys() == before.keys()
    assert old_cudnn_venv.cudnn_version() == "8.5.0"


def test_a_leftover_metadata_folder_is_cleared_away(cpu_venv):
    before = cpu_venv.snapshot()
    shutil.copytree(next(cpu_venv.site.glob("torch-*")), cpu_venv.site / "torch-2.12.1.dist-info")
    cli("fix", cpu_venv, "--yes", expect=0)
    assert cpu_venv.snapshot() == before


def test_a_missing_wheel_stops_the_fix_before_anything_is_touched(machine, index, cpu_venv):
    machine.nvidia()
    wheels.torch(index.folder / "cu130", "2.13.0+cu130", "9.20.0.48")
    before = cpu_venv.snapshot()
    assert "no nvidia-cudnn-cu13==9.20.0.48" in cli("fix", cpu_venv, "cpu-build", "--yes", expect=1).err
    assert cpu_venv.snapshot() == before


@pytest.mark.skipif(wheels.WINDOWS, reason="needs signals")
@pytest.mark.parametrize("victim", ["pip", "ctrl-c"])
def test_a_download_that_is_killed_or_cancelled_changes_nothing(index, old_cudnn_venv, victim):
    wheels.cudnn(index.folder, "8.7.0.84")
    downloading, over = threading.Event(), threading.Event()
    before = old_cudnn_venv.snapshot()
    index.on_download = lambda name: (downloading.set(), over.wait(60))
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    swap = command("cudnn", old_cudnn_venv, "8.7", "--yes")
    with subprocess.Popen(swap, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as fix:
        assert downloading.wait(60)
        (pip,) = (child for child in psutil.Process(fix.pid).children() if "pip" in child.cmdline())
        if victim == "pip":
            pip.kill()
        else:
            fix.send_signal(signal.SIGINT)
        said = fix.communicate()[1]
    over.set()
    assert ("Nothing was changed" if victim == "pip" else "Stopped") in said
    wait_until(lambda: not pip.is_running(), "pip to end")
    assert old_cudnn_venv.snapshot() == before
    assert not (old_cudnn_venv.prefix / ".torchkeeper").exists()


def test_files_that_conda_owns_get_a_command_instead(cpu_venv, wheel_folder):
    (next(cpu_venv.site.glob("torch-*")) / "INSTALLER").write_text("conda")
    cpu_venv.install(wheels.torchvision(wheel_folder, "0.20.1", "2.5.1", works=False))
    assert "conda install --prefix" in cli("fix", cpu_venv, "companion-mismatch", "--yes", expect=1).err
