"""AUTOMATIC1111's Stable Diffusion web UI. Source: its modules/cmd_args.py."""

from torchkeeper.knowledge._apps.profile import App, full_precision, piece_by_piece, try_without

# Its forks have these too.
SCRIPTS = ("environment", "webui-user", "webui.settings")
ENTRY_SCRIPTS = ("launch.py", "webui.py")
LOW_MEMORY_SWITCHES = {
    **piece_by_piece("--lowvram"),
    **try_without("--medvram", "keeps only one part of the model on the card at a time", "jobs run out of memory"),
}

APP = App(
    "a1111",
    "A1111",
    markers=(("launch.py", "webui.py"), ("webui-user.bat",), ("webui-user.sh",)),
    scripts=SCRIPTS,
    entry_scripts=ENTRY_SCRIPTS,
    environment_folders=("system/python",),
    other_device_options=("--use-cpu",),
    slow_switches={**LOW_MEMORY_SWITCHES, **full_precision("--no-half")},
    log_signs=r"^Launching Web UI with arguments|^Commit hash: [0-9a-f]{40}",
)
