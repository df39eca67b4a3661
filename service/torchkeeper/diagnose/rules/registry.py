"""Every rule, causes before their symptoms: a finding can only cover those of later rules.

A rule is a module with a `RULE`, and a line here.
"""

from importlib import import_module

from torchkeeper.diagnose.rules.install import fix_reverted
from torchkeeper.diagnose.rules.rule import Rule

_MODULES = (
    "install.python_changed",
    "libraries.nvidia_wheels_overlap",
    "install.install_damaged",
    "install.torch_missing",
    "install.torch_shadowed",
    "libraries.vc_runtime",
    "driver.driver_mismatch",
    "driver.wrong_vendor_build",
    "driver.cpu_build",
    "driver.driver_too_old",
    "driver.zluda_broken",
    "amd.igpu_selected",
    "amd.hsa_override",
    "driver.arch_unsupported",
    "driver.ptx_jit",
    "libraries.library_shadowed",
    "libraries.cudnn_incompatible",
    "libraries.cudnn_outdated",
    "install.debug_variable",
    "driver.gpu_unavailable",
    "install.numpy_abi",
    "install.companion_mismatch",
    "install.triton_headers",
    "install.accelerator_broken",
    "driver.allocator_unsupported",
    "amd.hipblaslt_unsupported",
    "amd.miopen_crash",
    "amd.attention_unavailable",
    "amd.miopen_disabled",
    "amd.miopen_defaults",
    "install.torch_broken",
    "app.app_broken",
    "app.node_broken",
    "app.package_broken",
    "app.requirements_unmet",
    "app.node_not_loading",
    "runs.job_failed",
    "runs.nodes_vanished",
    "runs.pasted_error",
    "speed.wrong_results",
    "speed.gpu_throttled",
    "speed.slowdown",
    "runs.jobs_slower",
    "runs.flag_may_help",
    "runs.flag_in_doubt",
    "runs.slow_start",
    "speed.slow_from_start",
    "driver.old_cuda_build",
    "speed.slow_switch",
    "speed.memory_spill",
    "speed.launch_bound",
    "speed.accelerator_slower",
    "install.torch_replaced",
    "install.guard_broken",
    "install.backup_unreadable",
    "install.no_restore_point",
)
RULES: tuple[Rule, ...] = tuple(import_module(f"torchkeeper.diagnose.rules.{name}").RULE for name in _MODULES)
RESTORABLE = {rule.name for rule in RULES if rule.restorable}
ABOUT_APP = {rule.name for rule in RULES if rule.about_app}
FIX_REVERTED = fix_reverted.NAME
RULE_NAMES = (*(rule.name for rule in RULES), FIX_REVERTED)
