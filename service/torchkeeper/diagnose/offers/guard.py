"""Offers to turn the guard on or off."""

from torchkeeper.model import Fix, SetGuard

GUARD = Fix(SetGuard(on=True), "Turn the guard on", "safe")
UNGUARD = Fix(SetGuard(on=False), "Turn the guard off", "safe")
