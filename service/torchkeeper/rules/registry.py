"""Every rule, causes before their symptoms: a finding can only cover those of later rules."""

from importlib import import_module

from torchkeeper.rules.install_and_settings import fix_reverted
from torchkeeper.rules.outcome import Rule

_MODULES = (
    "install_and_settings.python_changed",
    "libraries.nvidia_wheels_overlap",
    "install_and_settings.install_damaged",
    "install_and_settings.torch_missing",
    "install_and_settings.torch_shadowed",
    "libraries.vc_runtime",
    "build_and_driver.driver_mismatch",
    "build_and_driver.wrong_vendor_build",
    "build_and_driver.cpu_build",
    "build_and_driver.driver_too_old",
    "build_and_driver.zluda_broken",
    "amd.igpu_selected",
    "amd.hsa_override",
    "build_and_driver.arch_unsupported",
    "build_and_driver.ptx_jit",
    "libraries.library_shadowed",
    "libraries.cudnn_incompatible",
    "libraries.cudnn_outdated",
    "install_and_settings.debug_variable",
    "build_and_driver.gpu_unavailable",
    "install_and_settings.numpy_abi",
    "install_and_settings.companion_mismatch",
    "install_and_settings.triton_headers",
    "build_and_driver.allocator_unsupported",
    "amd.hipblaslt_unsupported",
    "amd.miopen_crash",
    "amd.attention_unavailable",
    "amd.miopen_disabled",
    "amd.miopen_defaults",
    "install_and_settings.torch_broken",
    "_app.app_broken",
    "_app.node_broken",
    "_app.package_broken",
    "_app.requirements_unmet",
    "_app.node_not_loading",
    "speed_and_results.wrong_results",
    "speed_and_results.gpu_throttled",
    "speed_and_results.slowdown",
    "speed_and_results.slow_from_start",
    "build_and_driver.old_cuda_build",
    "speed_and_results.slow_switch",
    "speed_and_results.memory_spill",
    "speed_and_results.launch_bound",
    "speed_and_results.accelerator_slower",
    "install_and_settings.torch_replaced",
    "install_and_settings.guard_broken",
    "install_and_settings.backup_unreadable",
    "install_and_settings.no_restore_point",
)
RULES: tuple[Rule, ...] = tuple(import_module(f"torchkeeper.rules.{name}").RULE for name in _MODULES)
ABOUT_APP = {rule.name for rule in RULES if rule.about_app}
FIX_REVERTED = fix_reverted.NAME
RULE_NAMES = (*(rule.name for rule in RULES), FIX_REVERTED)
