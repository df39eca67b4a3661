"""SD.Next, a fork of A1111. Sources: its modules/cmd_args.py, launch.py and installer.py."""

from dataclasses import replace

from torchkeeper.knowledge._apps import a1111
from torchkeeper.knowledge._apps.profile import App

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
    option_readers={"--use-cpu": a1111.read_use_cpu},
    guard_sees=a1111.GUARD_SEES,
    guard_misses=("SD.Next itself, when it is started with --uv.",),
    log_signs=r"Starting SD\.Next|(?i:app=sd\.?next|[\\/]sd[._]?next[\\/])",
    code=replace(
        a1111.CODE,
        requirements="requirements.txt",
        other_modules=(*a1111.CODE.other_modules, "installer", "pipelines"),
        launcher_provides=(
            *("torch", "torchvision", "gradio", "transformers", "diffusers", "compel"),
            *("onnx", "onnxruntime"),
        ),
        skips_installing=("--skip-all", "--skip-requirements"),
    ),
)
