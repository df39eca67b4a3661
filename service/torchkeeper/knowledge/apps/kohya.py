"""kohya_ss, the trainer. Sources: its kohya_gui.py, gui.sh and setup/validate_requirements.py."""

from torchkeeper.knowledge.apps.profile import App, Code, Nodes, Trait

APP = App(
    "kohya",
    "kohya_ss",
    markers=(("kohya_gui.py",), ("kohya_gui",), ("gui.bat", "setup.bat")),
    scripts=("gui",),
    entry_scripts=("kohya_gui.py",),
    guard_misses=("kohya_ss itself, when it is started by gui-uv or finds uv installed.",),
    log_signs=r"Kohya_ss GUI|[\\/]kohya_ss[\\/]",
    code=Code(
        "kohya_gui.py",
        windows_requirements="requirements_windows.txt",
        torch_requirements=(
            ("windows", "", "requirements_pytorch_windows.txt"),
            ("linux", "rocm", "requirements_linux_rocm.txt"),
            ("linux", "", "requirements_linux.txt"),
        ),
        nodes=(Nodes("sd-scripts", "*train_network.py", is_built_in=True, is_on_path=True, runs_apart=True),),
        other_modules=("kohya_gui", "library", "networks", "setup_common"),
        noun="training script",
        version=Trait(".release", r"v?(\d[\w.-]*)"),
        not_code=("models", "dataset", "outputs", "logs", "config.toml"),
        installs_requirements=True,
        mends_dependencies=True,
        skips_installing=("--noverify",),
        launcher_provides=("torch", "torchvision", "xformers", "bitsandbytes", "tensorboard", "tensorflow"),
    ),
)
