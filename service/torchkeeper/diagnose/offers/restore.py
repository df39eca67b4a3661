"""Offers to go back: to a restore point, or with none to the versions that last worked."""

from collections.abc import Sequence

from torchkeeper.diagnose.offers import amd_source
from torchkeeper.diagnose.offers.commands import conda_install, pip_command, with_conda, with_pip
from torchkeeper.knowledge import releases
from torchkeeper.knowledge.amd_builds import SOURCE_PACKAGE
from torchkeeper.model import Change, Facts, Fix, InstallEarlier, Restore, RestorePoint, RestoreScope, Safety
from torchkeeper.wording import listing, local_time

GO_BACK = Fix(Restore(RestoreScope.TORCH), "Go back", "safe")  # when the user asks outright


def last_good_torch(point: RestorePoint, cautions: tuple[str, ...] = ()) -> Fix:
    step = f"Bring back torch {point.torch} and its companions as they were on {local_time(point.saved_at)}."
    size = None if point.linked else releases.download_bytes(point.torch)
    safety: Safety = "safe" if point.linked and not cautions else "ask"
    fix = Fix(GO_BACK.action, "Go back to the last good torch", safety, (step, *cautions), size)
    if not point.linked and SOURCE_PACKAGE in point.packages:
        return amd_source.announced(fix)
    return fix


def whole_point(point: RestorePoint) -> Fix:
    what = "all packages and code" if point.code else "all packages"
    summary = f"Go back to {what} as they were on {local_time(point.saved_at)}"
    return Fix(Restore(RestoreScope.EVERYTHING, point.id), summary, "safe")


def download_again(changes: Sequence[Change], parts: Sequence[str]) -> Fix:
    """For an environment that has no restore point."""
    pins = tuple(f"{change.name}=={change.before}" for change in changes)
    names = listing([f"{change.name} {change.before}" for change in changes], 2)
    steps = (f"Download and install {listing(pins, 20)}, as when it last worked.",)
    return Fix(InstallEarlier(pins), f"Go back to {names}", "ask", steps, parts=tuple(parts))


def by_hand(facts: Facts, fix: Fix, action: InstallEarlier) -> Fix:
    of_conda = facts.app_check.of_conda if facts.app_check else ()
    conda = conda_install(facts, action.install)
    if conda and any(pin.partition("=")[0] in of_conda for pin in action.install):
        return with_conda(fix, conda)
    return with_pip(facts, fix, pip_command(facts, "install", *action.install))
