"""What the guard holds. It is read from the packages at each install, so it follows every deliberate change."""

from __future__ import annotations

import os
import re
from typing import Collection

from .commands import canonical

_VERSION = r"\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?(?:\+[A-Za-z0-9]+(?:[._-][A-Za-z0-9]+)*)?"
# These fit a range of torch releases or are built for the one that is there, so asking for another risks no torch.
LOOSE = ("flash-attn", "sageattention", "torch-tensorrt", "xformers")


def installed(site: str) -> dict[str, int]:
    """Each package's metadata folder, and when that was last written."""
    names = (name for name in os.listdir(site) if name.endswith((".dist-info", ".egg-info")) and name[0] != "~")
    return {name: os.lstat(os.path.join(site, name)).st_mtime_ns for name in names}


def package_of(folder: str) -> str:
    return canonical(folder.partition("-")[0])


def is_old_uv(folders: Collection[str]) -> bool:
    return any(re.match(r"uv-0\.([0-6]|7\.1?\d)\.", folder) for folder in folders)


def _metadata(folder: str) -> str:
    for name in ("METADATA", "PKG-INFO"):
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as stream:
                return stream.read(200_000).partition("\n\n")[0]
    return ""


def _rules_out(metadata: str, name: str, version: str) -> bool:
    exact = re.findall(rf"^Requires-Dist: *{name} *\(?== *([\w.+]+)(?![\w.+*])", metadata, re.MULTILINE)
    return bool(exact) and not {version, version.partition("+")[0]} & set(exact)


def held(site: str, companions: Collection[str]) -> dict[str, str]:
    """The versions of torch and of those companions that fit it. Holding a misfit would stop every install."""
    folders = [folder for folder in installed(site) if package_of(folder) in ("torch", *companions)]
    names = [package_of(folder) for folder in folders]
    metadata = {package_of(each): _metadata(os.path.join(site, each)) for each in folders}
    stated = {name: re.search(rf"^Version: *({_VERSION})$", text, re.MULTILINE) for name, text in metadata.items()}
    versions = {name: found[1] for name, found in stated.items() if found and names.count(name) == 1}
    if "torch" not in versions:
        return {}
    return {
        name: version
        for name, version in sorted(versions.items())
        if not (_rules_out(metadata[name], "torch", versions["torch"]) or _rules_out(metadata["torch"], name, version))
    }


def as_constraints(versions: dict[str, str]) -> str:
    """With two equals signs, a version with no build tag would also let in every build that has one."""
    return "".join(f"{name}{'==' if '+' in version else '==='}{version}\n" for name, version in versions.items())


def against_lock(lock: str, versions: dict[str, str]) -> dict[str, str]:
    """The held packages of which a pylock.toml has only other versions, with one of those."""
    locked: dict[str, list[str]] = {}
    for table in re.split(r"(?m)^\[\[packages\]\]", lock)[1:]:
        keys = dict(re.findall(r"""(?m)^(name|version) *= *["'](.*?)["']""", re.split(r"(?m)^\[", table)[0]))
        locked.setdefault(canonical(keys.get("name", "")), []).append(keys.get("version", "@"))
    return {name: locked[name][0] for name, version in versions.items() if version not in locked.get(name, [version])}
