"""The deliberate upgrade, against an index on the loopback address."""

import collections
import shutil

import pytest

from tests.support import installers, wheels
from tests.support.machine import PACE_OF_4090
from tests.support.running import cli, write_settings
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.errors import Refused
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import ApplyChange, PreviewUpgrade

CUDNN = {"2.7.1": "9.5.1.17", "2.10.0": "9.10.2.21", "2.13.0": "9.20.0.48", "2.14.1": "9.24.0.1", "2.99.0": "9.26.0.1"}
LIBRARY = "flash.pyd" if wheels.WINDOWS else "flash.so"


def publish(index, version="2.14.1", vision="0.29.1", **knobs):
    wheels.torch(index.folder / "cpu", f"{version}+cpu", **knobs)
    wheels.torchvision(index.folder / "cpu", f"{vision}+cpu", version)


def cuda_build(folder, build, **knobs):
    version, _, variant = build.partition("+")
    archs = "sm_50 sm_60 sm_75 sm_86" if variant == "cu126" else "sm_75 sm_86 sm_120"
    return wheels.torch(folder, build, CUDNN[version], bundled=True, **{"archs": archs, **knobs})


def flash_attn(folder, version):
    return wheels.wheel(folder, "flash-attn", version, {"flash_attn/__init__.py": "", f"flash_attn/{LIBRARY}": ""})


@pytest.fixture
def app(healthy_app, index):
    wheels.wheel(index.folder / "cpu", "torchaudio", "2.14.0+cpu")
    return healthy_app


def test_it_lists_the_losses_moves_the_companions_and_is_undone_offline(app, index, wheel_folder):
    app.venv.install(flash_attn(wheel_folder, "2.8+cu128torch2.13"), wheels.wheel(wheel_folder, "sageattention", "1"))
    app.node("Fast", "import flash_attn", "torch<2.14\n")
    installers.guard_on(app.venv)
    publish(index, slow={"conv": 0.5})
    wheels.torch(index.folder / "cpu", "2.99.0+cpu")
    api.check(app)
    assert index.requests == []
    steps = api.upgrade_offer(app).steps
    assert {"Remove flash-attn 2.8+cu128torch2.13", "Fast asks for torch<2.14, and may stop working"} < set(steps)
    assert not any(path.endswith(".whl") for path in index.requests)
    before = app.venv.snapshot()
    shown = cli("upgrade", app, answer="n\n", expect=1).out
    assert "Fast will no longer load" in shown
    assert "torch 2.99.0 is newer than torchkeeper knows" in shown
    assert app.venv.snapshot() == before

    said = cli("upgrade", app, "--yes", expect=0).out.partition("Done: ")[2]
    assert said.startswith("Update torch from 2.13.0+cpu to 2.14.1+cpu")
    assert all(part in said for part in ("faster", " before, ", "Before: ComfyUI will start. 3 nodes load."))
    versions = [app.version(name) for name in ("torchvision", "torchaudio", "flash-attn", "sageattention")]
    assert (versions, app.truth()) == (["0.29.1+cpu", "2.14.0+cpu", None, "1"], (True, {"Fast"}))
    assert (api.guard(app).held["torch"], api.check(app).problems) == ("2.14.1+cpu", ())
    assert "already has torch 2.14.1+cpu, the newest that fits" in cli("upgrade", app, "--yes", expect=0).out
    index.close()
    cli("undo", app, "--yes", expect=0)
    assert app.venv.snapshot() == before


@pytest.mark.parametrize(
    ("knobs", "reason"),
    [
        ({"slow": {"conv": 2}}, "as long"),
        ({"files": {"torch/nested/module.py": ""}}, "broke Deep. ImportError: torch.nested.module has no 'VALUE'"),
        ({"files": {"torch/legacy.py": "raise OSError('gone')"}}, "broke ComfyUI. OSError: gone"),
        ({"nan": "matmul"}, "wrong results"),
    ],
    ids=["slow", "node", "app", "wrong"],
)
def test_a_worse_release_is_rolled_back_with_the_reason(app, index, wheel_folder, knobs, reason):
    app.venv.replace(wheels.torch(wheel_folder, files={"torch/legacy.py": ""}))
    app.write("comfy/text.py", "import torch.legacy\nQwen2Tokenizer = str\n")
    app.node("Deep", "from torch.nested.module import VALUE")
    publish(index, **{**knobs, "files": {"torch/legacy.py": "", **knobs.get("files", {})}})
    api.check(app)
    before, said = app.venv.snapshot(), cli("upgrade", app, "--yes", expect=1).err
    assert "rolled back, because" in said
    assert reason in said
    assert app.venv.snapshot() == before
    assert api.check(app).problems == ()
    assert reason in api.upgrade_offer(app).steps[0]


@pytest.mark.parametrize(
    ("card", "chosen", "newest_is_out"),
    [
        ({}, "2.14.1+cu130", None),
        ({"capability": [6, 1]}, "2.13.0+cu126", None),
        (
            {"driver": "570.86", "driver_cuda": 12080, "capability": [12, 0]},
            "2.10.0+cu128",
            "needs NVIDIA's driver 580",
        ),
    ],
)
def test_it_picks_the_newest_that_fits_the_card_and_driver(machine, index, make_venv, card, chosen, newest_is_out):
    machine.nvidia(**card)
    venv = make_venv("a/venv", cuda_build(index.folder / "cu118", "2.7.1+cu118"))
    for build in ("2.10.0+cu128", "2.13.0+cu126", "2.13.0+cu130", "2.14.1+cu130"):
        cuda_build(index.folder / build.partition("+")[2], build)
    offer = api.upgrade_offer(venv)
    assert offer.action.builds[0] == chosen
    if newest_is_out:
        assert newest_is_out in " ".join(offer.steps)
        assert newest_is_out in cli("upgrade", venv, "2.14", "--yes", expect=1).err


def test_a_slower_cuda_build_and_one_without_the_cards_code_are_refused(machine, make_venv, wheel_folder, tmp_path):
    machine.nvidia()
    venv = make_venv("a/venv", cuda_build(wheel_folder, "2.13.0+cu130", **PACE_OF_4090))
    before = venv.snapshot()
    slow = cuda_build(tmp_path, "2.14.1+cu130", **PACE_OF_4090, cudnn=False)
    assert "as long" in cli("upgrade", venv, "--from", slow, "--yes", expect=1).err
    unfit = cuda_build(tmp_path, "2.99.0+cu130", files={"torch/lib/libtorch_python.so": "\0sm_100 sm_120\0"})
    assert "does not support your NVIDIA" in cli("upgrade", venv, "--from", unfit, "--yes", expect=1).err
    assert "not a build for your" in cli("upgrade", venv, "--from", wheels.torch(tmp_path, "2.14.1+cpu"), expect=1).err
    assert venv.snapshot() == before


def test_a_cuda_build_that_was_timed_on_the_cpu_gets_no_times(make_venv, wheel_folder, tmp_path):
    venv = make_venv("a/venv", cuda_build(wheel_folder, "2.13.0+cu130"))
    said = cli("upgrade", venv, "--from", cuda_build(tmp_path, "2.14.1+cu130"), "--yes", expect=0).out
    assert "A slowdown would not be noticed" in said
    assert "Speed on a card was not measured" in said.partition("Done: ")[2]
    assert " before, " not in said


def test_the_apps_own_requirements_and_missing_companions_limit_the_choice(app, index):
    publish(index, "2.13.1", "0.28.1")
    publish(index, "2.14.0", "0.29.0")
    wheels.torch(index.folder / "cpu", "2.14.1+cpu")
    with api.plan_upgrade(app) as planned:
        assert "torch 2.14.1+cpu or a companion could not be had, so this is 2.14.0+cpu" in planned.cautions
    (app.folder / "requirements.txt").write_text("torch<2.14\n")
    assert api.upgrade_offer(app).action.builds == ("2.13.1+cpu",)
    assert "ComfyUI asks for torch<2.14" in cli("upgrade", app, "2.14.0", expect=1).err


def test_kohya_is_not_moved_off_the_torch_that_its_launcher_would_put_back(cpu_venv, index):
    for name in ("kohya_gui.py", "requirements_linux.txt", "requirements_pytorch_windows.txt"):
        (cpu_venv.prefix.parent / name).write_text("torch==2.13.0\n" if name.endswith("txt") else "")
    publish(index)
    assert "as kohya_ss asks for torch==2.13.0" in cli("upgrade", cpu_venv, "--yes", expect=0).out


def test_wheels_from_a_folder_need_no_network_and_can_replace_what_would_be_lost(cpu_venv, wheel_folder, tmp_path):
    cpu_venv.install(flash_attn(wheel_folder, "2.8+torch2.13"))
    wheels.torch(tmp_path / "né w", "2.99.0+cpu")
    flash_attn(tmp_path / "né w", "2.9+torch2.99"), flash_attn(tmp_path / "né w", "3.0+torch2.98")
    said = cli("upgrade", cpu_venv, "--from", tmp_path / "né w", "--yes", expect=0).out
    assert "Replace flash-attn 2.8+torch2.13 with 2.9+torch2.99" in said
    assert cpu_venv.torch_version() == "2.99.0+cpu"


def test_bad_input_changes_nothing_and_says_why(cpu_venv, index, monkeypatch):
    before = cpu_venv.snapshot()
    assert "is not a torch version" in cli("upgrade", cpu_venv, "newest; rm", expect=2).err
    assert "has no torch 2.12.1 that fits" in cli("upgrade", cpu_venv, "2.12.1", expect=1).err
    assert "needs Python 3.7 to 3.10" in cli("upgrade", cpu_venv, "1.13", expect=1).err or "3.10" in str(cpu_venv.site)
    wheel = wheels.torch(index.folder / "cpu", "2.14.1+cpu")
    with monkeypatch.context() as patched, pytest.raises(Refused, match="of free disk space"):
        patched.setattr(shutil, "disk_usage", lambda path: collections.namedtuple("Usage", "free")(10**8))
        api.plan_upgrade(cpu_venv).__enter__()
    wheel.write_bytes(wheel.read_bytes()[:-300])
    assert "Could not download torch" in cli("upgrade", cpu_venv, "--yes", expect=1).err
    wheels.torch(index.folder / "cpu", "2.14.1+cpu")
    wheel.write_bytes(wheel.read_bytes().replace(b"VALUE = 1", b"VALUE = 2"))
    assert "is damaged" in cli("upgrade", cpu_venv, "--yes", expect=1).err
    index.close()
    write_settings(torch_index=index.url)
    assert "Could not reach" in cli("upgrade", cpu_venv, "--yes", expect=1).err
    assert cpu_venv.snapshot() == before


def test_the_service_asks_again_if_the_offer_has_changed(cpu_venv, index, service):
    publish(index, "2.13.1")
    watch_list.watch([cpu_venv.environment])
    service.start().wait_for_checks(cpu_venv, 1)
    key = cpu_venv.environment.id
    client.send(PreviewUpgrade(key))
    offer = service.next_notice().offer
    publish(index)
    client.send(ApplyChange(key, offer.change))
    asked = service.next_notice()
    assert asked.offer.summary == "Update torch from 2.13.0+cpu to 2.14.1+cpu"
    assert not any(path.endswith(".whl") for path in index.requests)
    client.send(ApplyChange(key, asked.offer.change))
    assert service.next_notice().title == "studio: torch is updated"
    assert client.view().watched[0].undo.summary == asked.offer.summary


def test_torchcodec_moves_with_torch_although_it_asks_for_none(index, make_venv, wheel_folder):
    codec = wheels.wheel(wheel_folder, "torchcodec", "0.9.1")
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.9.1+cpu"), codec)
    wheels.torch(index.folder / "cpu", "2.10.0+cpu")
    for version in ("0.9.1", "0.10.0", "0.17.0"):
        wheels.wheel(index.folder / "cpu", "torchcodec", version)
    cli("upgrade", venv, "--yes", expect=0)
    assert (venv.torch_version(), (venv.site / "torchcodec-0.10.0.dist-info").is_dir()) == ("2.10.0+cpu", True)
