"""Other real torch releases and Pythons. Opt-in: together they download about 19 GB."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import faults, next_release
from tests.support.environments import Venv, link_or_copy, snapshot
from tests.support.running import cli

pytestmark = [
    pytest.mark.large,
    pytest.mark.timeout(3000),
    pytest.mark.skipif(sys.platform != "linux", reason="Linux wheels"),
]
REAL_HOME = Path.home()


@pytest.fixture
def install(tmp_path):
    def make(python, *requirements):
        found = [*REAL_HOME.glob(f".pyenv/versions/{python}.*/bin/python"), shutil.which(f"python{python}")]
        subprocess.run(
            [found[0] or pytest.skip(f"needs Python {python}"), "-m", "venv", "--without-pip", tmp_path / "venv"],
            check=True,
        )
        venv = Venv(tmp_path / "venv", create=False)
        uv = [sys.executable, "-m", "uv", "pip", "install", "-q", "--cache-dir", REAL_HOME / ".cache/uv"]
        subprocess.run([*uv, "--python", venv.python, *requirements], check=True)
        return venv

    return make


def test_torch_1_13_on_a_4090_from_end_to_end(install, machine, tmp_path):
    venv = install("3.11", "torch==1.13.1", "numpy<2")
    shutil.copytree(venv, tmp_path / "twin", symlinks=True, copy_function=link_or_copy)
    twin, before = Venv(tmp_path / "twin", create=False), snapshot(venv.site)
    machine.nvidia(driver="520.61.05", driver_cuda=11080)
    ask = "import torch; print(torch.backends.cudnn.version())"

    # Only NVML is simulated, so torch truly cannot reach the card.
    assert sorted(cli("check", venv, "--json", expect=1).rules) == ["cudnn-outdated", "gpu-unavailable"]
    print(cli("fix", venv, "--yes", expect=0).out)
    assert (venv.run(ask), twin.run(ask)) == ("8700", "8500")
    assert snapshot(twin.site) == before
    cli("undo", venv, "--yes", expect=0)
    assert snapshot(venv.site) == before


def test_numpy_2_under_torch_1_13(install):
    venv = install("3.11", "torch==1.13.1", "numpy>=2")
    assert cli("check", venv, "--json", expect=1).rules == ["numpy-abi"]
    cli("fix", venv, "numpy-abi", "--yes", expect=0)
    assert venv.run("import torch; print(torch.ones(1).numpy()[0])") == "1.0"


def test_a_real_torchvision_for_another_torch(install):
    venv = install("3.11", "torch==1.13.1", "numpy<2", "pillow", "requests")
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", venv.python, "install", "-q", "--no-deps", "torchvision==0.20.1"],
        check=True,
    )
    assert cli("check", venv, "--json", expect=1).rules == ["companion-mismatch"]


@pytest.mark.parametrize(("python", "torch"), [("3.8", "torch==1.12.1"), ("3.8", "torch==1.13.1"), ("3.15", "torch")])
def test_the_probe_runs_on_the_oldest_and_the_newest(install, python, torch):
    ran = cli("check", install(python, torch, "torchvision", "numpy"), "--json", expect=0)
    print(ran.entry["torch"], ran.entry["cudnn"])
    assert len(ran.entry["benchmark"]["kernels"]) >= 10


def test_real_cudnn_9_14_under_a_torch_built_for_9_19(install, tmp_path):
    """tests/gpu has the same two faults with their timings. Which libraries load can be seen without a card."""
    venv = install("3.11", "torch==2.11.0", "numpy")
    older = ["install", "-q", "--no-deps", "--target", tmp_path / "older", "nvidia-cudnn-cu13==9.14.*"]
    subprocess.run([sys.executable, "-m", "pip", *older], check=True)
    folder, ask = tmp_path / "older/nvidia/cudnn/lib", "import torch; print(torch.backends.cudnn.version())"
    assert cli("check", venv, "--json", expect=0).entry["cudnn"] == {"version": "9.19.0"}

    with faults.shadowing_cudnn(folder) as variables:
        assert cli("check", venv, "--json", expect=1, **variables).rules == ["library-shadowed"]
        print(cli("fix", venv, "--yes", expect=0, **variables).out)
        assert cli("check", venv, "--json", expect=0, **variables).rules == []
    cli("undo", venv, "--yes", expect=0)

    with faults.changed_cudnn_files(venv, replacements=folder):
        assert cli("check", venv, "--quick", "--json", expect=1).entry["cudnn"] == {"version": "9.14.0"}
        assert cli("check", venv, "--json", expect=1).rules == ["cudnn-incompatible"]
        print(cli("fix", venv, "--yes", expect=0).out)
        assert venv.run(ask) == "91900"


def test_a_cpu_build_gives_way_to_the_real_cuda_build_and_comes_back(make_venv, machine):
    venv = make_venv().link_real("torch", "numpy")
    if "+cpu" not in venv.run("import torch; print(torch.__version__)"):
        pytest.skip("needs a CPU build of torch")
    machine.nvidia()
    before = snapshot(venv.site)
    assert cli("check", venv, "--json", expect=1).rules == ["cpu-build"]
    print(cli("fix", venv, "cpu-build", "--yes", expect=0).out)
    assert cli("check", venv, "--json").rules == ["gpu-unavailable"]
    assert venv.run("import torch; print(torch.backends.cudnn.version() > 90000)") == "True"
    venv.pip("check")
    cli("undo", venv, "--yes", expect=0)
    assert snapshot(venv.site) == before


def test_of_the_newest_companions_only_the_one_that_cannot_load_is_reported(install):
    companions = ("torchvision", "torchaudio==2.11.1", "xformers", "bitsandbytes", "onnxruntime-gpu", "sageattention")
    venv = install("3.11", "torch==2.11.0", "numpy", "setuptools", "opencv-python-headless", *companions)
    assert cli("check", venv, "--quick", "--json", expect=0).rules == []
    finding = cli("check", venv, "--json", expect=1).finding("companion-mismatch")
    assert finding["title"] == "torchaudio does not fit this torch"
    assert "undefined symbol" in finding["evidence"][0]
    cli("fix", venv, "companion-mismatch", "--yes", expect=0)
    assert cli("check", venv, "--json", expect=0).rules == []


@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]], ids=["pip", "uv"])
def test_the_guard_keeps_a_real_torch_from_a_real_torchvision(install, installer):
    venv = install("3.11", "torch==2.9.1", "numpy", "pillow", "pip", "uv")
    command = [venv.python, "-B", "-m", *installer, "install"]
    unguarded = venv.snapshot()
    cli("guard", venv, "on", "--yes", expect=0)
    before = venv.snapshot()
    ran = subprocess.run([*command, "torchvision==0.25.0"], capture_output=True, text=True)
    print(ran.stderr)
    assert "guard stopped this install, to keep torch 2.9.1." in ran.stderr
    assert "torchvision wants torch==2.10.0." in ran.stderr
    assert (ran.returncode, venv.snapshot()) == (1, before)
    cli("guard", venv, "off", "--yes", expect=0)
    assert venv.snapshot() == unguarded
    cli("guard", venv, "on", "--yes", expect=0)
    subprocess.run([*command, "torchvision"], check=True)
    assert venv.run("import torchvision as t; print(t.__version__, t.torch.__version__)") == "0.24.1+cu128 2.9.1+cu128"
    with_guard = venv.snapshot()
    cli("purge", "--yes", expect=0)
    assert venv.snapshot() == {name: data for name, data in with_guard.items() if "torchkeeper" not in str(name)}
    assert not list(venv.prefix.rglob("*torchkeeper*"))


def test_an_upgrade_between_two_real_releases_and_back(install, monkeypatch):
    venv = next_release.app_beside(install("3.11", "torch==2.9.1", "torchvision", "torchaudio==2.9.1", "numpy"))
    ask = "import torch, torchvision, torchaudio; print(*(m.__version__ for m in (torch, torchvision, torchaudio)))"
    before = venv.snapshot()
    print(cli("upgrade", venv, "2.10", "--yes", expect=0).out)
    assert venv.run(ask) == "2.10.0+cu128 0.25.0+cu128 2.10.0+cu128"
    with monkeypatch.context() as patched:
        patched.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or the test's own pip leaves a file
        venv.pip("check")
    cli("undo", venv, "--yes", expect=0, PIP_NO_INDEX="1")
    assert venv.snapshot() == before


@pytest.mark.parametrize(("fault", "reason"), [("slow", "as long"), ("app-breaking", "it broke ComfyUI")])
def test_a_real_torch_with_a_planted_fault_is_rolled_back(make_venv, tmp_path, fault, reason):
    venv = next_release.app_beside(make_venv().link_real("torch", "numpy"))
    if "+cpu" not in venv.torch_version():
        pytest.skip("needs a CPU build of torch; tests/gpu has the same for CUDA")
    before = venv.snapshot()
    said = cli("upgrade", venv, "--from", next_release.torch(tmp_path / "new", fault)[0], "--yes", expect=1).err
    print(said)
    assert reason in said
    assert venv.snapshot() == before
