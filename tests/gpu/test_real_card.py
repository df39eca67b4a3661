"""On a real NVIDIA card, with the real torch of the test environment. Skipped without one."""

import importlib.metadata

import pytest

from tests.support import faults
from tests.support.environments import repack
from tests.support.running import cli
from torchkeeper.fingerprint.hardware import read_hardware

pytestmark = pytest.mark.xdist_group("card")


@pytest.fixture
def venv(make_venv):
    if not any(card.capability for card in read_hardware().gpus):
        pytest.skip("needs an NVIDIA card")
    made = make_venv().link_real("torch", "numpy")
    if not (made.site / "nvidia/cudnn/lib").is_dir():
        pytest.skip("needs a CUDA build of torch for Linux")
    return made


@pytest.fixture
def older_cudnn(venv):
    return faults.other_cudnn(venv) or pytest.skip("needs an older cuDNN in the system's library folder")


def timings(ran):
    return {
        name: kernel["median_s"]
        for name, kernel in ran.entry["benchmark"]["kernels"].items()
        if kernel["bound"] == "device"
    }


def assert_healthy_again(venv, healthy, **variables):
    after = timings(cli("check", venv, "--json", expect=0, **variables))
    ratios = {name: round(after[name] / healthy[name], 3) for name in healthy}
    print("over healthy:", ratios)
    assert max(ratios.values()) < 1.1


def test_a_healthy_environment_with_its_companions_raises_no_alarm(venv):
    present = {item.name for item in importlib.metadata.distributions()}
    venv.link_real(*present & {"torchvision", "torchaudio", "onnxruntime"})
    ran = cli("check", venv, "--deep", "--json", expect=0)
    print(*ran.entry["notes"], *ran.entry["findings"], sep="\n")
    assert ran.entry["benchmark"]["inconclusive"] is None
    assert ran.entry["benchmark"]["reserved_bytes"] <= 512e6
    assert any("cuDNN turned off" in note and "slower" in note for note in ran.entry["notes"])


def test_a_shadowing_cudnn_is_found_fixed_and_timed(venv, older_cudnn):
    healthy = timings(cli("check", venv, "--json", expect=0))
    with faults.shadowing_cudnn(older_cudnn) as variables:
        assert cli("check", venv, "--json", expect=1, **variables).rules[0] == "library-shadowed"
        fixed = cli("fix", venv, "library-shadowed", "--yes", expect=0, **variables)
        print(fixed.out)
        assert "Attention" in fixed.out
        assert "faster" in fixed.out
        assert_healthy_again(venv, healthy, **variables)


def test_replaced_cudnn_files_are_found_swapped_back_and_timed(venv, older_cudnn, tmp_path):
    package = next(item for item in importlib.metadata.distributions() if item.name.startswith("nvidia-cudnn-cu"))
    healthy = timings(cli("check", venv, "--json", expect=0))
    with faults.changed_cudnn_files(venv, replacements=older_cudnn):
        assert cli("check", venv, "--json", expect=1).rules[0] == "cudnn-incompatible"
        fixed = cli("fix", venv, "cudnn-incompatible", "--from", repack(package, tmp_path), "--yes", expect=0)
        print(fixed.out)
        assert "faster" in fixed.out
        assert_healthy_again(venv, healthy)


def test_launch_blocking_is_dropped(venv):
    healthy = timings(cli("check", venv, "--json", expect=0))
    print(cli("fix", venv, "debug-variable", "--yes", expect=0, CUDA_LAUNCH_BLOCKING="1").out)
    assert_healthy_again(venv, healthy, CUDA_LAUNCH_BLOCKING="1")
