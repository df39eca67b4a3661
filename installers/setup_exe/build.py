"""Gathers a Windows Python, torchkeeper and its packages, and hands them to NSIS."""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from torchkeeper_setup.program import Runtime, SetupError, run
from torchkeeper_setup.staging import copy_setup_into

from . import notices, runtime

CLONE = Path(__file__).resolve().parents[2]
_NEEDED = {
    "makensis": "On Debian or Ubuntu: sudo apt-get install nsis",
    "micromamba": "It fetches the Windows Python. Put it on PATH; it is a single file.",
}


def _conda_install(prefix: Path, *arguments: str) -> None:
    command = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
    run([*command, "--prefix", prefix, *arguments], f"Could not fetch {arguments[-1]}")


def _find_uv(work: Path) -> str | Path:
    """uv, because pip would pick the dependencies for Linux."""
    if found := shutil.which("uv"):
        return found
    _conda_install(work / "uv", "uv")
    return work / "uv" / "bin" / "uv"


def _gather(work: Path, folder: Path) -> str:
    """Returns torchkeeper's version."""
    conda = work / "conda"
    uv = _find_uv(work)
    print(f"Fetching Python {runtime.PYTHON_VERSION} for Windows...", flush=True)
    _conda_install(conda, "--platform", "win-64", f"python={runtime.PYTHON_VERSION}")
    runtime.copy_python(conda, folder)

    print("Adding torchkeeper and the packages it needs...", flush=True)
    run([uv, "build", "--wheel", "--python", sys.executable, "--out-dir", work, CLONE], "Could not build the wheel")
    (wheel,) = work.glob("*.whl")
    target = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", runtime.PYTHON_VERSION]
    install = [uv, "pip", "install", "--python", sys.executable, "--only-binary", ":all:", "--link-mode", "copy"]
    run([*install, *target, "--target", folder / runtime.PACKAGES, wheel], "Could not install the packages")
    runtime.tidy_packages(folder)
    libraries = runtime.copy_libraries(conda, folder)
    notices.write(folder / "THIRD-PARTY-NOTICES.txt", conda, libraries, folder / runtime.PACKAGES)

    bundled = Runtime(folder)
    copy_setup_into(bundled)
    with_wheel = [uv, "run", "--isolated", "--no-project", "--python", sys.executable, "--with", wheel, "python"]
    run([*with_wheel, "-I", bundled.setup / "draw_icon.py", folder / "torchkeeper.ico"], "Could not draw the icon")
    return wheel.name.split("-")[1]


def build(output_folder: Path) -> Path:
    for program, advice in _NEEDED.items():
        if not shutil.which(program):
            raise SetupError(f"{program} is not installed. {advice}")
    with tempfile.TemporaryDirectory(prefix="torchkeeper-setup-") as scratch:
        work = Path(scratch)
        version = _gather(work, work / "runtime")
        print("Compressing...", flush=True)
        numbers = [*re.findall(r"\d+", version), "0", "0"][:3]
        shutil.copyfile(Path(__file__).with_name("setup.nsi"), work / "setup.nsi")  # its paths are relative to itself
        defines = [f"-DVERSION={version}", f"-DVERSION_NUMBERS={'.'.join(numbers)}.0"]
        run(["makensis", "-V2", "-WX", *defines, work / "setup.nsi"], "makensis failed")
        output_folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(work / "torchkeeper-setup.exe", output_folder / f"torchkeeper-{version}-setup.exe"))


def main() -> int:
    parser = argparse.ArgumentParser(description="Build torchkeeper's installer for Windows.")
    parser.add_argument("--output", type=Path, default=CLONE / "dist", metavar="FOLDER", help="default: dist/")
    try:
        built = build(parser.parse_args().output)
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    print(f"Built {built} ({built.stat().st_size / 1e6:.1f} MB)")
    return 0
