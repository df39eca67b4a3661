"""The real torch of the test environment, linked into a venv and really broken."""

import os
import subprocess
import time

import pytest

from tests.support import faults, wheels
from tests.support.environments import real_distribution, repack
from tests.support.running import cli, wait_until
from torchkeeper import api
from torchkeeper.diagnose.speed.statistics import was_host_busy
from torchkeeper.protocol import client
from torchkeeper.system import paths

linux_only = pytest.mark.skipif(wheels.WINDOWS, reason="each real torch costs a minute under Wine")


@pytest.fixture
def venv(make_venv):
    return make_venv("real/venv").link_real("torch", "numpy")


@pytest.fixture(scope="session")
def torch_wheel(tmp_path_factory):
    path = repack(real_distribution("torch"), tmp_path_factory.mktemp("torch"), headers=False)
    yield path
    path.unlink()


def alarms(ran):
    return [item["rule"] for item in ran.entry["findings"] if item["severity"] != "info"]


def replace_file(path, content):
    path.unlink()  # it is a hard link to the test environment's file
    path.write_bytes(content)


@pytest.mark.long
def test_a_healthy_environment_raises_no_alarm_and_a_default_reaches_torch(venv):
    ran = cli("check", venv, "--json")
    assert alarms(ran) == []
    assert ran.entry["torch"]["version"].startswith(real_distribution("torch").version.partition("+")[0])
    assert {"matmul-fp32", "conv2d-vae", "conv3d-video", "attention"} <= ran.entry["benchmark"]["kernels"].keys()
    cli("defaults", venv, "OMP_NUM_THREADS=1", "--yes", expect=0)
    bytecode = paths.bytecode_folder(venv.environment.id)  # the check's, where the installer left none
    reuse = {} if (venv.site / "torch/__pycache__").is_dir() else {"PYTHONPYCACHEPREFIX": str(bytecode)}
    assert venv.run("import torch; print(torch.get_num_threads())", **reuse) == "1"


@linux_only
def test_programs_that_really_take_the_processor_are_noticed(venv):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with faults.busy_host(faults.SPINNING, 1):
            assert was_host_busy(api.check(venv).measurement)
    finally:
        os.sched_setaffinity(0, cores)


@linux_only
def test_real_damage_is_told_apart(venv, wheel_folder):
    record = next(venv.site.glob("torch-*.dist-info"))
    (venv.site / "torch-1.12.1+cu116.dist-info").mkdir()
    (venv.site / "~orch").mkdir()
    ran = cli("check", venv, "--quick", "--json", expect=1)
    assert "torch-1.12.1+cu116.dist-info" in ran.finding("install-damaged")["evidence"][0]
    assert record.name not in ran.finding("install-damaged")["evidence"][0]
    (venv.site / "torch-1.12.1+cu116.dist-info").rmdir()
    assert alarms(cli("check", venv, "--quick", "--json")) == []

    library = venv.site / "torch/lib/libc10.so"
    content = library.read_bytes()
    replace_file(library, content[: len(content) // 2])
    assert "Cut short" in cli("check", venv, "--quick", "--json", expect=1).finding("install-damaged")["evidence"][0]
    library.unlink()
    ran = cli("check", venv, "--json", expect=1)
    assert alarms(ran) == ["install-damaged"]
    assert ran.finding("install-damaged")["severity"] == "error"
    library.write_bytes(content)

    start = venv.site / "torch/__init__.py"
    replace_file(start, b"import ctypes; ctypes.string_at(0)\n" + start.read_bytes())
    assert "segmentation fault" in cli("check", venv, "--json", expect=1).finding("torch-broken")["evidence"][0]


@linux_only
def test_a_torchvision_whose_operators_do_not_load(venv, wheel_folder):
    """The line that fails in a real one; the opt-in tests use the real wheel."""
    files = {"torchvision/__init__.py": "import torch; torch.library.register_fake('torchvision::nms')(print)"}
    venv.install(wheels.wheel(wheel_folder, "torchvision", "0.20.1", files, ["torch==2.5.1"]))
    ran = cli("check", venv, "--json", expect=1)
    assert alarms(ran) == ["companion-mismatch"]
    assert "torchvision::nms does not exist" in ran.finding("companion-mismatch")["evidence"][1]


@pytest.mark.large
@linux_only
def test_a_cpu_torch_beside_a_simulated_card(venv, machine):
    if "+cpu" not in real_distribution("torch").version:
        pytest.skip("needs a CPU build")
    machine.nvidia()
    assert cli("check", venv, "--json", expect=1).rules == ["cpu-build"]


@pytest.mark.large
@pytest.mark.long
@linux_only
def test_pip_reinstalling_torch_gives_one_check_and_a_killed_pip_is_put_right(venv, torch_wheel, service):
    cli("watch", venv, expect=0)
    service.start()
    (first,) = service.wait_for_checks(venv, 1)
    service.take_notices()

    with subprocess.Popen(venv.pip_command("install", "--force-reinstall", "--no-deps", torch_wheel)) as pip:
        while pip.poll() is None:
            view = client.view()
            assert (view.notices, view.watched[0].checked_at) == ((), first.checked_at) or pip.poll() is not None
            time.sleep(0.5)
    assert pip.returncode == 0
    _, second = service.wait_for_checks(venv, 2)
    assert second.measurement.kernels
    assert [item.rule for item in second.alarms] == [item.rule for item in first.alarms]
    service.stop()
    assert len(service.checks(venv)) == 2

    cli("keep", venv, expect=0)
    with subprocess.Popen(
        venv.pip_command("install", "--force-reinstall", "--no-deps", torch_wheel), start_new_session=True
    ) as pip:
        wait_until(
            lambda: (
                list(venv.site.glob("~orch-*"))
                and (venv.site / "torch/lib").is_dir()
                and (venv.site / "~orch").is_dir()
            )
        )
        os.killpg(pip.pid, 9)
    assert alarms(cli("check", venv, "--json", expect=1)) == ["install-damaged"]
    cli("fix", venv, "install-damaged", "--yes", expect=0)
    assert alarms(cli("check", venv, "--json")) == []
