"""torch, or an extension, holds no code that the card can run."""

import re

from torchkeeper.diagnose.offers.build import right_build
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules import gpu_use, kernel_coverage
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.knowledge.architectures import Coverage
from torchkeeper.model import Facts, Finding, Gpu
from torchkeeper.wording import nonempty


def _amd_coverage(facts: Facts, card: Gpu | None) -> Coverage | None:
    archs = fact_queries.torch_archs(facts)
    if card is None or card.gfx is None or not archs:
        return None
    override = fact_queries.variables(facts).get("HSA_OVERRIDE_GFX_VERSION", "") if facts.platform != "windows" else ""
    if (amd.override_target(override) or card.gfx) in archs:
        return "native"
    return None if any("generic" in arch for arch in archs) else "none"


def _outside_range(facts: Facts, card: Gpu | None) -> str | None:
    """torch's warning about its range of cards, if the card is really outside it.

    torch also prints its range for a later minor version, such as 12.1, which runs fine.
    """
    line = fact_queries.known_line(facts, "arch-unsupported", "range")
    found = re.search(r"\((\d{1,2})\.(\d)\) - \((\d{1,2})\.\d\)", line or "")
    if found is None or card is None or card.capability is None:
        return None
    lowest = (int(found[1]), int(found[2]))
    highest_major = int(found[3])
    return line if card.capability < lowest or card.capability[0] > highest_major else None


def _no_kernel_image(facts: Facts) -> str | None:
    """That error, unless it names a companion's file: companion-mismatch tells of those."""
    line = fact_queries.known_line(facts, "arch-unsupported")
    return None if line and re.search("flash-attention|bitsandbytes", line) else line


def _torchs_complaint(facts: Facts, card: Gpu | None, covered: Coverage | None) -> str | None:
    """What torch itself said about the card, unless its list of code says otherwise."""
    torch = facts.fingerprint.torch
    list_was_read = bool((facts.probe and facts.probe.archs) or (torch and torch.archs))
    is_forced = {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"} & fact_queries.variables(facts).keys()
    has_others = len(fact_queries.cards(facts, "nvidia")) > 1  # torch warns about every card, used or not
    if is_forced or (covered == "native" and (list_was_read or has_others)):
        return None
    # Every ROCm build has code for the largest chips, so on those that error has another cause.
    may_lack_code = facts.log and card and card.gfx not in (None, "gfx1030", "gfx1100") and covered != "native"
    if may_lack_code and (line := fact_queries.known_line(facts, "arch-unsupported", "hip")):
        return line
    if covered != "ptx":  # torch's warnings take no account of PTX
        warning = fact_queries.known_line(facts, "arch-unsupported", "warning") or _outside_range(facts, card)
        if warning:
            return warning
    if covered == "native" and facts.log:
        return None  # in an app's log the error may be an extension's
    return _no_kernel_image(facts)


def _extension(facts: Facts, card: Gpu) -> Finding | None:
    if name := kernel_coverage.extension_with(facts, "none"):
        return Finding(
            "warning",
            f"{name} has no code for your {card.name}",
            f"Jobs fail when they use {name}. torch itself is fine.",
            kernel_coverage.evidence(card, name, facts.fingerprint.extension_archs[name]),
            kernel_coverage.extension_fixes(facts, name),
            basis=f"{card.name} {name}",
            covers=("companion-mismatch",),
        )
    line = _no_kernel_image(facts) if facts.log else None
    if line is None:
        return None
    steps = ("Start the app without xformers, SageAttention and custom nodes.", "Add them back one at a time.")
    return Finding(
        "error",
        f"An extension has no code for your {card.name}",
        "Jobs fail when they use that extension.",
        (line, f"{fact_queries.torch_name(facts)} itself has code for this card."),
        (manual("Find the extension, then update or remove it", *steps),),
        basis=card.name,
    )


def _torch_lacks_code(facts: Facts, card: Gpu | None, complaint: str | None) -> Finding:
    # Built-in graphics were never going to do the work.
    is_no_loss = card and card.integrated and not fact_queries.is_usable(card) and not complaint
    error = "a HIP error" if fact_queries.backend(facts) == "rocm" else '"no kernel image is available"'
    about_card = kernel_coverage.evidence(card, "torch", fact_queries.torch_archs(facts)) if card else ()
    return Finding(
        "info" if is_no_loss else "error",
        f"This torch has no code for your {card.name if card else 'graphics card'}",
        f"The card is found, but the first job crashes or fails with {error}.",
        nonempty(*about_card, complaint),
        (right_build(facts, card),),
        basis=f"{card and card.name} {fact_queries.torch_name(facts)}",
        covers=(*NO_GPU, "cudnn-outdated", "cudnn-incompatible", "companion-mismatch", "ptx-jit", "miopen-crash"),
    )


def judge(facts: Facts) -> Judgement:
    backend = fact_queries.backend(facts)
    card = fact_queries.torch_card(facts)
    if backend in ("cpu", "xpu") or facts.fingerprint.zluda or gpu_use.is_declined(facts):
        return PASS
    covered = _amd_coverage(facts, card) if backend == "rocm" else kernel_coverage.of_torch(facts)
    ran = facts.probe is not None and facts.probe.gpu_available and "kernel:launch" in facts.probe.passed
    complaint = _torchs_complaint(facts, card, covered)
    if complaint or (covered == "none" and not ran):
        return _torch_lacks_code(facts, card, complaint)
    if card and (finding := _extension(facts, card)):
        return finding
    return PASS if covered or ran else UNKNOWN


RULE = Rule("arch-unsupported", judge, restorable=True)
