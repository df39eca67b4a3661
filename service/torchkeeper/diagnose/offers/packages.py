"""Installs, reinstalls or removes some packages."""

import re
from collections.abc import Sequence

from torchkeeper.diagnose.offers.base import FixKind, Staging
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
from torchkeeper.model import Facts, Fix
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import listing


def install(summary: str, *requirements: str, remove: Sequence[str] = ()) -> Fix:
    steps = [f"Remove {listing(remove)}."] if remove else []
    steps += [f"Download and install {listing(requirements)}."] if requirements else []
    return Fix("packages", summary, "ask", tuple(steps), install=requirements, remove=tuple(remove))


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
        return (*(run_these(facts, *before) if before else ()), source)
    index = index_options(facts, variant) if is_torchs and releases.backend_of(variant) else ()
    return run_these(
        facts, *before, pip_command(facts, "install", "--force-reinstall", "--no-deps", *requirements, *index)
    )


class Packages(FixKind):
    changes_packages = takes_wheels = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.repair.wheels import installing

        if fix.install or fix.builds:
            staging.confirm_download(fix)
        facts, transaction, progress = staging.facts, staging.transaction, staging.progress
        return installing.prepare(fix, facts, transaction, staging.source, progress, staging.torch_index)

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        if conda := conda_command(facts, "install"):
            wanted = ['"' + item.replace("torch==", "pytorch==").partition("+")[0] + '"' for item in fix.install]
            return with_conda(fix, f"{conda} --force-reinstall {' '.join(wanted or ['pytorch'])}")
        commands = [pip_command(facts, "uninstall", *fix.remove)] if fix.remove else []
        if fix.install or not commands:
            return manual(fix.summary, *reinstall_steps(facts, fix.install or ("torch",), *commands))
        return with_pip(facts, fix, *commands)


KIND = Packages()
