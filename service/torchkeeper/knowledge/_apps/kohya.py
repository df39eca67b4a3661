"""kohya_ss, the trainer."""

from torchkeeper.knowledge._apps.profile import App

APP = App(
    "kohya",
    "kohya_ss",
    markers=(("kohya_gui.py",), ("kohya_gui",), ("gui.bat", "setup.bat")),
    scripts=("gui",),
    entry_scripts=("kohya_gui.py",),
)
