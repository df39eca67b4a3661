"""The first advice for each kind of failure. The cases are model-labelled; an address credits the report behind one."""

import re
from pathlib import Path

import pytest

import torchkeeper
from tests.benchmarks.pastes import advice_in
from tests.workflows.explain.logs import APP, NODE, PIP, PORTABLE, at_start, in_job, in_node, package, traceback
from tests.workflows.explain.test_errors import commands, findings_in, no_module, no_name, only_finding
from torchkeeper.knowledge import signatures

PINNED, ASYNC, DYNAMIC = "Enabled pinned memory 9.0", "Using async weight offloading", "DynamicVRAM support detected"
PAUSE = f"{PORTABLE}>pause\nPress any key to continue . . .\n"
NAN = rf"{APP}\nodes.py:16: RuntimeWarning: invalid value encountered in cast"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB."
FORGE = "Version: neo\nLaunching Web UI with arguments: {}\n"


def start(*features, options="", version="0.33.0", nodes=()):
    return "\n".join(
        [
            rf"{PORTABLE}>.\python_embeded\python.exe -s ComfyUI\main.py {options}",
            "pytorch version: 2.9.1+cu130\nSet vram state to: NORMAL_VRAM",
            *features,
            f"ComfyUI version: {version}\nImport times for custom nodes:",
            *(rf"   0.1 seconds: {APP}\custom_nodes\{node}" for node in nodes),
            "Starting server\n",
        ]
    )


def job(step, total, model="Flux", steps=4, loading=""):
    sampling = f"{int(step * steps) // 60:02}:{int(step * steps) % 60:02}"
    bar = f"100%|####| {steps}/{steps} [{sampling}<00:00, {step:.2f}s/it]"
    return f"got prompt\nRequested to load {model}\n{loading}\n{bar}\nPrompt executed in {total:.2f} seconds\n"


def in_app(error, *frames):
    """A job that fails with no node's frame."""
    heading = f"got prompt\n!!! Exception during processing !!! {error.partition(': ')[2]}\n"
    return heading + traceback(error, (rf"{APP}\execution.py", "process_inputs"), *frames)


SAMPLER = (rf"{APP}\comfy\ldm\flux\model.py", "_forward")
BAD_CALL = "TypeError: forward_orig() got an unexpected keyword argument 'zero_index'"

# The text; the rule; words of the title; the first fix's summary.
CURES = {
    "a black picture": (  # https://github.com/Comfy-Org/ComfyUI/issues/13166
        start(options="--use-sage-attention") + NAN,
        "bad-picture",
        "black",
        "Start without --use-sage-attention",
    ),
    "a black picture with no speed-up to blame": (start() + NAN, "bad-picture", "black", "Turn off the speed-ups"),
    "Forge Neo uses SageAttention unasked": (
        FORGE.format("") + "Using SageAttention\nprocessing.py:9: RuntimeWarning: invalid value encountered in cast",
        "bad-picture",
        "black",
        "Start with --disable-sage",
    ),
    "pinned memory fails, and shows as a full card": (  # https://github.com/Comfy-Org/ComfyUI/issues/14250
        start(PINNED)
        + in_app("RuntimeError: HostBuffer.read_file_slice failed")
        + "\nDuring handling of the above exception, another exception occurred:\n\n"
        + traceback(OOM, (rf"{APP}\execution.py", "execute")),
        "gpu-error",
        "pinned memory",
        "Start with --disable-pinned-memory",
    ),
    "a dialog that only ComfyUI shows": (
        "MemoryError: VBAR allocation failed",
        "gpu-error",
        "ComfyUI's dynamic VRAM",
        "Start with --disable-dynamic-vram",
    ),
    "the start ends before the card is named": (  # https://github.com/Comfy-Org/ComfyUI/issues/11765
        "Checkpoint files will always be loaded safely.\n" + PAUSE,
        "gpu-error",
        "driver",
        "Update the graphics driver",
    ),
    "the start ends among the nodes": (
        "Total VRAM 8 MB\n[Prompt Server] web root: web\n" + PAUSE,
        "unexplained-error",
        "while it loaded the nodes",
        "Start with --disable-all-custom-nodes",
    ),
    "a crash in a job is not the driver's at once": (
        start(DYNAMIC) + f'Fatal Python error: Aborted\n  File "{APP}\\execution.py", line 5 in execute\n',
        "gpu-error",
        "crashed",
        "Start with --disable-dynamic-vram",
    ),
    "each job is slower than the last": (
        start(DYNAMIC) + job(2, 20) + job(40, 170),
        "slow-jobs",
        "get slower",
        "Start with --disable-dynamic-vram",
    ),
    "each job waits for its model": (
        start(DYNAMIC) + job(1, 95) + job(1, 90) + job(1, 92),
        "slow-jobs",
        "loaded anew",
        "Start with --cache-classic",
    ),
    "slow steps of a model that is partly loaded": (  # https://github.com/Comfy-Org/ComfyUI/issues/14253
        start(ASYNC) + job(150, 610, loading="loaded partially; 9 MB usable"),
        "slow-jobs",
        "does not fit",
        "Start with --disable-async-offload",
    ),
    "the app's own package lacks a module": (
        at_start(no_module("comfy_aimdo.vram_buffer")),
        "package-misfit",
        "comfy-aimdo is not the version",
        "Install ComfyUI's requirements",
    ),
    "the app's own package lacks a method": (
        in_app("AttributeError: 'ModelMMAP' object has no attribute 'get_file_handle'", SAMPLER),
        "package-misfit",
        "comfy-aimdo is not the version",
        "Install ComfyUI's requirements",
    ),
    "a leftover trips the package that looks for it": (  # https://github.com/Comfy-Org/ComfyUI/issues/12969
        in_job("AttributeError: module 'tensorflow' has no attribute 'Tensor'", (package("einops"), "fits")),
        "package-misfit",
        "tensorflow is broken",
        "Remove tensorflow",
    ),
    "a package has lost a submodule": (
        in_job(no_module("pixeloe.pixelize")),
        "package-misfit",
        "pixeloe does not work with Paint-Nodes",
        "Update Paint-Nodes",
    ),
    "so has one that no table knows": (
        in_job(no_module("sparkle.fx")),
        "package-misfit",
        "sparkle is not the version",
        "Update Paint-Nodes",
    ),
    "a new model class means an old library": (
        in_node(no_name("PainterForCausalLM", "transformers")),
        "package-misfit",
        "transformers is too old",
        "Update transformers",
    ),
    "the app calls a node's outdated copy": (
        in_job(BAD_CALL, SAMPLER, (package("torch", r"_dynamo\eval_frame.py"), "_fn")),
        "code-mistake",
        "Paint-Nodes: it was made for another version of ComfyUI",
        "Update Paint-Nodes",
    ),
    "and that node has no frame": (  # https://github.com/bryanmcguire/comfyui-flux2fun-controlnet/issues/11
        start(nodes=("Paint-Nodes", "Flux-Helper", "ComfyUI-TeaCache")) + in_app(BAD_CALL, SAMPLER),
        "code-mistake",
        "a node has probably replaced",
        "Update Flux-Helper and ComfyUI-TeaCache",
    ),
    "the workflow has inputs that the node lacks": (
        in_app("TypeError: Paint.run() got an unexpected keyword argument 'vae'"),
        "code-mistake",
        "other inputs",
        "Add that node to the workflow anew",
    ),
    "an extension is for another fork": (
        traceback("AttributeError: module 'modules.hijack' has no attribute 'A'", "/webui-forge/extensions/e/a.py"),
        "code-mistake",
        "made for another version of Forge",
        "Update Forge and e together",
    ),
    "a saved setting has another form": (  # https://github.com/lllyasviel/stable-diffusion-webui-forge/issues/1816
        "File \"/a/modules_forge/ui.py\", line 1, in show\nTABLE.get(opts.dtype)\nTypeError: unhashable type: 'set'",
        "outside-problem",
        "saved setting dtype",
        "Remove dtype from config.json",
    ),
    "the launcher was told to install nothing": (
        FORGE.format("--skip-install") + traceback(no_module("psutil"), "/a/launch.py"),
        "package-missing",
        "psutil",
        "Start without --skip-install",
    ),
    "Forge Neo finds no card": (
        FORGE.format("") + "RuntimeError: PyTorch is not able to access CUDA",
        "gpu-unavailable",
        "cannot reach",
        "Update the graphics driver",
    ),
    "the card is lost after sleep": ("RuntimeError: CUDA unknown error", "gpu-unavailable", "reach", "Restart the PC"),
    "only a dialog's message": (
        "wrapper() takes 4 positional arguments but 7 were given",
        "code-mistake",
        "outdated copy",
        "Update your nodes",
    ),
    "a node logs the real error, and raises a vague one": (
        "got prompt\nLoading failed: No module named 'librosa'\n"
        + traceback("RuntimeError: no", (rf"{NODE}\a.py", "run")),
        "package-missing",
        "Paint-Nodes: librosa is not installed",
        "Install librosa",
    ),
    "a value that a newer app has": (
        "Value not in list\ntype: 'painter' not in (list of length 23)",
        "model-unusable",
        "no painter",
        "Update ComfyUI",
    ),
    "an unknown error with advice of its own": (
        in_job("ValueError: The mask is empty. Connect a mask first."),
        "unexplained-error",
        "not known",
        "Follow the error's own advice",
    ),
    "a traceback that ends in the job loop blames nobody": (
        in_app("TimeoutError: too late"),
        "unexplained-error",
        "A job fails: the cause is not known",
        "Update the custom node",
    ),
}


@pytest.mark.parametrize("name", CURES)
def test_the_first_advice(name):
    text, rule, words, summary = CURES[name]
    finding = only_finding(text)
    assert finding.rule == rule and words in finding.title and finding.fixes[0].summary.startswith(summary), finding


@pytest.mark.parametrize(
    "text",
    [
        start(PINNED, DYNAMIC, "Using sage attention") + job(3, 30) + job(3, 14) + job(3, 15),
        start(DYNAMIC) + job(1, 6, "SDXL") + job(9, 60, "WAN21"),
        start(DYNAMIC) + job(1, 6) + job(1, 55, steps=50),
        start() + PAUSE,
    ],
    ids=["steady", "another model", "more steps", "closed by hand"],
)
def test_a_healthy_log_gets_no_advice(text):
    assert findings_in(text) == ()


@pytest.mark.parametrize(
    ("log", "is_advised"),
    [
        (start(PINNED), True),
        ("got prompt\n", True),
        (start(), False),
        (start(PINNED, version="0.3.64"), False),
        (start(PINNED, options="--disable-pinned-memory"), False),
        (FORGE.format(""), False),
    ],
    ids=["in use", "start not shown", "not in use", "app too old", "given already", "another app"],
)
def test_an_option_is_advised_only_where_it_exists_and_changes_something(log, is_advised):
    assert ("--disable-pinned-memory" in advice_in(findings_in(log + OOM))) == is_advised


@pytest.mark.parametrize(
    ("log", "place"),
    [
        (start(DYNAMIC), ".bat file"),
        ("ComfyUI Path: D:\\Comfy-Desktop\\ComfyUI\n", "Desktop's settings"),
        ("ComfyUI Path: D:\\StabilityMatrix\\Packages\\ComfyUI\n", "Stability Matrix"),
    ],
)
def test_advice_on_an_option_says_where_it_goes_and_when_to_take_it_out(log, place):
    steps = " ".join(only_finding(log + "RuntimeError: Fault failed: 2").fixes[0].steps)
    assert place in steps and "take it out" in steps


def test_each_listed_option_is_advised_somewhere():
    root = Path(torchkeeper.__file__).parent
    files = [*root.glob("diagnose/rules/errors/*.py"), *root.glob("knowledge/signatures.*.toml")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    assert set(re.findall(r'(?:"add |"drop |(?:add|drop)\(case, ")(--[^"]+)"', source)) == set(signatures.flags())


def test_a_failed_build_gets_a_release_with_a_wheel():
    finding = only_finding("pip install -r requirements.txt\nERROR: Failed building wheel for av")
    assert commands(finding) == ["python -m pip install --only-binary av av"]


@pytest.mark.parametrize(
    ("tried", "advised"),
    [("av", r"install -r .*"), (rf'-r "{NODE}\requirements.txt"', "install av")],
)
def test_the_command_that_has_just_failed_is_not_advised(tried, advised):
    text = f"{PIP} install {tried}\nerror: the index is down\n" + in_node(no_module("av"))
    (command,) = commands(only_finding(text))
    assert re.fullmatch(advised, command.removeprefix(f"{PIP} "))


def test_a_library_that_has_moved_on_is_not_updated_further():
    error = "AttributeError: 'Painter' object has no attribute '_hook'"
    finding = only_finding(in_job(error, (package("transformers", "modeling_utils.py"), "__init__")))
    assert commands(finding) == [f'{PIP} install "transformers<5"']


def test_the_xformers_that_is_there_is_not_installed_again():
    text = "pytorch version: 2.8.0+cu128\nxformers version: 0.0.32.post2\nxFormers can't load C++/CUDA extensions"
    assert commands(only_finding(text)) == ["python -m pip uninstall xformers"]


def test_torchcodec_is_pinned_to_torch_and_ffmpeg_is_named():
    advice = advice_in(findings_in(start() + in_job(no_module("torchcodec"))))
    assert "torchcodec>=0.8,<0.10" in advice and "FFmpeg" in advice


def test_an_import_that_was_logged_and_survived_is_a_note():
    finding = only_finding("[Paint] import failed: No module named 'librosa'\n" + start())
    assert (finding.rule, finding.severity) == ("package-missing", "info")


def test_a_reason_with_no_stage_still_says_whose_it_is():
    assert only_finding("main.py: error: unrecognized arguments: --a").title.startswith("The app fails: it does not")
