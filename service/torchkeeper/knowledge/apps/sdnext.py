"""SD.Next, a fork of A1111.

Sources: its modules/cmd_args.py, modules/rocm.py, modules/extensions.py, launch.py and installer.py.
"""

from dataclasses import replace

from torchkeeper.knowledge.apps import a1111
from torchkeeper.knowledge.apps.profile import App, card_option
from torchkeeper.knowledge.apps.settings import OVERRIDE, VISIBLE_HIP, ChipSetting, OwnSettings, Setup, card_by_number

_OVERRIDES = (
    ChipSetting(r"gfx10(?!30)", {OVERRIDE: "10.3.0"}),
    ChipSetting(r"gfx11(?!00)", {OVERRIDE: "11.0.0"}),
)


def _own_settings(setup: Setup) -> OwnSettings:
    """Its tuning of the allocator is left out: under the check's small memory limit that would bend the timings."""
    own = card_by_number(setup, a1111.CARD_OPTION)
    if setup.torch.backend != "rocm":
        return own
    defaults = {"MIOPEN_FIND_MODE": "2", "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL": "1"}
    number = int(own.card_option.split()[1]) if own.card_option else setup.first_discrete
    if setup.platform != "windows":
        chips = [card.gfx or "" for card in setup.cards[number : number + 1]]
        defaults |= next((setting.variables for setting in _OVERRIDES if setting.fits(chips)), {})
    if own.card_option or len(setup.cards) < 2:
        return replace(own, defaults=defaults)
    asked = VISIBLE_HIP if setup.platform == "windows" else None
    return OwnSettings({**defaults, VISIBLE_HIP: str(number)}, asks_torch_for=asked)


APP = App(
    "sdnext",
    "SD.Next",
    markers=(("installer.py", "webui.py"),),
    scripts=a1111.SCRIPTS,
    entry_scripts=a1111.ENTRY_SCRIPTS,
    inner_launchers=a1111.INNER_LAUNCHERS,
    options_variable=a1111.OPTIONS_VARIABLE,
    other_device_options=("--use-cpu", "--use-directml"),
    slow_switches=a1111.LOW_MEMORY_SWITCHES,
    option_readers={"--use-cpu": a1111.read_use_cpu, **card_option(a1111.CARD_OPTION)},
    own_settings=_own_settings,
    guard_sees=a1111.GUARD_SEES,
    guard_misses=("SD.Next itself, when it is started with --uv.",),
    log_signs=r"Starting SD\.Next|(?i:app=sd\.?next|[\\/]sd[._]?next[\\/])",
    code=replace(
        a1111.CODE,
        requirements="requirements.txt",
        other_modules=(*a1111.CODE.other_modules, "installer", "pipelines"),
        nodes=(
            *a1111.CODE.nodes[:-1],
            replace(a1111.CODE.nodes[-1], off_by=("all", "user", "--safe"), moved_by="--extensions-dir"),
        ),
        always_off=(
            "sd-webui-controlnet",
            "multidiffusion-upscaler-for-automatic1111",
            "a1111-sd-webui-lycoris",
            "Lora",
            "sd-webui-animatediff",
            "stable-diffusion-webui-rembg",
            "sd-extension-framepack",
            "sd-extension-nudenet",
            "sd-extension-promptgen",
        ),
        settings_option="--config",
        version=None,  # it goes by its commit
        launcher_provides=(
            "torch",
            "torchvision",
            "gradio",
            "transformers",
            "diffusers",
            "compel",
            "onnx",
            "onnxruntime",
        ),
        skips_installing=("--skip-all", "--skip-requirements"),
    ),
)
