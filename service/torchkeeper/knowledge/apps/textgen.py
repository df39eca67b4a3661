"""text-generation-webui."""

from torchkeeper.knowledge.apps.profile import App

APP = App(
    "textgen",
    "text-generation-webui",
    markers=(("one_click.py",), ("installer_files",), ("portable_env",)),
    scripts=("start_windows", "start_linux"),
    entry_scripts=("server.py",),
    inner_launchers=("one_click.py", "webui.py"),  # its newer and its older name
    environment_folders=("portable_env", "installer_files/env"),
    log_signs=r"[\\/]installer_files[\\/]env[\\/]|text-generation-webui",
    other_device_options=("--cpu",),
)
