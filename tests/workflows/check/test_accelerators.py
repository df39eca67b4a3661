"""Accelerators and `tune`, on the simulated card. tests/gpu has the real ones."""

import shutil

import pytest

from tests.support import wheels
from tests.support.layouts import touch
from tests.support.running import cli, write_settings
from tests.support.small_app import OPTIONS
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.errors import Refused
from torchkeeper.knowledge import accelerators

FLAG = "--use-sage-attention"
SAGE = """
import os, pathlib, time, torch
HERE = pathlib.Path(__file__).parent
def sageattn(query, key, value, tensor_layout, smooth_k):
    cache = pathlib.Path(os.environ.get("TRITON_CACHE_DIR") or pathlib.Path.home() / ".triton/cache")
    if not SEEN:
        SEEN.append((HERE / "uses").open("a").write("x"))
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "kernel.cubin").touch() if not (cache / "kernel.cubin").exists() else None
        if (cache / "kernel.cubin").read_text():
            raise RuntimeError("Triton Error [CUDA]: device kernel image is invalid")
    {}
SEEN = []
"""


def taking(share, in_unet=None):
    return f"return torch._spend('attention', query, {in_unet or share} if tensor_layout == 'NHD' else {share})"


@pytest.fixture
def install(machine, make_venv, wheel_folder):
    machine.nvidia()

    def make(body=None, options=FLAG):
        body = body or taking(0.5)
        venv = make_venv("ComfyUI/venv")
        touch(venv.prefix.parent, "main.py", "comfy/ops.py")
        (venv.prefix.parent / "comfy/cli_args.py").write_text(OPTIONS)
        (venv.prefix.parent / "run.sh").write_text(f"python main.py {options}\n")
        files = {"sageattention/__init__.py": SAGE.format(body), "sageattention/core.py": ""}
        torch = wheels.torch(wheel_folder, "2.13.0+cu130", "9.20.0.48", bundled=True)
        return make_venv("ComfyUI/venv", torch, wheels.wheel(wheel_folder, "sageattention", "1.0.6", files))

    return make


def uses(venv):
    note = venv.site / "sageattention/uses"
    return len(note.read_text()) if note.exists() else 0


def fix(venv, rule, choice=1):
    with api.plan(venv, rule, choice) as plan:
        return api.apply(plan).check.result


def test_one_that_works_is_proven_once_until_torch_changes(install, wheel_folder):
    venv = install()
    result = api.check(venv)
    assert result.findings == () and any(note.startswith("SageAttention works. It takes") for note in result.notes)
    assert (api.check(venv).notes, uses(venv)) == (result.notes, 2)
    venv.replace(wheels.torch(wheel_folder, "2.14.1+cu130", "9.20.0.48", bundled=True))
    api.check(venv)
    assert uses(venv) == 4


def test_one_that_is_not_used_is_not_run_and_only_a_deep_check_notes_it(install):
    venv = install("raise RuntimeError('no luck')", options="")
    assert (api.check(venv).findings, uses(venv)) == ((), 0)
    deep = api.check(venv, "deep")
    assert deep.findings == () and "SageAttention does not work: RuntimeError: no luck" in deep.notes


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("return torch.Tensor('cuda', 2.0)", "gives wrong numbers"),
        ("return torch.Tensor('cuda', float('nan'))", "gives wrong numbers"),
        ("os.abort()", "crashes"),
        ("time.sleep(600)", "hangs, or waits for an answer to a dialog"),
        ("raise ImportError('DLL load failed while importing _fused')", "was built for another torch, CUDA or card"),
    ],
)
def test_a_fault_is_named_and_the_rest_goes_on_and_one_click_turns_it_off(install, body, says):
    venv = install(body)
    write_settings(probe_timeout_s=5 if "sleep" in body else 120)
    result = api.check(venv)
    assert [finding.title for finding in result.findings] == [f"SageAttention {says}"]
    assert all(result.tested.values())
    write_settings()
    if "sleep" not in body:
        assert fix(venv, "accelerator-broken").findings == ()
        assert api.flags(venv).masked == (FLAG,)


@pytest.mark.parametrize(
    ("error", "rule", "first_fix"),
    [
        ("main.c:5:10: fatal error: Python.h: No such file or directory", "triton-headers", "Install Python's headers"),
        ("Failed to find C compiler. Please specify via CC", "accelerator-broken", "Install a C compiler"),
        (
            "cuda.h: No such file or directory (Command '['/usr/bin/gcc'",
            "accelerator-broken",
            "Install the Triton made for this torch",
        ),
    ],
)
def test_a_compile_that_fails_gets_its_cure_before_the_offer_to_do_without(install, error, rule, first_fix):
    (finding,) = api.check(install(f"raise RuntimeError({error!r})")).findings
    assert (finding.rule, [fix.summary for fix in finding.fixes]) == (rule, [first_fix, f"Start without {FLAG}"])


def test_a_cache_that_is_spoilt_later_is_found_and_set_aside_untouched(install, home):
    venv = install()
    assert api.check(venv).findings == ()
    kernel = home / ".triton/cache/kernel.cubin"
    kernel.write_text("spoilt")
    (finding,) = api.check(venv).findings
    assert finding.title.endswith("its cache of compiled code is stale") and finding.fixes[0].safety == "safe"
    assert fix(venv, "accelerator-broken").findings == ()
    assert kernel.read_text() == "spoilt" and len(list(venv.prefix.glob("compiled-*/triton/kernel.cubin"))) == 1
    assert [item.rule for item in api.undo(venv).check.result.findings] == ["accelerator-broken"]


def test_a_flag_whose_package_is_gone_stops_the_app_unless_it_is_ours(install):
    venv = install()
    shutil.rmtree(venv.site / "sageattention-1.0.6.dist-info")
    assert api.check(venv, "quick").findings == (), "people also copy it in"
    shutil.rmtree(venv.site / "sageattention")
    (finding,) = api.check(venv, "quick").findings
    assert (finding.severity, finding.effect) == ("error", "The app does not start.")
    assert fix(venv, "accelerator-broken").findings == ()
    (venv.prefix.parent / "run.sh").write_text("python main.py\n")
    assert "flash_attn is not installed" in cli("flags", venv, "--add=--use-flash-attention", "--yes", expect=1).err


def test_a_flag_for_one_that_does_not_work_is_rolled_back(install):
    venv = install("return torch.Tensor('cuda', 2.0)", options="")
    assert "wrong numbers" in cli("flags", venv, f"--add={FLAG}", "--yes", expect=1).err
    assert api.flags(venv).added == ()


def test_one_that_is_slower_than_torch_is_a_note_with_a_trial(install):
    (finding,) = api.check(install(taking(2))).findings
    assert (finding.severity, finding.fixes[0].summary) == ("info", f"Try starting without {FLAG}")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([("PathchSageAttentionKJ", ["auto"])], ("sageattention",)),
        ([("PathchSageAttentionKJ", ["disabled"]), ("ShowMessage", ["usage"])], ()),
        ([("WanVideoModelLoader", ["bf16", "sageattn"]), ("TorchCompileModel", [])], ("sageattention", "compile")),
    ],
)
def test_nodes_that_ask_for_one_are_told_from_those_that_do_not(nodes, expected):
    assert accelerators.asked_for(nodes) == expected


def test_tune_offers_a_gain_as_a_trial_and_says_what_it_costs(install):
    venv = install(taking(0.5), options="")
    ran = cli("tune", venv, "--yes", expect=0)
    assert "SageAttention: offered\n  SDXL pictures: 21% less time" in ran.out, ran.out
    assert "fp16 accumulation: not offered, because it gains less than 5%" in ran.out
    assert "Pictures will change slightly" in ran.out and "This is a trial" in ran.out
    assert api.flags(venv).added == (FLAG,)
    assert "Nothing here would be faster" in cli("tune", venv, expect=0).out
    cli("undo", venv, "--yes", expect=0)
    assert api.flags(venv).added == ()


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (taking(0.97), "it gains less than 5%"),
        (taking(0.5, in_unet=1.5), "it slows down SDXL pictures"),
        ("return torch.Tensor('cuda', 2.0)", "it gives wrong numbers here"),
    ],
)
def test_tune_offers_no_small_gain_no_loss_and_nothing_broken(install, body, why):
    venv = install(body, options="")
    measured = api.tune(venv)
    assert measured.offers == () and {choice.id: choice.why_not for choice in measured.choices}["sageattention"] == why
    with pytest.raises(Refused, match=why), api.plan_tune(venv, "sageattention"):
        pass


def test_tune_offers_to_leave_the_users_own_slower_attention(install):
    (offer,) = api.tune(install(taking(2))).offers
    assert (offer.id, offer.fix.action.remove) == ("torch-attention", (FLAG,))


def test_tune_leaves_a_busy_card_alone(install, machine):
    venv = install(options="")
    api.check(venv)
    machine.set(utilization=90)
    with pytest.raises(Refused, match="the card is busy"):
        api.tune(venv)


def test_make_it_faster_measures_first_and_changes_only_what_was_shown(install, service, tab):
    venv = install(options="")
    watch_list.watch([venv.environment])
    api.check(venv)
    service.start()
    tab.open().click("Details", "Update and tune", "Measure")
    tab.sees("It can be faster", "less time")
    tab.unfold("The last measurement")
    tab.inspect("tune")
    tab.click("Not now")
    assert api.flags(venv).added == ()
    tab.unfold("The last measurement")
    tab.click("Try it… SageAttention", tab.exactly("Try it"))
    tab.sees("Undo", "is added by torchkeeper")
    assert api.flags(venv).added == (FLAG,)
