import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.diagnose.rules.cases import APP, CASES, NO_AV, OWN_CUDNN, RADEON, RX6600, SLOWER, WHEN, ZLUDA, with_parts
from tests.diagnose.rules.machines import machine
from torchkeeper import codec
from torchkeeper.diagnose import rules
from torchkeeper.diagnose.engine import attach_offers, diagnose, judge
from torchkeeper.diagnose.rules.registry import RULE_NAMES
from torchkeeper.model import (
    AppError,
    Change,
    Comparison,
    Facts,
    FailedFix,
    Fingerprint,
    OfferContext,
    Part,
    RestorePoint,
    Shift,
)
from torchkeeper.observe.launch.scripts.script_reader import parse_shell
from torchkeeper.store import database


def rules_of(facts):
    return [finding.rule for finding in diagnose(facts).findings]


def only_finding(facts, **context):
    (finding,) = attach_offers(facts, OfferContext(**context), judge(facts)).findings
    return finding


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_the_fault_is_found_and_explained(rule):
    finding, *others = diagnose(CASES[rule][0]).findings
    assert finding.rule == rule
    assert [other.rule for other in others] == (["cudnn-outdated"] if rule == "fix-reverted" else [])
    assert finding.title and finding.effect and finding.evidence and finding.fixes
    assert "None" not in " ".join([finding.title, finding.effect, *finding.evidence])


@pytest.mark.parametrize("rule", RULE_NAMES)
def test_the_near_miss_is_not(rule):
    assert rule not in rules_of(CASES[rule][1])


def test_the_docs_have_one_entry_for_each_rule():
    page = (Path(__file__).parents[3] / "docs" / "findings.md").read_text(encoding="utf-8")
    reference = page.partition("## Rules")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"^\| `([a-z-]+)` \|", reference, re.M)) == sorted(RULE_NAMES)


def test_no_facts_give_no_findings():
    diagnosis = diagnose(Facts(origin="log"))
    assert diagnosis.findings == ()
    assert {"cpu-build", "arch-unsupported", "driver-too-old", "cudnn-outdated"} <= set(diagnosis.unknown)


QUIET = {
    "Ada on Ampere code": machine(archs="sm_80 sm_86", run=False),
    "a torch newer than the tables": machine(torch="3.1.0+cu140", driver="700.1", run=False),
    "a system cuDNN that is not loaded": machine(
        own_libraries=OWN_CUDNN, loaded=OWN_CUDNN, variables={"LD_LIBRARY_PATH": "/usr/local/cuda-11.8/lib64"}
    ),
    "the last torchaudio": machine(torch="2.13.0+cu132", packages={"torchaudio": "2.11.0+cpu"}, run=False),
    "torchaudio for a later CUDA minor": machine(
        torch="2.13.0+cu130", packages={"torchaudio": "2.11.1+cu132"}, run=False
    ),
    "a newer cuDNN than the pin": machine(cudnn="9.28.1", cudnn_compiled="9.19.0"),
    "an andhigher tag": machine(packages={"sageattention": "2.2.0+cu130torch2.9.0andhigher.post4"}, run=False),
    "DirectML": machine(os="windows", gpu=RADEON["gpu"], torch="2.4.1+cpu", packages={"torch-directml": "0.2.5"}),
    "ZLUDA": machine(**ZLUDA),
    "the CPU by choice": machine(options=["--cpu"], variables={"CUDA_VISIBLE_DEVICES": "-1"}, available=False),
    "no Triton on Windows": machine(os="windows", python_headers=False, warnings=["No module named 'triton'"]),
    "no AOTriton switch": machine(**RADEON, attention={"flash": True}),
    "Arc at x1": machine(gpu="Intel Arc A770", torch="2.8.0+xpu", load={"link_width": 1, "max_link_width": 16}),
    "a chosen power limit": machine(load={"throttles": ("power-cap",)}),
    "a slow first run": machine(kernels={"conv2d-vae": {"first_call_s": 30.0}}),
    "Forge's own variables": machine(
        **RX6600, variables={"LD_PRELOAD": "libtcmalloc.so.4", "HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
    ),
    "an old driver with forward compatibility": machine(gpu="NVIDIA H100", driver="535.54"),
    "a CUDA build and no card": machine(gpu=None),
}


@pytest.mark.parametrize("name", QUIET)
def test_stays_quiet_about(name):
    assert rules_of(QUIET[name]) == []


ROOT_CAUSES = {
    "driver-too-old": machine(gpu="GTX 970", driver="566.36", crashes={"device": "access violation"}),
    "cpu-build": machine(torch="2.11.0+cpu", packages={"torchvision": "0.26.0+cu130"}, run=False),
    "arch-unsupported": machine(
        gpu="RTX 5090", torch="2.3.1+cu121", fails={"kernel:launch": "CUDA error: no kernel image is available"}
    ),
    "debug-variable": machine(variables={"CUDA_VISIBLE_DEVICES": ""}, available=False),
    "torch-shadowed": machine(torch="2.11.0+cpu", other_torch="/opt/old/torch"),
    "numpy-abi": machine(
        torch="2.1.2+cu121",
        packages={"numpy": "2.0.0", "torchvision": "0.16.2"},
        fails={"numpy": "Numpy is not available", "companion:torchvision": "Numpy is not available"},
    ),
}


@pytest.mark.parametrize("rule", ROOT_CAUSES)
def test_a_cause_hides_its_symptoms(rule):
    assert rules_of(ROOT_CAUSES[rule]) == [rule]


def test_separate_faults_are_both_reported_worst_first():
    facts = machine(variables={"CUDA_LAUNCH_BLOCKING": "1"}, packages={"torchvision": "0.20.1"}, run=False)
    assert rules_of(facts) == ["companion-mismatch", "debug-variable"]


def test_a_slowdown_becomes_evidence_of_its_cause():
    change = Change("variable", "CUDA_LAUNCH_BLOCKING", None, "1")
    facts = replace(CASES["debug-variable"][0], baseline=Comparison(WHEN, SLOWER, changes=(change,)))
    assert only_finding(facts).evidence == (
        "CUDA_LAUNCH_BLOCKING=1 is set in run.sh, line 3.",
        "Measured: attention: 1.0 ms -> 2.5 ms (2.5x slower)",
    )


REPLACED = {"own_libraries": OWN_CUDNN, "loaded": [OWN_CUDNN[0], "/usr/lib/libcudnn_ops.so.9.14.0"], "cudnn": "9.14.0"}


def test_replaced_cudnn_files_that_take_their_parts_from_the_system_are_not_shadowed():
    """As on an H100: the stub of 9.14 asks for its parts by full version, and the system has that release."""
    assert rules_of(machine(**REPLACED, cudnn_compiled="9.19.0")) == ["cudnn-incompatible"]
    assert "library-shadowed" not in rules_of(machine(**REPLACED, cudnn_compiled="9.13.0"))
    unnumbered = REPLACED | {"loaded": [OWN_CUDNN[0], "/opt/cudnn/libcudnn_ops.so.9"]}
    assert rules_of(machine(**unnumbered, cudnn_compiled="9.19.0")) == ["cudnn-incompatible"]


def test_the_only_fix_gives_way_to_steps_when_it_fails_and_comes_back_with_other_facts():
    facts = machine(torch="1.13.1+cu117")
    finding = only_finding(facts)
    failed = FailedFix(finding.rule, finding.basis, finding.fixes[0].action, "It crashed.")
    after = only_finding(facts, failed_fixes=(failed,))
    assert [fix.safety for fix in after.fixes] == ["manual", "ask"]
    assert after.evidence[-1].endswith("was tried. It crashed.")
    other = machine(torch="1.13.1+cu117", cudnn="8.6.0")
    assert [fix.safety for fix in only_finding(other, failed_fixes=(failed,)).fixes] == ["safe"]


@pytest.mark.parametrize(
    ("app", "command", "noted"),
    [
        ("comfyui", "--fast --listen", "--fast"),
        ("comfyui", "--fast fp16_accumulation autotune --port 1", "--fast autotune"),
        ("comfyui", "--fast fp16_accumulation --use-sage-attention", None),
        ("comfyui", "--cpu-vae --lowvram", "--lowvram and --cpu-vae"),
        ("comfyui", "--cpu --lowvram", None),
        ("a1111", "--medvram --no-half-vae --gradio-auth me:secret", "--medvram"),
        ("kohya", "--lowvram", None),
    ],
)
def test_a_switch_that_costs_speed_is_a_note_with_steps(app, command, noted):
    options = parse_shell(f"python main.py {command}\n", {}).app_options
    findings = diagnose(machine(app=app, options=options)).findings
    expected = [f"The app starts with {noted}, which can cost speed"] if noted else []
    assert [item.title for item in findings] == expected
    for item in findings:
        *trials, by_hand = item.fixes
        assert (item.severity, by_hand.safety) == ("info", "manual")
        assert [fix.action.remove for fix in trials] == [
            (word,) for word in noted.split(" and ") if app == "comfyui" and " " not in word
        ]
    assert "secret" not in repr(options)


def test_the_basis_follows_the_facts_behind_a_finding_and_no_others():
    basis = only_finding(machine(torch="1.13.1+cu117")).basis
    assert only_finding(machine(torch="1.13.1+cu117", driver="590.44", run=False)).basis == basis
    assert only_finding(machine(torch="1.13.1+cu117", cudnn="8.6.0")).basis != basis


def test_a_disabled_cache_is_named_with_ptx():
    facts = machine(gpu="RTX 5080", archs="compute_90", variables={"CUDA_CACHE_MAXSIZE": "1000"}, run=False)
    assert "every start" in only_finding(facts).evidence[-1]


def test_an_extension_is_judged_by_its_own_list():
    facts = machine(gpu="RTX 5090", packages={"xformers": "0.0.35"}, extension_archs={"xformers": ("sm_90a",)})
    assert only_finding(facts).title == "xformers has no code for your RTX 5090"


def test_a_card_that_the_build_dropped_is_not_sent_to_update_its_driver():
    (fix,) = only_finding(ROOT_CAUSES["driver-too-old"]).fixes
    assert fix.action.builds[0] == "2.11.0+cu126"


def test_going_back_is_offered_first():
    point = RestorePoint(WHEN, "2.10.0+cu130", {}, "content")
    fixes = only_finding(CASES["cpu-build"][0], restore_point=point).fixes
    assert [fix.kind for fix in fixes] == ["restore", "build"]


def test_conda_files_get_a_command_instead_of_a_click():
    (fix,) = only_finding(machine(torch="1.13.1+cu117", owner="conda")).fixes
    assert fix.safety == "manual"
    assert fix.steps[-1].startswith("conda install")


def test_a_fix_undone_twice_is_no_longer_one_click():
    facts = replace(machine(torch="1.13.1+cu117"), reverted={"cudnn-outdated": 2})
    assert [fix.safety for fix in diagnose(facts).findings[0].fixes] == ["manual", "ask"]


def test_each_rule_lies_in_the_folder_of_its_section_in_the_docs():
    page = (Path(__file__).parents[3] / "docs" / "findings.md").read_text(encoding="utf-8")
    documented = {
        f"{section.split()[0].lower()}/{name.replace('-', '_')}.py"
        for section in page.partition("## Rules")[2].partition("\n## ")[0].split("\n### ")[1:]
        for name in re.findall(r"^\| `([a-z-]+)` \|", section, re.M)
    }
    files = [
        p
        for p in Path(rules.__file__).parent.glob("*/[a-z]*.py")
        if p.stem not in ("causes", "load_failures", "troubles")
    ]
    files = [path for path in files if path.parent.name != "errors"]  # those are by kind, not by rule
    assert {f"{path.parent.name}/{path.name}" for path in files} == documented


@pytest.mark.parametrize(
    ("origin", "stamp", "is_decided"),
    [
        ("environment", None, True),
        ("report", None, True),
        ("log", "stamp", False),
    ],
)
def test_the_origin_of_facts_says_whether_an_absent_fault_is_ruled_out(origin, stamp, is_decided):
    facts = Facts(Fingerprint(stamp=stamp), origin=origin)
    assert ("torch-shadowed" not in diagnose(facts).unknown) == is_decided


def test_a_variable_that_the_launcher_may_set_is_not_called_unset():
    def unsure(rule, name):
        facts = CASES[rule][0]
        return diagnose(replace(facts, launch=replace(facts.launch, unknown=(name,))))

    (finding,) = unsure("hsa-override", "HSA_OVERRIDE_GFX_VERSION").findings
    assert (finding.severity, "may or may not be set" in finding.evidence[0]) == ("warning", True)
    assert "miopen-disabled" in unsure("miopen-disabled", "COMFYUI_ENABLE_MIOPEN").unknown
    assert "miopen-defaults" in unsure("miopen-defaults", "PYTORCH_MIOPEN_SUGGEST_NHWC").unknown


@pytest.mark.parametrize(("slower", "also"), [(["conv3d-video"], []), (["conv3d-video", "conv2d-vae"], ["slowdown"])])
def test_the_note_on_video_takes_in_only_the_slowness_that_comfyui_avoids(slower, also):
    shifts = tuple(Shift(name, 1e-3, 4e-3) for name in slower)
    facts = replace(machine(torch="2.9.1+cu128", app="comfyui"), baseline=Comparison(WHEN, shifts))
    assert rules_of(facts) == [*also, "cudnn-outdated"]


def test_a_failed_fix_is_known_again_after_storing_has_taken_a_password_out_of_it():
    node = Part("node", "Video", **NO_AV, wanted=("av",), unused_lines=("-i https://me:hunter2@example.invalid/",))
    facts = with_parts(APP, node)
    finding = only_finding(facts)
    stored = database.encoded(FailedFix(finding.rule, finding.basis, finding.fixes[0].action, "It crashed."))
    assert "hunter2" not in stored
    assert only_finding(facts, failed_fixes=(codec.loads(FailedFix, stored),)).fixes[-1].has_failed


def test_an_error_of_the_app_check_gets_the_cure_that_is_known_for_pasted_text():
    error = AppError("error", "ImportError: libGL.so.1: cannot open shared object file: No such file or directory")
    finding = only_finding(with_parts(APP, Part("node", "Video", "fails", error, worked=True)))
    assert "libgl" in " ".join(step for fix in finding.fixes[:2] for step in fix.steps).lower()
