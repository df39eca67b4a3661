"""Real Triton and SageAttention on a real NVIDIA card, broken as they break for users. Skipped without them."""

import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.environments import Venv, repack
from tests.support.running import cli, write_settings
from tests.support.small_app import OPTIONS
from torchkeeper.observe.hardware.monitor import read_hardware

pytestmark = pytest.mark.xdist_group("card")
SAGE = "--use-sage-attention"
TRITON = "--enable-triton-backend"


@pytest.fixture(autouse=True)
def card():
    if not any(card.capability for card in read_hardware().gpus):
        pytest.skip("needs an NVIDIA card")
    write_settings(ignore_card_load=True)


def with_app(venv, flag, headers=True):
    app = venv.prefix.parent
    (app / "comfy").mkdir()
    (app / "main.py").write_text("import comfy.cli_args\n")
    (app / "comfy/cli_args.py").write_text(OPTIONS)
    (app / "run.sh").write_text(f"python main.py {flag}\n")
    venv.link_real("torch", "numpy", "sageattention", headers=headers)
    subprocess.run(
        [venv.python, "-c", "import sageattention, torch._inductor.runtime.hints"], check=True
    )  # for bytecode
    return venv


def checked(venv, faults):
    ran = cli("check", venv, "--json")
    print(*ran.entry["findings"], *ran.entry["notes"], sep="\n")
    assert len({"accelerator-broken", "triton-headers", "companion-mismatch"} & set(ran.rules)) == faults
    return ran


def fixed(venv, rule, *options):
    print(cli("fix", venv, rule, "--yes", *options, expect=0).out)
    return checked(venv, 0)


@pytest.mark.parametrize(("flag", "label"), [(TRITON, "Triton"), (SAGE, "SageAttention")])
def test_a_spoilt_cache_is_set_aside(make_venv, home, flag, label):
    venv = with_app(make_venv(), flag)
    assert any(note.startswith(f"{label} works") for note in checked(venv, 0).entry["notes"])
    spoilt = list(home.glob(".triton/cache/*/*.cubin"))
    assert spoilt
    for kernel in spoilt:
        kernel.write_bytes(bytes(500))
    assert "cache of compiled code is stale" in checked(venv, 1).finding("accelerator-broken")["title"]
    assert any(note.startswith(f"{label} works") for note in fixed(venv, "accelerator-broken").entry["notes"])
    assert {kernel.stat().st_size for kernel in spoilt} == {500}


def test_triton_without_cudas_headers_is_quiet_while_unused_and_else_installed_again(make_venv, tmp_path):
    venv = with_app(make_venv(), "", headers=False)
    assert "Triton" not in checked(venv, 0).out
    (venv.prefix.parent / "run.sh").write_text(f"python main.py {SAGE}\n")
    title = checked(venv, 1).finding("accelerator-broken")["title"]
    assert title == "SageAttention does not work: Triton lacks CUDA's header files"
    wheel = repack(importlib.metadata.distribution("triton"), tmp_path)
    assert any("works" in note for note in fixed(venv, "accelerator-broken", "--from", wheel).entry["notes"])


def test_a_python_without_headers_gets_the_steps_and_can_do_without(tmp_path):
    base, real = tmp_path / "python", Path(sys.executable).resolve()
    (base / "bin").mkdir(parents=True)
    (base / "lib").symlink_to(Path(sys.base_prefix, "lib"))
    subprocess.run([shutil.copy(real, base / "bin"), "-m", "venv", "--without-pip", tmp_path / "app/venv"], check=True)
    venv = with_app(Venv(tmp_path / "app/venv", create=False), SAGE)
    assert "-dev" in str(checked(venv, 1).finding("triton-headers")["fixes"][0]["steps"])
    fixed(venv, "triton-headers", "--choice", "2")
    cli("undo", venv, "--yes", expect=0)
    (base / "include").symlink_to(Path(sysconfig.get_paths()["include"]).parent)  # what the steps lead to
    assert "triton-headers" not in checked(venv, 0).rules


def test_sage_attention_with_wrong_numbers_is_turned_off(make_venv):
    venv = with_app(make_venv(), SAGE)
    source = venv.site / "sageattention/attn_qk_int8_per_block.py"
    text = source.read_text()
    assert "acc = acc * alpha[:, None]" in text
    source.unlink()  # it is a hard link
    source.write_text(text.replace("acc = acc * alpha[:, None]", "acc = acc * 1.0"))
    assert checked(venv, 1).finding("accelerator-broken")["title"] == "SageAttention gives wrong numbers"
    fixed(venv, "accelerator-broken")
    assert f"Ignored: {SAGE}" in cli("flags", venv).out
