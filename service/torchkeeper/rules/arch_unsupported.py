"""torch, or an extension, holds no code that the card can run."""

from torchkeeper.knowledge import amd, derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import kernel_coverage, offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome, lines

_SIGNS = r"no kernel image is available|is not compatible with the current PyTorch|hipErrorNoBinaryForGpu"


def _amd_supported(facts: Facts) -> bool | None:
    card, archs = derive.torch_card(facts), derive.torch_archs(facts)
    if card is None or card.gfx is None or not archs:
        return None
    override = derive.variables(facts).get("HSA_OVERRIDE_GFX_VERSION", "") if facts.platform != "windows" else ""
    return (amd.override_target(override) or card.gfx) in archs


def judge(facts: Facts) -> Outcome:
    backend, card = derive.backend(facts), derive.torch_card(facts)
    if backend in ("cpu", "xpu") or facts.fingerprint.zluda:
        return PASS
    covered = kernel_coverage.of_torch(facts)
    supported = _amd_supported(facts) if backend == "rocm" else None if covered is None else covered != "none"
    ran = facts.probe is not None and facts.probe.gpu_available and "kernel:launch" in facts.probe.passed
    torch = facts.fingerprint.torch
    list_was_read = bool((facts.probe and facts.probe.archs) or (torch and torch.archs))
    forced = {"CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"} & derive.variables(facts).keys()
    line = None if forced or (supported and list_was_read) else derive.error_line(facts, _SIGNS)
    if (supported is False and not ran) or line:
        return Finding(
            "error",
            f"This torch has no code for your {card.name if card else 'graphics card'}",
            'The card is found, but the first job fails with "no kernel image is available".',
            lines(*(kernel_coverage.evidence(card, "torch", derive.torch_archs(facts)) if card else ()), line),
            (offers.right_build(facts, card),),
            basis=f"{card and card.name} {torch and torch.version}",
            covers=(*NO_GPU, "cudnn-outdated", "cudnn-incompatible", "companion-mismatch", "ptx-jit", "miopen-crash"),
        )
    extension = kernel_coverage.extension_with(facts, "none")
    if card and extension:
        return Finding(
            "warning",
            f"{extension} has no code for your {card.name}",
            f"Jobs fail when they use {extension}. torch itself is fine.",
            kernel_coverage.evidence(card, extension, facts.fingerprint.extension_archs[extension]),
            kernel_coverage.extension_fixes(facts, extension),
            basis=f"{card.name} {extension}",
            covers=("companion-mismatch",),
        )
    return PASS if supported or ran else UNKNOWN
