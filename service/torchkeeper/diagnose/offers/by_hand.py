"""Turns a fix into steps, for another machine or for files that are not torchkeeper's to change."""

from dataclasses import replace

from torchkeeper.diagnose.offers import build, cudnn, hook, miopen, missing, packages, restore
from torchkeeper.model import (
    ChangePackages,
    ClearRecords,
    EditHook,
    Facts,
    Fix,
    InstallBuild,
    InstallEarlier,
    InstallMissing,
    SwapCudnn,
    TuneMiopen,
    UpgradeTorch,
)


def as_manual(facts: Facts, fix: Fix) -> Fix:
    """A kind that is not named here keeps the steps that it has."""
    action = fix.action
    match action:
        case SwapCudnn():
            return cudnn.by_hand(facts, fix, action)
        case EditHook():
            return hook.by_hand(facts, fix, action.added)
        case TuneMiopen():
            return miopen.by_hand(facts, fix)
        case ChangePackages():
            return packages.by_hand(facts, fix, action)
        case ClearRecords():  # an installer cannot be told to drop only a record
            return packages.by_hand(facts, fix, ChangePackages())
        case InstallMissing():
            return missing.by_hand(facts, fix, action)
        case InstallEarlier():
            return restore.by_hand(facts, fix, action)
        case InstallBuild() | UpgradeTorch():
            return build.by_hand(facts, fix, action.builds[0])
    return replace(fix, safety="manual")
