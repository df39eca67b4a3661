"""Puts an environment's fingerprint together."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

from torchkeeper import codec
from torchkeeper.knowledge import app_options, libraries
from torchkeeper.knowledge.architectures import parse_arch_list
from torchkeeper.knowledge.own_startup_files import HOOK_NAME, OWN_STARTUP_FILES
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.model import Environment, Fingerprint, Hook, Launch
from torchkeeper.observe.environments import layout
from torchkeeper.observe.environments.locate import has_torch
from torchkeeper.observe.packages import damage, distributions, python_versions, stamp, torch_files
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.system import files


def _without_withdrawn(hook: Hook, site: Path) -> Hook:
    for trial in hook.trials:
        if (site / trial.marker).exists():
            from torchkeeper.knowledge import flags  # few environments have any, and every check reads the hook

            others = tuple(other for other in hook.trials if other != trial)
            hook = replace(hook, flags=flags.without(hook.flags, trial.before, trial.after), trials=others)
    return hook


def read_hook(environment: Environment) -> Hook:
    for line in files.read_text(environment.site_packages / HOOK_NAME).splitlines():
        if line.startswith(layout.HOOK_MARK):
            try:
                hook = codec.from_plain(Hook, json.loads(line.removeprefix(layout.HOOK_MARK)))
            except ValueError:
                break
            return _without_withdrawn(hook, environment.site_packages)
    return Hook()


def installed(environment: Environment) -> tuple[Path, list[Distribution], dict[str, Distribution]]:
    """The folder that holds torch, every metadata folder, and the believable one for each package."""
    folders = stamp.package_folders(environment)
    everything = [item for folder in folders for item in distributions.in_folder(folder)]
    return folders[-1], everything, distributions.by_name(everything, torch_files.stated_version(folders[-1]))


def is_unfinished(environment: Environment) -> bool:
    site, _, chosen = installed(environment)
    return bool(damage.unfinished(site, chosen))


def _owner(environment: Environment, site: Path, torch: Distribution | None) -> Literal["conda", "system"] | None:
    if torch and (torch.installer == "conda" or (environment.kind == "conda" and torch.folder.suffix == ".egg-info")):
        return "conda"
    writable = all(os.access(folder, os.W_OK) for folder in (environment.site_packages, environment.prefix))
    packaged = torch is not None and torch.installer in ("debian", "dpkg", "rpm")
    of_the_os = environment.prefix in (Path("/usr"), Path("/"))
    return "system" if site != environment.site_packages or packaged or of_the_os or not writable else None


def _xformers_build(site: Path) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    data = files.read_json(site / "xformers" / "cpp_lib.json")
    try:
        torch = data["version"]["torch"]
        archs = parse_arch_list(data["env"].get("TORCH_CUDA_ARCH_LIST") or "")
    except (TypeError, KeyError, AttributeError):
        return {}, {}
    return {"xformers": str(torch)}, {"xformers": archs} if archs else {}


def _uses_zluda(environment: Environment, launch: Launch) -> bool:
    if app_options.ZLUDA in launch.app_options or "ZLUDA_COMGR_LOG_LEVEL" in launch.variables:
        return True
    folder = environment.app_dir
    return folder is not None and any((folder / name).is_dir() for name in ("zluda", ".zluda"))


def _startup_owners(names: dict[str, str], packages: dict[str, Distribution]) -> dict[str, str]:
    unowned = set(names) - set(OWN_STARTUP_FILES)
    owners = {}
    for name, distribution in packages.items():
        if not unowned:
            break
        if name == "torch":
            continue
        # Parsing every RECORD would take longer than the rest of the fingerprint.
        text = "\n" + files.read_utf8(distribution.folder / "RECORD", 20_000)
        for file in [file for file in unowned if f"\n{file}," in text]:
            owners[file] = name
            unowned.remove(file)
    return owners


def read_fingerprint(environment: Environment, launch: Launch) -> Fingerprint:
    before_reading = stamp.stamp(environment)
    site, everything, packages = installed(environment)
    platform = layout.platform_of(environment)
    python = environment.python_version
    torch = torch_files.read_build(site, packages)
    cudnn = torch_files.read_cudnn(site, environment.prefix, torch, packages, platform) if torch else None
    folders = torch_files.library_folders(site)
    if cudnn and cudnn.folder:
        folders.append(cudnn.folder)
    own_libraries = {
        Path(os.path.realpath(entry.path))
        for folder in folders
        for entry in files.entries(folder)
        if libraries.family(entry.name)
    }
    earlier = [folder / "torch" for folder in layout.search_path(environment, launch)[0] if has_torch(folder)]
    is_other = torch and earlier and os.path.realpath(earlier[0]) != os.path.realpath(site / "torch")
    built_for, extension_archs = _xformers_build(site)
    startup = stamp.startup_files(environment.site_packages)
    has_headers = (environment.prefix / "include" / "Python.h").is_file() and (environment.prefix / "libs").is_dir()
    return Fingerprint(
        torch=torch,
        cudnn=cudnn,
        packages={name: distribution.version for name, distribution in packages.items()},
        requires={
            name: tuple(
                f"{distributions.canonical(item.name)}{item.specifier}"
                for item in distribution.requirements
                if distributions.applies(item, platform, python)
            )
            for name, distribution in packages.items()
            if name == "torch" or name in COMPANIONS
        },
        built_for=built_for,
        extension_archs=extension_archs,
        damage=damage.find_damage(site, everything, packages, cudnn),
        overlaps=damage.find_overlaps(packages),
        libraries=tuple(sorted(own_libraries)),
        startup_files=startup,
        startup_owners=_startup_owners(startup, packages),
        hook=read_hook(environment),
        other_torch=earlier[0] if is_other else None,
        owner=_owner(environment, site, packages.get("torch")),
        zluda=_uses_zluda(environment, launch),
        python_headers=has_headers if environment.kind == "embedded" else None,
        stamp=before_reading,
        torch_python=python_versions.of_torch(environment, site, packages.get("torch")),
        running_python=python_versions.running(environment),
    )
