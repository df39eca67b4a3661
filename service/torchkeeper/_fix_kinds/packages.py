"""Installs, reinstalls or removes some packages."""

import re
from collections.abc import Sequence

from torchkeeper._fix_kinds.base import FixKind, Staging
from torchkeeper._fix_kinds.commands import conda_command, pip_command, with_conda, with_pip
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.model import Facts, Fix
from torchkeeper.wording import listing


def install(summary: str, *requirements: str, remove: Sequence[str] = ()) -> Fix:
    steps = [f"Remove {listing(remove)}."] if remove else []
    steps += [f"Download and install {listing(requirements)}."] if requirements else []
    return Fix("packages", summary, "ask", tuple(steps), install=requirements, remove=tuple(remove))


def reinstall_command(facts: Facts, requirements: tuple[str, ...]) -> str:
    """A pip command that installs these again. Without torch's own index, pip fetches the CPU build on Windows."""
    variant = fact_queries.torch_variant(facts)
    is_torchs = all(re.match(r"torch(vision|audio)?(?![\w-])", requirement) for requirement in requirements)
    index = ("--index-url", releases.index_for(variant)) if is_torchs and releases.backend_of(variant) else ()
    return pip_command(facts, "install", "--force-reinstall", "--no-deps", *requirements, *index)


class Packages(FixKind):
    changes_packages = takes_wheels = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.fixes import packages

        if fix.install or fix.builds:
            staging.confirm_download(fix)
        facts, transaction, progress = staging.facts, staging.transaction, staging.progress
        return packages.prepare(fix, facts, transaction, staging.source, progress, staging.torch_index)

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        if conda := conda_command(facts, "install"):
            wanted = ['"' + item.replace("torch==", "pytorch==").partition("+")[0] + '"' for item in fix.install]
            return with_conda(fix, f"{conda} --force-reinstall {' '.join(wanted or ['pytorch'])}")
        commands = [pip_command(facts, "uninstall", *fix.remove)] if fix.remove else []
        if fix.install or not commands:
            commands.append(reinstall_command(facts, fix.install or ("torch",)))
        return with_pip(facts, fix, *commands)


KIND = Packages()
