"""Offers to install what the app or a node asks for and lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchkeeper.diagnose.offers.commands import pip_command, with_pip
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Facts, Fix, InstallMissing, Unmet
from torchkeeper.wording import listing, part_names


def is_installable(item: Unmet) -> bool:
    """torch's stack stays as it is, except for NumPy and for the companions that are absent."""
    if item.has_address or item.name == "torch":
        return False
    return item.name == "numpy" or item.installed is None or not in_stack(item.name)


def install_missing(
    facts: Facts, wanted: Iterable[str], parts: Iterable[str], unused: Iterable[str], of: str | None = None
) -> Fix:
    install = tuple(dict.fromkeys(wanted))
    notes = tuple(dict.fromkeys(unused))
    needs = "they need" if len(install) > 1 else "it needs"
    steps = (f"Download and install {listing(install, 20)}, with what {needs}. torch stays as it is.", *notes)
    if any(canonicalize_name(Requirement(each).name) in facts.fingerprint.packages for each in install):
        summary = f"Install the versions that {of} asks for" if of else "Install the versions that are asked for"
    else:
        summary = f"Install what {of} is missing" if of else "Install what is missing"
    return Fix(InstallMissing(install, notes), summary, "ask", steps, parts=tuple(parts))


def for_both(fix: Fix, others: Sequence[str]) -> Fix:
    """The same fix, worded for a clash with the requirements of other parts."""
    assert isinstance(fix.action, InstallMissing)
    step = "pip looks for versions that meet all their requirements, and changes little. torch stays as it is."
    summary = f"Find versions that suit {part_names([*fix.parts, *others], 4)}"
    return replace(fix, summary=summary, steps=(step, *fix.action.notes))


def by_hand(facts: Facts, fix: Fix, action: InstallMissing) -> Fix:
    wanted = list(action.install)
    if torch := facts.fingerprint.packages.get("torch"):
        wanted.append(f"torch=={torch}")  # holds it in place
    return with_pip(facts, fix, pip_command(facts, "install", *wanted))
