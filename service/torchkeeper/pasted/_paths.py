"""What the paths in a text tell: whose code a file is, where the app lies, and which Python is its own."""

import re
import sys
from collections.abc import Sequence

from torchkeeper.knowledge._apps import APPS
from torchkeeper.knowledge._apps.profile import App
from torchkeeper.model import Frame
from torchkeeper.pasted.search import every, has

_NODE_FOLDERS = "|".join(
    sorted({group.folder for app in APPS if app.code for group in app.code.nodes if not group.is_built_in})
)
_IN_NODE = re.compile(rf"(.{{0,500}}?(?<![^\\/])(?:{_NODE_FOLDERS})[\\/])([^\\/]{{1,200}})")
_IN_PACKAGE = re.compile(r"(.{0,500}(?:site|dist)-packages)[\\/]?(\w{1,100})")
_IN_BUILD = re.compile(r"pip-(?:build-env|install|req-build)-|[\\/](?:builds|sdists)-v\d|pyproject_hooks")
_IN_PYTHON = re.compile(r"(?:^|[\\/](?:[Ll]ib|python3\.\d{1,2}|python3\d{1,2}\.zip)(?=[\\/]))(?=[\\/]?(\w{1,40}))")
# Markdown takes the underscores of __init__.py for emphasis, and the backslash before them for an escape.
_EATEN_INIT = re.compile(r"(?<![\\/_])_{1,2}init_{1,2}\.py$")

_EXECUTABLE = r"((?:[A-Za-z]:\\|/)[^\"\n]{1,300}?[\\/][Pp]ython[\d.]{0,4}(?:\.exe)?)"
_STATED_PYTHON = (
    rf"Python executable: {_EXECUTABLE}$",
    rf"^(?:venv|Command:) \"{_EXECUTABLE}\"",
    rf"^\"?{_EXECUTABLE}\"? (?:-s )?-m pip ",
)
# Quotes do not stop cmd.exe or PowerShell from acting on the first five; the others mark a name that was blanked.
_NOT_FOR_WINDOWS = re.compile(r"[\"%!$`<>|*?]")


def frame_at(path: str, line: str = "", function: str = "") -> Frame:
    separator = "\\" if "\\" in path else "/"
    path = _EATEN_INIT.sub(lambda _: f"{separator}__init__.py", re.sub(r"\\{2,4}", r"\\", path))
    if _IN_BUILD.search(path):
        return Frame("build", path, line=line, function=function)
    if found := _IN_PACKAGE.match(path):
        return Frame("package", path, found[2], found[1], line, function)
    if found := _IN_NODE.match(path):
        return Frame("node", path, found[2].removesuffix(".py"), found[0], line, function)
    is_pythons = any(name in sys.stdlib_module_names for name in _IN_PYTHON.findall(path))
    is_pythons = is_pythons or path.startswith("<") or path.endswith((".pyx", ".pxd", ".pxi"))
    return Frame("python" if is_pythons else "app", path, line=line, function=function)


def is_windows_path(path: str) -> bool:
    return re.match(r"[A-Za-z]:[\\/]", path) is not None


def _usable(path: str) -> bool:
    """Whether it may stand in a command."""
    return not _NOT_FOR_WINDOWS.search(path) if is_windows_path(path) else re.match(r"/[^/<>*]", path) is not None


def _python_beside(site_packages: str) -> str | None:
    if found := re.fullmatch(r"(?i)([a-z]:[\\/].*)[\\/]lib[\\/]site-packages", site_packages):
        # Only a venv keeps it in Scripts: not conda, an embedded Python or the system's.
        is_whole = re.search(
            r"(?i)[\\/](?:c?python[^\\/]*|\w*(?:conda|forge)\d?|(?:envs|installer_files).[^\\/]*)$", found[1]
        )
        prefix = re.sub(r"(?<![\\/])\.venv$", r"\\.venv", found[1]).replace("/", "\\")  # Markdown again
        return prefix + ("\\python.exe" if is_whole else "\\Scripts\\python.exe")
    found = re.fullmatch(r"(/.*)/lib(?:64)?/(python3\.\d{1,2})/(?:site|dist)-packages", site_packages)
    if found is None or found[1].endswith("/.local"):
        return None
    return found[2] if found[1] in ("/usr", "/usr/local") else f"{found[1]}/bin/python"


def read_app_folder(text: str, frames: Sequence[Frame], app: App) -> str | None:
    stated = every(text, r"^ComfyUI Path: (.{3,300})$", r"-m pip install -r \"?(\S.{0,300}?)[\\/]requirements\.txt")
    own = (*app.entry_scripts, "main.py", "launch.py", *(app.code.modules if app.code else ()))
    below = re.compile(rf"(.*?)[\\/](?:{'|'.join(map(re.escape, own))})(?:\.py)?(?:[\\/]|$)")
    # Scripts first: a folder above the app may well be called app or comfy.
    files = sorted(
        (frame.file for frame in frames if frame.owner == "app"), key=lambda file: len(re.split(r"[\\/]", file))
    )
    scripts = [re.split(r"[\\/](?=[^\\/]*$)", file) for file in files]
    inferred = [parts[0] for parts in scripts if parts[1:] and (parts[1] in own or parts[1][:-3] in own)]
    inferred += [re.sub(r"(?:[\\/][^\\/]*){2}$", "", frame.folder) for frame in frames if frame.owner == "node"]
    inferred += [found[1] for file in files if (found := below.match(file))]
    candidates = [*(folder for folder in stated if not _IN_NODE.match(folder)), *inferred]
    return next(filter(_usable, candidates), None)


def read_python(text: str, frames: Sequence[Frame], app_folder: str | None) -> str | None:
    folders = [frame.folder for frame in frames if frame.owner == "package"]
    mentioned = every(text, r"(?:^|[ (\"'])((?:[A-Za-z]:\\|/)(?:(?! [A-Za-z]:\\| /)[^\"'\n():]){1,300}?site-packages)")
    folders += [frame_at(f"{folder}/x").folder for folder in mentioned[:20]]
    candidates = [*every(text, *_STATED_PYTHON), *filter(None, map(_python_beside, dict.fromkeys(folders)))]
    is_portable = has(text, r"python_embeded|windows_portable|Embedded Python: true")
    if app_folder and is_windows_path(app_folder) and is_portable:
        candidates.append(app_folder.rpartition("\\")[0] + "\\python_embeded\\python.exe")
    found = next((path for path in candidates if _usable(path) or re.fullmatch(r"python3\.\d+", path)), None)
    return found or ("python_embeded\\python.exe" if is_portable else None)


def for_command(frame: Frame) -> Frame:
    """A node's frame, without its folder if no command may name that."""
    return (
        frame if _usable(frame.folder) else Frame(frame.owner, frame.file, frame.name, "", frame.line, frame.function)
    )
