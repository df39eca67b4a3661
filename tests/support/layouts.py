"""Environments that only look like one."""


def lay_out(prefix, kind="venv", windows=True, torch=True):
    """The files that mark an environment. Nothing here could be run."""
    site = prefix / ("Lib/site-packages" if windows else "lib/python3.11/site-packages")
    python = "bin/python"
    if windows:
        python = "Scripts/python.exe" if kind == "venv" else "python.exe"
    mark = {"venv": "pyvenv.cfg", "conda": "conda-meta/history", "embedded": "python311._pth", "system": python}[kind]
    touch(prefix, python, mark)
    touch(site, "torch/version.py" if torch else "pillow/__init__.py")
    return prefix


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
