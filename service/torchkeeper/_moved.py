"""Keeps the modules of release 0.1 importable under the names that they had."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_RULES_BY_FOLDER = {
    "build_and_driver": "cpu_build wrong_vendor_build arch_unsupported ptx_jit old_cuda_build driver_too_old "
    "driver_mismatch gpu_unavailable allocator_unsupported zluda_broken",
    "libraries": "cudnn_outdated cudnn_incompatible library_shadowed nvidia_wheels_overlap vc_runtime",
    "install_and_settings": "torch_missing install_damaged torch_shadowed torch_broken numpy_abi companion_mismatch "
    "triton_headers debug_variable fix_reverted",
    "amd": "hsa_override igpu_selected miopen_disabled miopen_defaults miopen_crash hipblaslt_unsupported "
    "attention_unavailable",
    "speed_and_results": "slowdown slow_from_start wrong_results gpu_throttled launch_bound accelerator_slower",
}
# Old module -> where its names are now. Of two with the same name, the first counts.
MOVED = {
    "app.actions": "_adapters app._change.actions _fix_kinds.manual",
    "app.busy_card": "app._check.busy_card",
    "app.change": "_adapters app._change.planned _fix_kinds.base",
    "app.check": "app._check.pipeline app._check.gathering app._check.recording app._launch_settings store._memos",
    "app.job": "app._context app._exclusive_use app._launch_settings",
    "app.marks": "store.finding_status",
    "app.overview": "api.overview",
    "app.probing": "app._check.probing",
    "app.proof": "app._change.verifying _adapters",
    "app.purge": "api.purge",
    "app.schedule": "api.schedule",
    "app.speed": "app._check.speed",
    "app.watching": "api.watch_list",
    "daemon.board": "daemon.status_board _adapters",
    "daemon.keeper": "daemon.coordinator _adapters",
    "daemon.monitor": "daemon.rest_detector _adapters",
    "daemon.watcher": "daemon.file_watcher _adapters",
    "knowledge.derive": "knowledge.fact_queries",
    "rules.offers": "_fix_kinds.manual _fix_kinds.commands _fix_kinds.build _fix_kinds.packages _fix_kinds.cudnn "
    "_fix_kinds.hook _fix_kinds.miopen _fix_kinds.restore rules._offering _adapters",
    **{f"rules.{name}": f"rules.{at}.{name}" for at, names in _RULES_BY_FOLDER.items() for name in names.split()},
}


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        return ModuleSpec(name, self) if package == "torchkeeper" and old in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        places = [import_module(f"torchkeeper.{new}") for new in MOVED[module.__name__.partition(".")[2]].split()]
        if len(places) == 1:
            sys.modules[module.__name__] = places[0]
            return
        for place in reversed(places):
            vars(module).update({name: value for name, value in vars(place).items() if not name.startswith("_")})


def install() -> None:
    sys.meta_path.append(_Importer())
