"""Offers to install, reinstall or remove some packages."""

import re
from collections.abc import Sequence

from torchkeeper.diagnose.offers.commands import (
    conda_command,
    index_options,
    pip_command,
    run_these,
    with_conda,
    with_pip,
)
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.model import ChangePackages, ClearRecords, Facts, Fix
from torchkeeper.wording import listing


def install(summary: str, *requirements: str, remove: Sequence[str] = ()) -> Fix:
    steps = []
    if remove:
        steps.append(f"Remove {listing(remove)}.")
    if requirements:
        steps.append(f"Download and install {listing(requirements)}.")
    return Fix(ChangePackages(requirements, tuple(remove)), summary, "ask", tuple(steps))


def clear_records(folders: tuple[str, ...]) -> Fix:
    return Fix(ClearRecords(folders), "Clear away the leftover record", "safe", (f"Set aside {listing(folders)}.",))


def reinstall_steps(facts: Facts, requirements: tuple[str, ...], *before: str) -> tuple[str, ...]:
    """How to install these again, after the commands `before`.

    Without torch's own index, pip fetches the CPU build on Windows.
    """
    variant = fact_queries.torch_variant(facts)
    is_torchs = all(re.match(r"torch(vision|audio)?(?![\w-])", requirement) for requirement in requirements)
    if is_torchs and variant and not releases.is_published(variant):
        source = (
            f"Take {listing(requirements)} from where this torch came from: PyTorch's index has no {variant} build."
        )
        if before:
            return (*run_these(facts, *before), source)
        return (source,)
    index = index_options(facts, variant) if is_torchs and releases.backend_of(variant) else ()
    return run_these(
        facts, *before, pip_command(facts, "install", "--force-reinstall", "--no-deps", *requirements, *index)
    )


def by_hand(facts: Facts, fix: Fix, action: ChangePackages) -> Fix:
    """With nothing to install or remove, the steps install torch again."""
    if conda := conda_command(facts, "install"):
        wanted = ['"' + item.replace("torch==", "pytorch==").partition("+")[0] + '"' for item in action.install]
        return with_conda(fix, f"{conda} --force-reinstall {' '.join(wanted or ['pytorch'])}")
    if not action.remove:
        return manual(fix.summary, *reinstall_steps(facts, action.install or ("torch",)))
    uninstall = pip_command(facts, "uninstall", *action.remove)
    if action.install:
        return manual(fix.summary, *reinstall_steps(facts, action.install, uninstall))
    return with_pip(facts, fix, uninstall)
