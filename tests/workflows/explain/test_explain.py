import html
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchkeeper.errors import BadInput
from torchkeeper.workflows.explain import MAX_BYTES, explain_all

SAMPLES = {path.stem: path.read_text(encoding="utf-8") for path in Path(__file__).with_name("samples").glob("*.txt")}
EXPECTED = {
    "collect_env": ("2.5.1+cu124", "9.1.0", []),
    "config_show": ("1.13.1", "8.5.0", ["cudnn-outdated"]),
    "comfyui_pascal": ("2.10.0+cu130", None, ["arch-unsupported"]),
    "comfyui_radeon": ("2.10.0+rocm7.1", None, ["miopen-disabled"]),
    "a1111_xformers": ("2.4.1+cu124", None, ["companion-mismatch"]),
    "pip_list": ("2.1.2+cu121", None, ["numpy-abi"]),
}
HEALTHY = SAMPLES["collect_env"]
CPU_BUILD = "pytorch version: 2.4.1+cpu\nGPU: RTX 4090\n"


def explain(text):
    (check,) = explain_all(text if isinstance(text, bytes) else text.encode())
    return check


def rules_of(text):
    return [finding.rule for finding in explain(text).result.findings]


def each_line(form):
    return lambda text: "\n".join(form.format(line) for line in text.split("\n"))


SAVED_AS = {
    "as printed": lambda text: text,
    "PowerShell's >": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "quoted twice": each_line("> > {}"),
    "fenced among prose": lambda text: f"Hi! My images are odd.\n\n```text\n{text}```\nAny ideas? Thanks",
    "in backticks": lambda text: f"`{text.strip()}`",
    "coloured": each_line("\x1b[1;32m{}\x1b[0m"),
    "from a web page": lambda text: html.escape(text).replace(" ", "&nbsp;").replace("\n", "<br>"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "a word processor": lambda text: text.replace("'", "\u2019").replace(" - ", " \u2013 ").replace("--", "\u2014"),
    "PowerShell's errors": each_line("python.exe : {}"),
    "double spaced": each_line("{}\n"),
    "journalctl": each_line("Mar 04 18:20:13 tower python[4242]: {}"),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_reads_the_same_however_it_was_saved(name, form):
    check = explain(SAVED_AS[form](SAMPLES[name]))
    result = check.result
    assert (result.torch.version, result.cudnn, [finding.rule for finding in result.findings]) == EXPECTED[name]
    assert check.facts.hardware == explain(SAMPLES[name]).facts.hardware
    assert check.facts.launch == explain(SAMPLES[name]).facts.launch


def test_another_environments_conda_list_is_ignored():
    assert "torchaudio" not in explain(HEALTHY).facts.fingerprint.packages


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({"RTX 4090": "RTX 5090"}, ["arch-unsupported"]),
        ({"535.183.01": "470.256.02", "available: True": "available: False"}, ["driver-too-old"]),
        ({"available: True": "available: False"}, ["gpu-unavailable"]),
        ({"+cu124": "+cpu", "PyTorch: 12.4": "PyTorch: None"}, ["cpu-build"]),
        ({"+cu124": "", "PyTorch: 12.4": "PyTorch: Could not collect"}, ["cpu-build"]),
        ({"+cu124": "+rocm6.2", "available: True": "available: False"}, ["wrong-vendor-build"]),
        ({"0.20.1": "0.19.1"}, ["companion-mismatch"]),
        ({"LAZY": "EAGER"}, ["debug-variable"]),
        (
            {"2.5.1+cu124": "N/A", "[pip3] torch==2.5.1\n": "", "[conda] pytorch": "[conda] x", "12.4": "N/A"},
            ["torch-missing"],
        ),
        ({"GPU 0: NVIDIA": "\nGPU 0: NVIDIA GeForce GT 710\nGPU 1: NVIDIA"}, []),
    ],
)
def test_faults_in_collect_env(changes, rules):
    text = HEALTHY
    for old, new in changes.items():
        text = text.replace(old, new)
    assert rules_of(text) == rules


def test_an_unknown_card_gives_unknown():
    result = explain(HEALTHY.replace("RTX 4090", "RTX 9999")).result
    assert result.findings == ()
    assert "arch-unsupported" in result.unknown


def test_config_prints_cudnn_9_in_the_old_encoding():
    text = "  - CUDA Runtime 12.8\n  - CuDNN 91.0.2  (built against CUDA 12.9)\n    - Built with CuDNN 90.8"
    cudnn = explain(text).facts.fingerprint.cudnn
    assert (cudnn.version, cudnn.compiled) == ("9.10.2", "9.8.0")


def test_a_leftover_cudnn_package_is_not_the_one_a_bundling_torch_uses():
    assert rules_of("torch==2.0.1+cu118\nnvidia-cudnn-cu11==8.5.0.96\nGPU: RTX 4090") == []
    assert rules_of("PyTorch version: 2.0.1+cu117\nnvidia-cudnn-cu11==8.5.0.96\nGPU: RTX 4090") == ["cudnn-outdated"]
    assert rules_of("PyTorch version: 2.0.1+cu117\nnvidia-cudnn-cu11==8.7.0.84\nGPU: RTX 4090") == []


WARNING = (
    "NVIDIA GeForce RTX 5070 with CUDA capability sm_120 is not compatible with the current PyTorch installation.\n"
    "The current PyTorch install supports CUDA capabilities sm_50 sm_86 sm_90"
)
NEW_WARNING = (
    "UserWarning: Found GPU0 Tesla V100 which is of compute capability (CC) 7.0.\n"
    "- 7.5 which supports hardware CC >=7.5,<8.0\n- 12.0 which supports hardware CC >=12.0,<13.0"
)
RANGE_WARNING = (
    "Found GPU0 {} which is of cuda capability {}.\n"
    "Minimum and Maximum cuda capability supported by this version of PyTorch is\n(8.0) - (12.0)"
)
RADEON = "OS: Linux\nPyTorch version: 2.3.1+rocm6.0\nSegmentation fault (core dumped)\nGPU models and configuration: "
NO_CARD = "GPU: RTX 2070\nRuntimeError: No CUDA GPUs are available\n"


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        (WARNING, ["arch-unsupported"]),
        (WARNING + " compute_90", ["ptx-jit"]),
        (WARNING + " compute_37\nRuntimeError: CUDA error: no kernel image is available", ["arch-unsupported"]),
        ("GPU 0: GTX 1080\nGPU 1: RTX 3090\ntorch: 2.11.0+cu130\n" + RANGE_WARNING.format("GTX 1080", "6.1"), []),
        (
            "torch: 2.5.1+cu124\nGPU 0: RTX 3090\n" + WARNING.partition("\n")[0].replace("5070", "5080"),
            ["arch-unsupported"],
        ),
        (">>> torch.__version__\n'2.7.1+cu126'\n'NVIDIA GeForce RTX 5090'", ["arch-unsupported"]),
        ("torch 2.0.1\nnvidia-cuda-runtime-cu11 11.7.99\nGPU: RTX 4090", ["cudnn-outdated"]),
        (NEW_WARNING, ["arch-unsupported"]),
        (RANGE_WARNING.format("Quadro P2000", "6.1"), ["arch-unsupported"]),
        (RANGE_WARNING.format("NVIDIA GB10", "12.1"), []),
        ("A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.2.6 as it may crash.", ["numpy-abi"]),
        ("Here is what I get: AssertionError: Torch not compiled with CUDA enabled", ["cpu-build"]),
        (
            "Platform: Darwin\nPyTorch version: 2.5.1\nAssertionError: Torch not compiled with CUDA enabled",
            ["unexplained-error"],
        ),
        ("Using directml with device:\npytorch version: 2.4.1+cpu\nGPU: Radeon RX 6600", []),
        (CPU_BUILD + "Launching Web UI with arguments: --use-cpu all --no-half", []),
        (CPU_BUILD + 'export COMMANDLINE_ARGS="--use-cpu interrogate"', ["cpu-build"]),
        ("pytorch version: 2.3.1+cu118\nDevice: cuda:0 AMD Radeon RX 6800 [ZLUDA] : native", []),
        ("GPU: RX 7900 XT\nRuntimeError: Found no NVIDIA driver on your system.", ["wrong-vendor-build"]),
        (RADEON + "AMD Radeon RX 6600 (gfx1032)", ["hsa-override"]),
        (RADEON + "AMD Radeon RX 6600 (gfx1030)", ["torch-broken"]),
        (NO_CARD + "set CUDA_VISIBLE_DEVICES=2", ["debug-variable"]),
        (NO_CARD + "set CUDA_VISIBLE_DEVICES=\nREM set CUDA_LAUNCH_BLOCKING=1", ["gpu-unavailable"]),
        ("    from torch._C import *  # noqa: F403\n    ^^^^^^\nImportError: libcudnn.so.9: gone", ["torch-broken"]),
    ],
)
def test_fragments(text, rules):
    assert rules_of(text) == rules


def test_an_error_on_a_card_that_torch_covers_is_put_down_to_an_extension():
    (finding,) = explain(HEALTHY + "RuntimeError: CUDA error: no kernel image is available").result.findings
    assert finding.title.startswith("An extension has no code")


@pytest.mark.parametrize(
    "prose",
    [
        "Last week I had RuntimeError: CUDA error: no kernel image is available, but not any more.",
        'The wiki lists "Driver/library version mismatch" as a common cause.',
        "Could this be the operator torchvision::nms does not exist problem?",
        "If you see xFormers can't load C++/CUDA extensions, reinstall it.",
        "Somebody said to try CUDA_LAUNCH_BLOCKING=1",
        "For debugging consider passing\nCUDA_LAUNCH_BLOCKING=1",
    ],
)
def test_talk_about_an_error_is_not_the_error(prose):
    assert rules_of(f"{prose}\n{HEALTHY}") == []


def test_several_formats_about_one_torch_add_up():
    text = "pytorch version: 2.1.2+cu121\nDevice: cuda:0 NVIDIA GeForce RTX 5060 Ti : native\n" + SAMPLES["pip_list"]
    assert rules_of(text) == ["arch-unsupported", "numpy-abi"]


def test_two_torches_in_one_thread_do_not_mix():
    checks = explain_all((HEALTHY + SAMPLES["comfyui_pascal"]).encode())
    assert [(check.facts.platform, len(check.result.findings)) for check in checks] == [("linux", 0), ("windows", 1)]


def test_fixes_become_steps_to_take():
    (fix,) = explain(SAMPLES["comfyui_pascal"]).result.findings[0].fixes
    assert fix.safety == "manual"
    assert "torch==2.10.0+cu126 torchvision torchaudio" in fix.steps[-1]
    (fix,) = explain(SAMPLES["comfyui_radeon"]).result.findings[0].fixes
    assert fix.steps[0].endswith("export COMFYUI_ENABLE_MIOPEN=1")
    (fix,) = explain("OS: Windows\ntorch: 1.13.1+cu117\nGPU: RTX 4090").result.findings[0].fixes
    assert "nvidia-cudnn-cu11>=8.7,<9" in fix.steps[1]
    assert "torch/lib" in fix.steps[2]
    (fix,) = explain("torch==2.4.1+cu121\ntorchvision==0.18.0").result.findings[0].fixes
    assert fix.steps[-1].endswith("/cu121")


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(" \r\n".encode("utf-16"), "empty", id="blank"),
        pytest.param(b"My torch is slow. Please help!", "Nothing in the text", id="prose"),
        pytest.param(b"\x89PNG\r\n" + bytes(range(256)), "Nothing in the text", id="screenshot"),
        pytest.param(HEALTHY.encode().ljust(MAX_BYTES + 1), "2 MB", id="too long"),
        pytest.param(b"".join(b"PyTorch version: 2.%d\n" % n for n in range(200)), "100 environments", id="too many"),
    ],
)
def test_unusable_text_is_refused_with_the_reason(raw, reason):
    with pytest.raises(BadInput, match=reason):
        explain_all(raw)


@pytest.mark.parametrize(
    "piece",
    [" ", "a", "1.", "> ", "[WinError 126] ", "libtorchaudio", "GPU 0: ", "CUDA error (", "capability: ", "<p "],
)
def test_time_grows_in_step_with_the_text(piece):
    def seconds(size):
        start = time.process_time()
        explain((HEALTHY + piece * (size // len(piece))).encode())
        return time.process_time() - start

    assert seconds(160_000) < 20 * max(seconds(20_000), 0.03)


LINES = [line for text in (*map(SAMPLES.get, EXPECTED), WARNING, NEW_WARNING, RADEON) for line in text.splitlines()]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(LINES), st.integers(10, 150), st.text(max_size=3)), max_size=25))
def test_shuffled_and_cut_lines_give_a_result_or_a_refusal(pieces):
    raw = "\n".join(line[:length] + noise for line, length, noise in pieces).encode()
    try:
        checks = explain_all(raw)
    except BadInput as error:
        assert "collect_env" in str(error)
    else:
        assert all(fix.safety == "manual" for c in checks for finding in c.result.findings for fix in finding.fixes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_an_error_in_chinese_is_found_in_any_encoding_and_quoted_whole_from_unicode(encoding):
    error = 'OSError: [WinError 126] 找不到指定的模块。 Error loading "C:\\ai\\torch\\lib\\fbgemm.dll"'
    (check,) = explain_all(f"Traceback (most recent call last):\n{error}\n".encode(encoding))
    (finding,) = check.result.findings
    assert finding.rule == "vc-runtime"
    assert finding.evidence == (error,) or encoding == "gbk"
