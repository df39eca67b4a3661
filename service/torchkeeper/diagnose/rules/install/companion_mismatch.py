"""A compiled companion of torch was made for another torch, or does not load."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.packages import install
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.knowledge import accelerators, fact_queries, releases
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.knowledge.tables import dotted, numbers, table, variant_of
from torchkeeper.model import ChangePackages, Facts, Finding, Fix, Severity, TorchBuild
from torchkeeper.wording import listing, nonempty

_ONNX_NEEDS = (
    "onnxruntime-gpu borrows torch's CUDA and cuDNN. From 1.19 on it needs CUDA 12 and cuDNN 9, which torch has from "
    "2.4 on. With an older torch, update torch or take onnxruntime-gpu 1.18.0."
)


def _is_outside(requirement: str, version: str) -> bool:
    try:
        return not Requirement(requirement).specifier.contains(version, prereleases=True)
    except (InvalidRequirement, InvalidVersion):
        return False


def _pins(facts: Facts, owner: str, wanted: str) -> list[str]:
    return [item for item in facts.fingerprint.requires.get(owner, ()) if re.match(rf"{wanted}(?![\w-])", item)]


def _pinned_to(facts: Facts, name: str) -> str | None:
    """The torch that the table pairs with this xformers, for text that does not show the package's requirements."""
    if name != "xformers" or name in facts.fingerprint.requires:
        return None
    version = facts.fingerprint.packages[name].partition("+")[0]
    return next((torch for torch, row in table("releases")["releases"].items() if row.get(name) == version), None)


def _stated_misfit(facts: Facts, name: str, torch: TorchBuild) -> str | None:
    """Why this version does not fit torch, by the package's own word."""
    version = facts.fingerprint.packages[name]
    pins = _pins(facts, name, "torch")
    for pin in pins:
        if _is_outside(pin, torch.version):
            return f"{name} {version} asks for {pin}, but torch is {torch.version}."
    tag = re.search(r"torch(\d+\.\d+)[\d.]*(andhigher)?", variant_of(version))
    stated = tag[1] if tag else facts.fingerprint.built_for.get(name)
    built_for = numbers(stated or _pinned_to(facts, name))[:2]
    here = numbers(torch.version)[:2]
    open_ended = bool(tag and tag[2]) or any(">=" in pin for pin in pins)
    if built_for and (here < built_for or (here > built_for and not open_ended)):
        return f"{name} {version} was built for torch {dotted(built_for)}, but torch is {torch.version}."
    return None


def _needs_table(facts: Facts, name: str, torch: TorchBuild) -> bool:
    """Only for a package that does not say which torch it needs."""
    if name.startswith("triton"):
        return torch.backend == "cuda"  # AMD and Intel builds bring a Triton of their own
    return name == "torchcodec" or (name != "xformers" and name not in facts.fingerprint.requires)


def _table_misfit(facts: Facts, name: str, torch: TorchBuild) -> str | None:
    version = facts.fingerprint.packages[name]
    is_release = not re.search(r"dev|\da\d", torch.version + version.partition("+")[0]) and "git" not in version
    if not (is_release and _needs_table(facts, name, torch) and releases.release_of(torch.version)):
        return None
    expected = releases.companion_specifier(name, torch.version) or ""
    any_patch = re.sub(r"^(==\d+\.\d+)\.\d+$", r"\1.*", expected)
    if any_patch and _is_outside(name + any_patch, version):
        return f"torch {torch.version} goes with {name}{any_patch}, not {version}."
    return None


def _variant_misfit(facts: Facts, name: str, torch: TorchBuild) -> str | None:
    version = facts.fingerprint.packages[name]
    if releases.is_other_kind(name, version, torch.backend, torch.cuda):
        return f"{name} {version} is another kind of build than torch {torch.version}."
    return None


def misfit(facts: Facts, name: str | None) -> str | None:
    torch = facts.fingerprint.torch
    if not (torch and torch.version and name and name in facts.fingerprint.packages):
        return None
    return (
        _stated_misfit(facts, name, torch) or _table_misfit(facts, name, torch) or _variant_misfit(facts, name, torch)
    )


def _fix(facts: Facts, names: list[str]) -> Fix:
    torch = facts.fingerprint.torch
    packages = facts.fingerprint.packages
    arriving = []
    remove = []
    for name in names:
        wanted = releases.companion_specifier(name, torch.version) if torch and torch.version else None
        if name == "onnxruntime-gpu" and {name, "onnxruntime"} <= packages.keys():
            arriving.append(f"{name}=={packages[name]}")
            remove.append("onnxruntime")
        elif name == "xformers" and facts.is_from_log and wanted == f"=={packages.get(name)}":
            remove.append(name)  # it is the release for this torch already
        elif wanted is not None:
            arriving.append(name + wanted)
        elif name in ("flash-attn", "sageattention", "xformers"):  # optional, and with no wheel to trust
            remove.append(name)
    if arriving:
        return install(f"Install the {listing(names)} made for this torch", *arriving, remove=remove)
    if remove:
        return install(f"Remove {listing(remove)}", remove=remove)
    return _by_hand(names)


def _by_hand(names: list[str]) -> Fix:
    steps = ["Pick the release made for your torch and CUDA version."]
    if "onnxruntime-gpu" in names:
        steps.append(_ONNX_NEEDS)
    if "bitsandbytes" in names:
        steps.append("Or do without it: in a trainer, choose an optimizer without 8bit in its name, such as AdamW.")
    if {"torchvision", "torchaudio"} & set(names):
        steps.append("The app's own installer or updater installs torch, torchvision and torchaudio together.")
    return manual(f"Install the matching {listing(names)}", *steps)


def _has_second_way(fix: Fix, names: list[str]) -> bool:
    if not isinstance(fix.action, ChangePackages):
        return False
    if fix.action.remove:
        return not fix.action.install
    return "bitsandbytes" in names and bool(fix.action.install)


def _severity(broken: list[str]) -> Severity:
    if "torchvision" in broken or "torchaudio" in broken:
        return "error"
    return "warning" if broken else "info"


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    packages = facts.fingerprint.packages
    probe = facts.probe
    problems: dict[str, tuple[str, ...]] = {}
    for name in COMPANIONS:
        if not facts.is_from_log and accelerators.is_needed_to_start(facts, name):
            continue  # to remove it would stop the app; accelerator-broken sees to it
        failure = probe.failure(f"companion:{name}") if probe else None
        sign = fact_queries.known_line(facts, "companion-mismatch", name) if facts.log else None
        if found := nonempty(
            misfit(facts, name), f"Trying {name} failed: {failure.message}" if failure else None, sign
        ):
            problems[name] = found
    # Working in a real call outranks what the metadata says.
    broken = [name for name in problems if not (probe and f"companion:{name}" in probe.passed)]
    if {"onnxruntime", "onnxruntime-gpu"} <= packages.keys():
        problems["onnxruntime-gpu"] = ("onnxruntime and onnxruntime-gpu are both installed, in the same files.",)
        broken = list(dict.fromkeys([*broken, "onnxruntime-gpu"]))
    if not problems:
        return PASS if torch and (not facts.is_from_log or packages.keys() & COMPANIONS) else UNKNOWN
    names = broken or list(problems)
    fix = _fix(facts, names)
    has_second_way = facts.log and _has_second_way(fix, names)
    return Finding(
        _severity(broken),
        f"{listing(names)} {'does' if len(names) == 1 else 'do'} not fit this torch",
        "The app, or the nodes that use it, fail to load or lose speed." if broken else "It worked when it was tried.",
        tuple(line for found in problems.values() for line in found),
        (fix, _by_hand(names)) if has_second_way else (fix,),
        basis=repr((torch and torch.version, [(name, packages.get(name)) for name in names])),
        covers=("torch-broken",) if facts.log else (),
    )


RULE = Rule("companion-mismatch", judge, restorable=True)
