"""On a real NVIDIA card, with the real torch of the test environment. Skipped without one."""

import importlib.metadata
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import faults, next_release, wheels
from tests.support.environments import repack
from tests.support.layouts import touch
from tests.support.running import cli, wait_until, write_settings
from torchkeeper import api
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.hardware.monitor import read_hardware
from torchkeeper.observe.probes.measuring import Bench
from torchkeeper.observe.probes.runner import Request
from torchkeeper.store import history
from torchkeeper.system import paths
from torchkeeper.workflows.launch_settings import caller_launch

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
    ratios = {name: round(after[name] / healthy[name], 3) for name in healthy if name in after}
    print("over healthy:", ratios)
    assert max(ratios.values()) < 1.1


def test_a_healthy_environment_with_its_companions_raises_no_alarm(venv):
    present = {item.name for item in importlib.metadata.distributions()}
    venv.link_real("torch", headers=True).link_real(*present & {"torchvision", "torchaudio", "onnxruntime"})
    ran = cli("check", venv, "--deep", "--json", expect=0)
    print(*ran.entry["notes"], *ran.entry["findings"], sep="\n")
    assert ran.entry["benchmark"]["inconclusive"] is None
    assert ran.entry["benchmark"]["reserved_bytes"] <= 512e6
    assert ran.entry["benchmark"]["rating"]["verdict"] == "normal"
    assert {"block-unet", "block-vae", "block-dit"} <= ran.entry["benchmark"]["kernels"].keys()
    assert not any(note.startswith("Could not compile") for note in ran.entry["notes"])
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


def test_an_idle_app_is_timed_beside_and_one_that_wakes_spoils_the_run(venv, service):
    """The app holds memory on the card. A line on its input sets it to work."""
    code = (
        "import torch\n"
        "held, square = torch.empty(2**30, device='cuda'), torch.randn(4096, 4096, device='cuda')\n"
        "print((square @ square).sum().item(), flush=True); input()\n"
        "while True: (square @ square).sum().item()"
    )
    write_settings(app_idle_s=1)
    with subprocess.Popen([venv.python, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as app:
        try:
            app.stdout.readline()
            cli("watch", venv, expect=0)
            service.start()
            timed = wait_until(lambda: [check for check in service.checks(venv) if check.measurement], "the timing")
            assert timed[0].measurement.rating.verdict == "normal"
            assert "of its rated speed" in service.next_notice().body
            service.stop()
            with monitor.observe() as observer, ThreadPoolExecutor(1) as pool:
                card = observer.hardware.gpus[0]
                wait_until(lambda: not observer.why_busy(card))
                request = Request(venv.environment, caller_launch(venv.environment), "cuda", 120, lambda: None)
                running = pool.submit(Bench(request, observer, card).run)
                wait_until(
                    lambda: any(b"copy-device" in file.read_bytes() for file in paths.home().glob("scratch/*/answers"))
                )
                app.stdin.write(b"\n")
                app.stdin.flush()
                assert running.result()[1].inconclusive == "another program used the card meanwhile"
        finally:
            app.kill()


def test_launch_blocking_is_dropped(venv):
    healthy = timings(cli("check", venv, "--json", expect=0))
    print(cli("fix", venv, "debug-variable", "--yes", expect=0, CUDA_LAUNCH_BLOCKING="1").out)
    assert_healthy_again(venv, healthy, CUDA_LAUNCH_BLOCKING="1")


def test_the_app_check_cannot_reach_the_card_and_does_not_blame_a_package_that_wants_it(venv, wheel_folder):
    app, eager = venv.prefix.parent, "import torch\ntorch.zeros(1).cuda()\n"
    venv.install(wheels.wheel(wheel_folder, "eager", "1", {"eager.py": eager}))
    for name, code in (("main.py", "import torch"), ("comfy/a.py", ""), ("custom_nodes/node.py", "import eager")):
        (app / name).parent.mkdir(exist_ok=True)
        (app / name).write_text(code)
    assert venv.run("import eager, torch; print(torch.cuda.is_initialized())") == "True"
    result = api.check_beside_app(venv)
    assert (result.app.starts, result.app.failing) == (True, ())
    assert result.app.unsure == {"node": "Only the running app can import eager for it."}


@pytest.mark.parametrize(
    ("fault", "said"), [(None, "the speed is the same"), ("slow", "as long"), ("app-breaking", "it broke ComfyUI")]
)
def test_an_upgrade_is_kept_only_if_nothing_is_worse(venv, tmp_path, fault, said):
    wheel, version = next_release.torch(tmp_path / "new", fault)
    before = next_release.app_beside(venv).torch_version()
    ran = cli("upgrade", venv, "--from", wheel, "--yes", expect=int(bool(fault)))
    wheel.unlink()
    print(ran.text)
    assert said in ran.text
    assert venv.torch_version().startswith(before if fault else version)


def test_comfyuis_allocator_and_its_choice_of_card_are_what_torch_gets(venv):
    app = venv.prefix.parent
    touch(app, "main.py", "comfy/ops.py")
    (app / "run.sh").write_text("python main.py --cuda-device 0\n")
    note = "import os, sys; 'Async' in os.environ.get('PYTORCH_CUDA_ALLOC_CONF', '') and "
    note += f"open({str(app / 'allocator')!r}, 'w').write(sys.modules['torch'].cuda.get_allocator_backend())"
    # The check ends with os._exit, so that is where the allocator in use is noted.
    with faults.startup_package(venv, f"import os; end = os._exit; os._exit = lambda n: (exec({note!r}), end(n))"):
        assert api.check(venv).alarms == ()
    assert (app / "allocator").read_text() == "cudaMallocAsync"
    probe = history.latest_facts(venv.environment.id).probe
    assert ("allocator" in probe.passed, probe.variables["CUDA_VISIBLE_DEVICES"]) == (True, "0")
    (app / "run.sh").write_text("python main.py --cuda-device 9\n")
    assert [finding.title for finding in api.check(venv).alarms] == ["The app is told to use a card that is not there"]
