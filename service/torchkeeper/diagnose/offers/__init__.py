"""One module for each kind of fix: how it is worded, planned, proven, and shown as steps to take by hand."""

from importlib import import_module

from torchkeeper.diagnose.offers.base import FixKind
from torchkeeper.model import Fix

# Each is the `kind` of a Fix, and a module here that has a KIND.
NAMES = (
    "build",
    "cudnn",
    "guard",
    "hook",
    "manual",
    "miopen",
    "missing",
    "packages",
    "put_back",
    "restore",
    "tidy",
    "unguard",
    "upgrade",
)
KINDS: dict[str, FixKind] = {name: import_module(f"{__name__}.{name}").KIND for name in NAMES}


def kind_of(fix: Fix) -> FixKind:
    return KINDS[fix.kind]
