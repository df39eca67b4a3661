"""Which Python an environment starts, and which its torch was installed for."""

import os
import re
from pathlib import Path

from torchkeeper.model import Environment
from torchkeeper.observe.environments import layout
from torchkeeper.observe.environments.locate import has_torch
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.system import files


def _in_name(name: str) -> str | None:
    found = re.fullmatch(r"python(3\.\d+)t?", name)
    return found[1] if found else None


def running(environment: Environment) -> str | None:
    """As far as the files tell. A venv's python is a link, which follows the system's upgrades."""
    return _in_name(Path(os.path.realpath(environment.python)).name) if environment.python.exists() else None


def of_torch(environment: Environment, site: Path, torch: Distribution | None) -> str | None:
    """`site` is the folder that holds torch, if any does."""
    if torch and (tag := re.search(r"(?m)^Tag: cp3(\d+)-cp3", files.read_utf8(torch.folder / "WHEEL"))):
        return f"3.{tag[1]}"
    now = running(environment)
    is_found = has_torch(environment.prefix / f"lib/python{now}/site-packages")
    if environment.kind not in ("venv", "conda") or site != environment.site_packages or is_found:
        return None
    holders = (folder for folder in (site, *layout.site_folders(environment.prefix)) if has_torch(folder))
    return next((_in_name(folder.parent.name) for folder in holders), None)
