"""Cuts conda-forge's Windows Python down to a private, self-contained runtime."""

import shutil
from pathlib import Path

PYTHON_VERSION = "3.11"  # later ones call functions that Wine 8 lacks, so the installer could not be tested there
PACKAGES = Path("Lib", "site-packages")

_STEM = "python" + PYTHON_VERSION.replace(".", "")
_UNUSED = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "test", "tests", "idlelib", "lib2to3", "ensurepip", "venv", "pydoc_data"),
    *("tkinter", "turtle*", "msilib", "_tkinter.pyd", "_msi.pyd", "_test*.pyd", "*_test.pyd", "xxlimited*", "*.ico"),
)
_PART_OF_WINDOWS = ("api-ms-win-", "ucrtbase")


def copy_python(conda: Path, folder: Path) -> None:
    for name in ("Lib", "DLLs"):
        shutil.copytree(conda / name, folder / name, ignore=_UNUSED)
    for name in ("python.exe", "pythonw.exe", "python3.dll", f"{_STEM}.dll"):
        shutil.copyfile(conda / name, folder / name)
    # With this file, and no `import site` in it, Python ignores PYTHONPATH, the registry and the user's packages.
    (folder / f"{_STEM}._pth").write_bytes(b"Lib\r\nDLLs\r\nLib\\site-packages\r\n")


def tidy_packages(folder: Path) -> None:
    """Drops what names the build machine: scripts for its Python, and the wheel's path."""
    packages = folder / PACKAGES
    shutil.rmtree(packages / "bin")
    for path in (packages / ".lock", *packages.glob("*.dist-info/direct_url.json"), *packages.glob("*/uv_*.json")):
        path.unlink(missing_ok=True)


def copy_libraries(conda: Path, folder: Path) -> set[str]:
    """Puts every DLL that a bundled binary names, the Visual C++ runtime among them, beside python.exe.

    Returns the names of all the DLLs there.
    """
    offered = {
        path.name.lower(): path
        for path in (*conda.glob("Library/bin/*.dll"), *conda.glob("*.dll"))
        if not path.name.startswith(_PART_OF_WINDOWS) and not (folder / path.name).exists()
    }
    pending = [*folder.glob("*.exe"), *folder.rglob("*.dll"), *folder.rglob("*.pyd")]
    while pending:
        content = pending.pop().read_bytes().lower()
        for name in [name for name in offered if f"{name}\0".encode() in content]:
            source = offered.pop(name)
            pending.append(shutil.copyfile(source, folder / source.name))
    return {path.name for path in folder.glob("*.dll")}
