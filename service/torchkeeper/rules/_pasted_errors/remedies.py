"""The steps that several kinds advise. Each command is ready to paste."""

import re

from torchkeeper._fix_kinds.commands import pip_command, run_these
from torchkeeper._fix_kinds.manual import manual
from torchkeeper._fix_kinds.packages import reinstall_command
from torchkeeper.knowledge import releases
from torchkeeper.knowledge._modules import stand_ins
from torchkeeper.model import Fix
from torchkeeper.rules._app import telling
from torchkeeper.rules._pasted_errors.case import Case
from torchkeeper.wording import sentence


def pip(case: Case, summary: str, *commands: tuple[str, ...]) -> Fix:
    return manual(summary, *run_these(case.facts, *(pip_command(case.facts, *words) for words in commands)))


def keeping_torch(case: Case) -> tuple[str, ...]:
    """Makes pip refuse, where it would otherwise replace torch to suit a package."""
    torch = case.facts.fingerprint.torch
    version = torch.version.partition("+")[0] if torch else ""
    return (f"torch=={version}",) if re.fullmatch(r"\d+\.\d+\.\d+[\w.]*", version) else ()


def install(case: Case, summary: str, *requirements: str) -> Fix:
    return pip(case, summary, ("install", *requirements, *keeping_torch(case)))


def update(case: Case, package: str) -> Fix:
    if package in ("torch", "torchvision", "torchaudio", "xformers") or " " in package:  # pip alone picks a wrong build
        return manual(f"Update {package}", f"Run {case.app_name}'s own updater, which picks the build for your card.")
    return pip(case, f"Update {package}", ("install", "--upgrade", package, *keeping_torch(case)))


def reinstall(case: Case, package: str) -> Fix:
    if package in ("torch", "torchvision", "torchaudio"):
        removal = run_these(case.facts, pip_command(case.facts, "uninstall", package))
        return manual(f"Install {package} again", *removal, f"Then run {case.app_name}'s own installer or updater.")
    if package.startswith("opencv"):
        return only_one(case, "opencv-contrib-python")
    return pip(case, f"Install {package} again", ("uninstall", package), ("install", package, *keeping_torch(case)))


def only_one(case: Case, package: str) -> Fix:
    """For packages that write the same files."""
    return pip(
        case, f"Remove them all, and install only {package}", ("uninstall", *stand_ins(package)), ("install", package)
    )


def _inside(folder: str, name: str) -> str:
    return folder + ("\\" if "\\" in folder else "/") + name


def apps_requirements(case: Case) -> Fix:
    code, folder, name = case.app.code, case.pasted.app_folder, case.app_name
    is_windows = case.facts.platform == "windows"
    file = (code.windows_requirements if is_windows else None) or code.requirements if code else "requirements.txt"
    held = () if case.app_pins else keeping_torch(case)
    command = pip_command(case.facts, "install", "-r", _inside(folder, file) if folder else file, *held)
    where = () if folder else (f"Open a terminal in {name}'s folder.",)
    by_updater = sentence(f"{name}'s own updater or setup script does the same.")
    return manual(f"Install {name}'s requirements", *where, *run_these(case.facts, command), by_updater)


def nodes_requirements(case: Case) -> Fix | None:
    node = case.crash.node
    if node is None or node.owner != "node" or not node.folder or node.folder.endswith(".py"):
        return None
    words = ("install", "-r", _inside(node.folder, "requirements.txt"), *keeping_torch(case))
    return pip(case, f"Install the requirements of {telling.label(case.check, case.part)}", words)


def requirements(case: Case) -> Fix | None:
    """Those of the node at work, or else the app's."""
    return nodes_requirements(case) if case.part.kind == "node" else apps_requirements(case)


def update_the_code(case: Case, is_behind_app: bool = False) -> Fix:
    return telling.by_hand(case.check, case.part, is_behind_app)


def made_for_this_torch(case: Case, package: str) -> tuple[Fix, ...]:
    torch = case.facts.fingerprint.torch
    wanted = releases.companion_specifier(package, torch.version) if torch and torch.version else None
    summary = f"Install the {package} that matches this torch"
    if wanted is not None:
        return (manual(summary, *run_these(case.facts, reinstall_command(case.facts, (package + wanted,)))),)
    if package in ("torchvision", "torchaudio"):
        return (manual(summary, f"Run {case.app_name}'s own updater, which installs torch and {package} together."),)
    look = manual(
        summary,
        "See which torch you have:",
        pip_command(case.facts, "show", "torch"),
        f"On the download page of {package}, take the wheel for that torch, its CUDA and your Python version.",
    )
    return (look, pip(case, f"Remove {package}, if you can do without it", ("uninstall", package)))
