"""AUTOMATIC1111's Stable Diffusion web UI.

Sources: cmd_args.py, shared_init.py, launch_utils.py, paths.py, extensions.py and scripts.py in its modules folder,
and its webui.sh.
"""

from collections.abc import Iterable
from itertools import takewhile

from torchkeeper.knowledge.apps.profile import (
    App,
    Code,
    Nodes,
    Trait,
    Use,
    card_option,
    full_precision,
    piece_by_piece,
    try_without,
)
from torchkeeper.knowledge.apps.settings import OVERRIDE, ChipSetting, card_by_number

# Its forks have these too.
SCRIPTS = ("environment", "webui-user", "webui.settings")
ENTRY_SCRIPTS = ("launch.py", "webui.py")
INNER_LAUNCHERS = ("webui.bat", "webui.sh")
OPTIONS_VARIABLE = "COMMANDLINE_ARGS"
LOW_MEMORY_SWITCHES = {
    **piece_by_piece("--lowvram"),
    **try_without("--medvram", "keeps only one part of the model on the card at a time", "jobs run out of memory"),
}
GUARD_SEES = ("Extensions' own installers, which use these.",)
CARD_OPTION = "--device-id"
EXPORTS = (
    ChipSetting(r"gfx101|gfx103[0124]", {OVERRIDE: "10.3.0"}),  # Navi 1x and 2x
    # It goes by the name Renoir, which other chips of this kind lack. Beside a real card, a wrong guess would alarm.
    ChipSetting(r"^gfx90c$", {OVERRIDE: "9.0.0"}),
)
_ALL_OFF = ("all", "--disable-all-extensions")
CODE = Code(
    "webui.py",
    "requirements_versions.txt",
    option_files=("modules/cmd_args.py",),
    folders=("", "webui"),
    paths=("repositories/*",),
    only=(("repositories/generative-models", "sgm"),),  # its own "scripts" would hide every extension's
    modules=("launch", "modules"),
    other_modules=("webui", "scripts", "ldm", "sgm", "k_diffusion"),
    nodes=(
        Nodes("scripts", "*.py", is_built_in=True),
        Nodes("extensions-builtin", inside="scripts/*.py", is_built_in=True, is_on_path=True, off_by=_ALL_OFF),
        Nodes(
            "extensions",
            inside="scripts/*.py",
            is_on_path=True,
            helpers=("preload.py",),
            installer="install.py",
            off_by=(*_ALL_OFF, "extra", "--disable-extra-extensions"),
        ),
    ),
    noun="extension",
    settings="config.json",
    settings_option="--ui-settings-file",
    data_option="--data-dir",
    installs_requirements=True,
    launcher_provides=("torch", "torchvision", "clip", "open_clip", "ldm", "sgm", "k_diffusion"),
    skips_installing=("--skip-install", "--skip-prepare-environment"),
    version=Trait("CHANGELOG.md", r"\A\s*## (\d[\w.-]*)"),
    not_code=(
        *("models", "embeddings", "outputs", "output", "log", "tmp", "extensions", "repositories", "config_states"),
        *("config.json", "ui-config.json", "styles.csv", "user.css", "webui-user.bat", "webui-user.sh"),
    ),
)


def read_use_cpu(following: Iterable[str]) -> tuple[str, ...]:
    """It names the modules to move, and only `all` gives up the card. In other apps it stands alone."""
    modules = [word.lower() for word in takewhile(lambda word: word[:1].isalpha(), following)]
    return ("--use-cpu",) if "all" in modules or not modules else ()


APP = App(
    "a1111",
    "A1111",
    markers=(("launch.py", "webui.py"), ("webui-user.bat",), ("webui-user.sh",)),
    scripts=SCRIPTS,
    entry_scripts=ENTRY_SCRIPTS,
    inner_launchers=INNER_LAUNCHERS,
    options_variable=OPTIONS_VARIABLE,
    environment_folders=("system/python",),
    other_device_options=("--use-cpu",),
    slow_switches={**LOW_MEMORY_SWITCHES, **full_precision("--no-half")},
    option_readers={"--use-cpu": read_use_cpu, **card_option(CARD_OPTION)},
    accelerators={"xformers": Use("--xformers")},
    own_settings=lambda setup: card_by_number(setup, CARD_OPTION),
    exports=EXPORTS,
    guard_sees=GUARD_SEES,
    log_signs=r"^Launching Web UI with arguments|^Commit hash: [0-9a-f]{40}|[\\/]stable-diffusion-webui[\\/]"
    r"|[\\/]modules[\\/](?:launch_utils|script_loading|call_queue|sd_models)\.py|^Error loading script: ",
    code=CODE,
)
