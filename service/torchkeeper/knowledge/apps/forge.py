"""Forge, a fork of A1111, and its own fork Forge Neo.

Sources: webui.sh, backend/args.py, modules/launch_utils.py, and config.py, forge_version.py, initialization.py and
uv_hook.py in modules_forge.
"""

from dataclasses import replace

from torchkeeper.knowledge.apps import a1111
from torchkeeper.knowledge.apps.profile import (
    App,
    Trait,
    Use,
    card_option,
    full_precision,
    nothing_on_card,
    piece_by_piece,
    try_without,
)
from torchkeeper.knowledge.apps.settings import VISIBLE_CUDA, OwnSettings, Setup
from torchkeeper.knowledge.tables import numbers

_CARD_OPTION = "--gpu-device-id"
_OPTIONS = "backend/args.py"
_ALLOCATOR_ON = "--cuda-malloc"


def _own_settings(setup: Setup) -> OwnSettings:
    card = setup.value_of(_CARD_OPTION)
    is_async = _ALLOCATOR_ON in setup.options and numbers(setup.torch.version) >= (2,) and not setup.has_old_card
    return OwnSettings(
        sets={VISIBLE_CUDA: card} if card else {},
        card_option=f"{_CARD_OPTION} {card}" if card else None,
        allocator_advice=f"Take {_ALLOCATOR_ON} out of Forge's launch options." if is_async else None,
    )


APP = App(
    "forge",
    "Forge",
    markers=(("modules_forge",), ("webui/modules_forge",)),
    scripts=a1111.SCRIPTS,
    entry_scripts=a1111.ENTRY_SCRIPTS,
    inner_launchers=a1111.INNER_LAUNCHERS,
    options_variable=a1111.OPTIONS_VARIABLE,
    environment_folders=("system/python",),
    other_device_options=("--always-cpu", "--cpu", "--directml"),
    slow_switches={
        **try_without(
            "--always-low-vram", "moves the model to the card piece by piece at every step", "jobs run out of memory"
        ),
        **nothing_on_card("--always-no-vram"),
        **try_without("--vae-in-cpu", "decodes every picture on the CPU", "decoding runs out of memory"),
        **full_precision("--all-in-fp32"),
        # Neo's names.
        **piece_by_piece("--lowvram"),
        **nothing_on_card("--novram"),
        **try_without("--cpu-vae", "decodes every picture on the CPU", "decoding runs out of memory"),
        **full_precision("--force-fp32"),
        **try_without("--deterministic", "makes torch use slower methods", "you compare pictures pixel by pixel"),
        **try_without(
            "--autotune",
            "makes the first job at each size stall, and can fill the card; later jobs may gain",
            "you make many pictures of one size",
        ),
    },
    option_readers=card_option(_CARD_OPTION),
    accelerators={
        "sageattention": Use(off=("--disable-sage",), trait="sage"),
        "flash-attn": Use(off=("--disable-flash",), trait="flash"),
        "xformers": Use(off=("--disable-xformers",)),
    },
    traits={"sage": Trait(_OPTIONS, "--disable-sage"), "flash": Trait(_OPTIONS, "--disable-flash")},
    own_settings=_own_settings,
    exports=a1111.EXPORTS,
    guard_sees=a1111.GUARD_SEES,
    uv_options=("--uv", "--uv-symlink", "--uv-local-cache"),
    log_signs=r"^Version: (?:f\d\.\d|neo|classic)|modules_forge|(?i:webui[ _-](?:re)?forge)",
    code=replace(
        a1111.CODE,
        option_files=(*a1111.CODE.option_files, _OPTIONS, "ldm_patched/modules/args_parser.py"),
        paths=("packages_3rdparty", "modules_forge/packages", *a1111.CODE.paths),
        other_modules=(*a1111.CODE.other_modules, "modules_forge", "backend", "ldm_patched", "huggingface_guess"),
        version=Trait("modules_forge/forge_version.py", r"""(?m)^(?:version|release) = ['"](\d.*?)['"]"""),
        always_off=("sd-webui-controlnet", "multidiffusion-upscaler-for-automatic1111", "forge_space_example"),
        launcher_provides=(*a1111.CODE.launcher_provides, "huggingface_guess", "gradio"),
    ),
)
