"""Every rule, causes before their symptoms: a finding can only cover those of later rules."""

from collections.abc import Callable
from dataclasses import dataclass

from torchkeeper.model import Facts
from torchkeeper.rules import (
    accelerator_slower,
    allocator_unsupported,
    arch_unsupported,
    attention_unavailable,
    companion_mismatch,
    cpu_build,
    cudnn_incompatible,
    cudnn_outdated,
    debug_variable,
    driver_mismatch,
    driver_too_old,
    gpu_throttled,
    gpu_unavailable,
    hipblaslt_unsupported,
    hsa_override,
    igpu_selected,
    install_damaged,
    launch_bound,
    library_shadowed,
    memory_spill,
    miopen_crash,
    miopen_defaults,
    miopen_disabled,
    numpy_abi,
    nvidia_wheels_overlap,
    old_cuda_build,
    ptx_jit,
    slow_from_start,
    slow_switch,
    slowdown,
    torch_broken,
    torch_missing,
    torch_shadowed,
    triton_headers,
    vc_runtime,
    wrong_results,
    wrong_vendor_build,
    zluda_broken,
)
from torchkeeper.rules.outcome import Outcome


@dataclass(frozen=True)
class Rule:
    name: str
    judge: Callable[[Facts], Outcome]
    restorable: bool = False  # an update can cause it, so going back is the first offer


RULES = (
    Rule("nvidia-wheels-overlap", nvidia_wheels_overlap.judge, restorable=True),
    Rule("install-damaged", install_damaged.judge, restorable=True),
    Rule("torch-missing", torch_missing.judge, restorable=True),
    Rule("torch-shadowed", torch_shadowed.judge),
    Rule("vc-runtime", vc_runtime.judge, restorable=True),
    Rule("driver-mismatch", driver_mismatch.judge),
    Rule("wrong-vendor-build", wrong_vendor_build.judge, restorable=True),
    Rule("cpu-build", cpu_build.judge, restorable=True),
    Rule("driver-too-old", driver_too_old.judge, restorable=True),
    Rule("zluda-broken", zluda_broken.judge, restorable=True),
    Rule("igpu-selected", igpu_selected.judge),
    Rule("hsa-override", hsa_override.judge),
    Rule("arch-unsupported", arch_unsupported.judge, restorable=True),
    Rule("ptx-jit", ptx_jit.judge, restorable=True),
    Rule("library-shadowed", library_shadowed.judge),
    Rule("cudnn-incompatible", cudnn_incompatible.judge, restorable=True),
    Rule("cudnn-outdated", cudnn_outdated.judge, restorable=True),
    Rule("debug-variable", debug_variable.judge),
    Rule("gpu-unavailable", gpu_unavailable.judge),
    Rule("numpy-abi", numpy_abi.judge, restorable=True),
    Rule("companion-mismatch", companion_mismatch.judge, restorable=True),
    Rule("triton-headers", triton_headers.judge),
    Rule("allocator-unsupported", allocator_unsupported.judge),
    Rule("hipblaslt-unsupported", hipblaslt_unsupported.judge, restorable=True),
    Rule("miopen-crash", miopen_crash.judge, restorable=True),
    Rule("attention-unavailable", attention_unavailable.judge, restorable=True),
    Rule("miopen-disabled", miopen_disabled.judge),
    Rule("miopen-defaults", miopen_defaults.judge),
    Rule("torch-broken", torch_broken.judge, restorable=True),
    Rule("wrong-results", wrong_results.judge, restorable=True),
    Rule("gpu-throttled", gpu_throttled.judge),
    Rule("slowdown", slowdown.judge, restorable=True),
    Rule("slow-from-start", slow_from_start.judge),
    Rule("old-cuda-build", old_cuda_build.judge),
    Rule("slow-switch", slow_switch.judge),
    Rule("memory-spill", memory_spill.judge),
    Rule("launch-bound", launch_bound.judge),
    Rule("accelerator-slower", accelerator_slower.judge),
)
FIX_REVERTED = "fix-reverted"
RULE_NAMES = (*(rule.name for rule in RULES), FIX_REVERTED)
