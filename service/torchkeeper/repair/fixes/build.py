"""Installs another build of torch, with the libraries and companions that go with it."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import Facts, InstallBuild, TorchBuild
from torchkeeper.observe.packages import distributions, torch_files
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.fixes.packages import new_selection
from torchkeeper.repair.prepared import Prepared


def stage_torch(builds: Sequence[str], staging: Staging) -> Prepared:
    """Stages the first of these builds that can be had."""
    staging.confirm_download(staging.fix)
    selection = new_selection(staging)
    selection.add_torch(builds)
    return selection.stage(staging.fix.summary)


def _suits_card(staged: TorchBuild, wanted: str, facts: Facts) -> bool:
    backend = releases.backend_of(variant_of(wanted))
    if staged.backend != backend:
        return False
    card = fact_queries.best_usable_card(facts)
    if backend == fact_queries.backend(facts) == "rocm" and card and staged.archs:
        return card.gfx in staged.archs
    return True


class Build(FixKind[InstallBuild]):
    def takes_wheels(self, action: InstallBuild) -> bool:
        return True

    def stage(self, action: InstallBuild, staging: Staging) -> Prepared:
        prepared = stage_torch(action.builds, staging)
        site, best = staging.transaction.site, action.builds[0]
        staged = torch_files.read_build(site, distributions.by_name(distributions.in_folder(site)))
        if staged is None:
            return prepared
        if not _suits_card(staged, best, staging.facts):
            raise Unworkable(
                f"The torch that was found, {staged.version}, is not a build for your card. Nothing was changed."
            )
        cautions = prepared.plan.cautions
        if staged.version != best:
            cautions = (f"torch {best} could not be had, so this is {staged.version}", *cautions)
        plan = replace(prepared.plan, summary=f"Install torch {staged.version}", cautions=cautions)
        return replace(prepared, plan=plan)


KIND = Build()
