"""The one case in which a fix runs code that it downloads: building AMD's source package."""

from dataclasses import replace

from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.amd_builds import SOURCE_PACKAGE, needs_source_package
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import (
    Action,
    ChangePackages,
    Facts,
    Fix,
    InstallBuild,
    InstallEarlier,
    InstallMissing,
    UpgradeTorch,
)

NOTICE = (
    f'AMD publishes one small package, "{SOURCE_PACKAGE}", only as source code. If this torch needs it, torchkeeper '
    "builds it, and that runs AMD's code on this PC."
)


def announced(fix: Fix) -> Fix:
    return replace(fix, safety="ask", steps=(*fix.steps, NOTICE), runs_code=True)


def _arriving(action: Action) -> dict[str, str]:
    """The packages that an action installs, with their exact versions where it names them."""
    if isinstance(action, ChangePackages | InstallMissing | InstallEarlier):
        pins = [pin.partition("==") for pin in action.install]
        return {name: version for name, _, version in pins}
    return {}


def with_notice(facts: Facts, fix: Fix) -> Fix:
    """Only a fix that says so may build the package."""
    if fix.runs_code or fix.safety == "manual":
        return fix
    arriving = _arriving(fix.action)
    if isinstance(fix.action, InstallBuild | UpgradeTorch):
        variants = {variant_of(build) for build in fix.action.builds}
    else:
        variants = {variant_of(arriving.get("torch", ""))}
    if SOURCE_PACKAGE in facts.fingerprint.packages:
        variants.discard(fact_queries.torch_variant(facts))
    is_needed = SOURCE_PACKAGE in arriving or any(map(needs_source_package, variants))
    return announced(fix) if is_needed else fix
