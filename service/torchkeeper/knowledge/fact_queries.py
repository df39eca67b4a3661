"""Answers questions about Facts, such as which card torch uses and which cuDNN is loaded.

Where the sources disagree, what was seen running outranks the files, and the files outrank the tables.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from torchkeeper.knowledge import amd, amd_builds, cudnn, releases, signatures
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.apps.settings import VISIBLE_CUDA, VISIBLE_HIP, OwnSettings, Setup
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.model import Backend, Facts, Failure, Gpu, Hook, Vendor
from torchkeeper.wording import one_line

VENDOR_OF: dict[Backend | None, Vendor] = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel"}
VENDOR_NAMES: dict[Vendor, str] = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}
_SHORT_OF_MEMORY = r"(?i)out of memory|ALLOC_FAILED|^MemoryError|paging file is too small|WinError 1455"


def backend(facts: Facts) -> Backend | None:
    return facts.fingerprint.torch.backend if facts.fingerprint.torch else None


def torch_variant(facts: Facts) -> str:
    torch = facts.fingerprint.torch
    if torch is None:
        return ""
    if variant := variant_of(torch.version):
        return variant
    if torch.cuda:
        return releases.cuda_variant(torch.cuda)
    return "cpu" if torch.backend == "cpu" else ""


def torch_name(facts: Facts) -> str:
    """torch with its version, which pasted text may lack."""
    torch = facts.fingerprint.torch
    return f"torch {torch.version}" if torch and torch.version else "torch"


def after_hook(variables: Mapping[str, str], hook: Hook) -> dict[str, str]:
    return {**hook.defaults, **{name: value for name, value in variables.items() if name not in hook.dropped}}


def app_traits(facts: Facts) -> tuple[str, ...]:
    """An app whose code was not read is taken for its newest version."""
    return tuple(profile_of(facts.app).traits) if facts.app_traits is None else facts.app_traits


def own_settings(facts: Facts) -> OwnSettings:
    """What the app's own code sets up before it imports torch."""
    torch = facts.fingerprint.torch
    given = after_hook(facts.launch.variables, facts.fingerprint.hook)
    if torch is None:
        return OwnSettings()
    own = cards(facts, VENDOR_OF[torch.backend]) if torch.backend in VENDOR_OF else []
    setup = Setup(facts.platform, torch, own, given, facts.launch.app_options, app_traits(facts))
    return profile_of(facts.app).own_settings(setup)


def is_set_by_app(facts: Facts, name: str) -> bool:
    own = own_settings(facts)
    given = after_hook(facts.launch.variables, facts.fingerprint.hook)
    return name in own.sets or (name in own.defaults and name not in given)


def variables(facts: Facts) -> dict[str, str]:
    """The variables as torch sees them."""
    if facts.probe and "start" in facts.probe.passed:
        return facts.probe.variables
    own = own_settings(facts)
    return {**own.defaults, **after_hook(facts.launch.variables, facts.fingerprint.hook), **own.sets}


def may_be_set(facts: Facts, name: str) -> bool:
    """Whether the launcher may set a variable that the check went without."""
    return name in facts.launch.unknown and name not in variables(facts)


def source_of(facts: Facts, name: str) -> str | None:
    if is_set_by_app(facts, name):
        return f"{profile_of(facts.app).name}'s own code"
    if name in facts.launch.variables and name not in facts.fingerprint.hook.dropped:
        return facts.launch.sources.get(name)
    if name in facts.fingerprint.hook.defaults:
        return "this environment's torchkeeper defaults"
    return "a package's start-up file (.pth)" if facts.probe else None


def cards(facts: Facts, vendor: Vendor | None = None) -> list[Gpu]:
    if facts.hardware is None:
        return []
    return [gpu for gpu in facts.hardware.gpus if vendor in (None, gpu.vendor)]


def is_usable(gpu: Gpu) -> bool:
    """Whether some torch build would clearly beat the CPU on it."""
    if gpu.vendor == "nvidia":
        return gpu.capability is not None and gpu.capability >= (5, 0)
    if gpu.vendor == "amd":
        strong = not gpu.integrated or gpu.gfx == "gfx1151"  # Strix Halo is bought for this work
        return strong and amd.first_rocm(gpu.gfx or "") is not None
    return not gpu.integrated


def _strongest(gpus: list[Gpu]) -> Gpu | None:
    return max(
        gpus, key=lambda gpu: (not gpu.integrated, gpu.capability or (0, 0), gpu.memory_total or 0), default=None
    )


def best_usable_card(facts: Facts) -> Gpu | None:
    return _strongest([gpu for gpu in cards(facts) if is_usable(gpu)])


def _first_visible(facts: Facts, own: list[Gpu], *names: str) -> list[Gpu]:
    given = variables(facts)
    first = next((given[name] for name in names if name in given), "").split(",")[0].strip()
    return [gpu for index, gpu in enumerate(own) if first and first in (str(index), gpu.uuid)]


def _amd_card(facts: Facts, own: list[Gpu]) -> Gpu | None:
    """Never the iGPU beside a real card, nor the chip of an override: other rules judge those."""
    seen = facts.probe.device if facts.probe else None
    chosen = [gpu for gpu in own if seen and gpu.name == seen.name]
    if not chosen and "ROCR_VISIBLE_DEVICES" not in variables(facts):  # that renumbers the cards
        chosen = _first_visible(facts, own, VISIBLE_HIP, VISIBLE_CUDA)
    return _strongest([gpu for gpu in chosen if not gpu.integrated] or own)


def torch_card(facts: Facts) -> Gpu | None:
    """The card this torch runs on, or should."""
    vendor = VENDOR_OF.get(backend(facts))
    if vendor is None:
        return None
    own = cards(facts, vendor)
    seen = facts.probe.device if facts.probe else None
    if vendor == "amd" and own:
        return _amd_card(facts, own)
    if seen:
        same = [gpu for gpu in own if seen.uuid and seen.uuid in (gpu.uuid or "")]
        same = same or [gpu for gpu in own if gpu.name == seen.name]
        return same[0] if same else Gpu(vendor, seen.name, seen.capability, seen.gfx)
    return _strongest(_first_visible(facts, own, VISIBLE_CUDA) or own)


def torch_archs(facts: Facts) -> tuple[str, ...] | None:
    torch = facts.fingerprint.torch
    if facts.probe and facts.probe.archs:
        return facts.probe.archs
    if torch is None:
        return None
    return torch.archs or releases.shipped_archs(torch.version, torch_variant(facts), facts.platform)


def cudnn_version(facts: Facts) -> str | None:
    """The cuDNN in use. None for ROCm, where torch's cuDNN calls answer for MIOpen."""
    if backend(facts) not in ("cuda", None):
        return None
    if facts.probe and facts.probe.cudnn_runtime:
        return facts.probe.cudnn_runtime
    return facts.fingerprint.cudnn.version if facts.fingerprint.cudnn else None


def foreign_libraries(facts: Facts) -> list[Path]:
    """The GPU libraries that were loaded and are not the environment's own.

    Some cuDNN releases ask for their parts by full version, and get them from the system if it has that very release.
    That is the same code, so whatever is wrong with it is wrong with the environment's own files.
    """
    own = facts.fingerprint.cudnn
    loaded = facts.probe.libraries if facts.probe else ()
    same_release = f"libcudnn*.so.{cudnn.short(own.version)}" if own and own.version else None
    others = (path for path in loaded if path not in facts.fingerprint.libraries)
    return [path for path in others if not (same_release and path.match(same_release))]


def power_limit_w(facts: Facts) -> int | None:
    """The card's power limit. Under load if it was read then, since a laptop's limit moves."""
    load = facts.measurement.load if facts.measurement else None
    card = torch_card(facts)
    if load and load.power_limit_w:
        return load.power_limit_w
    return card.power_limit_w if card else None


def cudnn_compiled(facts: Facts) -> str | None:
    if facts.probe and facts.probe.cudnn_compiled:
        return facts.probe.cudnn_compiled
    return facts.fingerprint.cudnn.compiled if facts.fingerprint.cudnn else None


def cudnn_needs(facts: Facts) -> cudnn.Needs | None:
    torch = facts.fingerprint.torch
    compiled = cudnn_compiled(facts) or cudnn_version(facts)
    if torch is None or not numbers(torch.cuda) or compiled is None:
        return None
    card = torch_card(facts)
    capabilities = (card.capability,) if card and card.capability else ()
    return cudnn.Needs(numbers(torch.cuda)[0], compiled, capabilities, facts.platform)


def core_failures(facts: Facts) -> list[Failure]:
    """Failures of torch itself, as opposed to those of a companion or an optional extra."""
    core = ("start", "import", "cudnn", "device", "kernel")
    if facts.probe is None:
        return []
    return [failure for failure in facts.probe.failures if failure.step.startswith(core)]


def is_short_of_memory(failure: Failure) -> bool:
    return bool(re.search(_SHORT_OF_MEMORY, failure.message))


def _all_messages(facts: Facts) -> str:
    """torch's own errors and warnings, and the pasted text."""
    messages = [failure.message for failure in core_failures(facts)]
    if facts.probe:
        messages += facts.probe.warnings
    return "\n".join([*messages, facts.log])


def known_line(facts: Facts, rule: str, about: str = "") -> str | None:
    """The first line that has one of the rule's rows in signatures.toml."""
    text = _all_messages(facts).lower()
    if not text:
        return None  # a healthy check need not read the table
    pattern = signatures.pattern_of(rule, about)
    if not signatures.may_match(pattern, text):
        return None
    return _line_with(facts, signatures.compiled(pattern))


def error_line(facts: Facts, pattern: str) -> str | None:
    """The first line that matches among torch's own errors and warnings, or in the pasted text.

    A space in the pattern also matches a line break, because consoles wrap long messages.
    """
    return _line_with(facts, re.compile(pattern.replace(" ", r"\s"), re.IGNORECASE))


def _line_with(facts: Facts, pattern: re.Pattern[str]) -> str | None:
    text = _all_messages(facts)
    found = pattern.search(text)
    if found is None:
        return None
    start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 150)
    return one_line(text[start : found.end()] + text[found.end() : found.end() + 300].partition("\n")[0], 500)


def has_changed(facts: Facts, kind: str, name: str | None = None) -> bool:
    """Whether such a thing changed since the speed baseline."""
    changes = facts.baseline.changes if facts.baseline else ()
    return any(change.kind == kind and name in (None, change.name) for change in changes)


def amd_chips(facts: Facts) -> list[str]:
    """The chips to install AMD's code for: those that have it now, and the card's."""
    card = torch_card(facts) if backend(facts) == "rocm" else best_usable_card(facts)
    own = [card.gfx] if card and card.gfx else []
    return list(dict.fromkeys([*amd_builds.chips_among(facts.fingerprint.packages), *own]))
