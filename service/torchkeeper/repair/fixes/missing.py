"""Installs what the app or a node asks for and lacks. It never replaces torch or what is built on it."""

from dataclasses import replace

from packaging.requirements import Requirement

from torchkeeper.errors import Unworkable
from torchkeeper.model import REQUIREMENTS, InstallMissing
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.apps.node_conflicts import who_asks
from torchkeeper.observe.packages import distributions, requirement_files
from torchkeeper.observe.packages.distributions import canonical
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.fixes.packages import new_selection
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.wheels import resolving
from torchkeeper.repair.wheels.installing import Selection
from torchkeeper.repair.wheels.resolving import Clash, Wish
from torchkeeper.wording import listing, part_names


def _wishes(action: InstallMissing, staging: Staging) -> list[Wish]:
    """The app's requirements count most, then what is to be installed, and then what the other nodes have."""
    facts, left = staging.facts, list(action.install)
    assert facts.environment
    wanted = []
    for part in facts.parts:
        if part.id in staging.fix.parts and (own := tuple(text for text in part.wanted if text in action.install)):
            wanted.append(Wish(part.id, tuple(map(Requirement, own)), is_new=True))
            left = [text for text in left if text not in own]
    if left:
        app = facts.app_check.app if facts.app_check and REQUIREMENTS in staging.fix.parts else None
        wanted.insert(0, Wish(app.id if app else "", tuple(map(Requirement, left)), is_new=True))
    asked = {canonical(line.name) for wish in wanted for line in wish.lines}
    of_app, of_nodes = [], []
    for source in app_parts.sources(facts.environment, facts.launch):
        lines = requirement_files.read(source.requirements, facts.environment).requirements
        if source.kind == "app":
            of_app.append(resolving.standing(source.id, lines, facts.fingerprint.packages, also=asked))
        else:
            of_nodes.append(resolving.standing(source.id, lines, facts.fingerprint.packages))
    return [*of_app, *wanted, *of_nodes]


def _choice(clash: Clash) -> str:
    """For a node whose requirement gives way. The user has yet to agree."""
    winner, loser = part_names([clash.other or ""]), part_names([clash.wish.part])
    return f"{clash.why} This goes by {winner}. To go by {loser} instead, say no, and switch {winner} off"


def stage_selection(selection: Selection, staging: Staging, summary: str) -> Prepared:
    """Refuses to touch torch's stack."""
    prepared = selection.stage(summary)
    arriving = {item.name for item in distributions.in_folder(staging.transaction.site)}
    if replaced := sorted({*arriving, *prepared.removed} & {"torch", *resolving.held_packages(staging.facts)}):
        raise Unworkable(f"Nothing was changed, because it would replace {listing(replaced)}.")
    return prepared


class Missing(FixKind[InstallMissing]):
    def takes_wheels(self, action: InstallMissing) -> bool:
        return True

    def stage(self, action: InstallMissing, staging: Staging) -> Prepared:
        facts, transaction = staging.facts, staging.transaction
        staging.confirm_download(staging.fix)
        resolver = resolving.Resolver(facts, transaction, staging.source, staging.progress)
        pins, clashes = resolver.settle(_wishes(action, staging))
        if not pins:
            why = (
                " ".join(each.why for each in clashes) or f"pip finds nothing to install for {listing(action.install)}."
            )
            raise Unworkable(f"Nothing was changed, and torch stays as it is. {why}")
        selection = new_selection(staging)
        selection.add_all(pins)
        prepared = stage_selection(selection, staging, staging.fix.summary)
        cautions = [
            _choice(clash) if clash.other and not clash.wish.is_new else f"Left out: {clash.why.rstrip('.')}"
            for clash in clashes
        ]
        arriving = {item.name: item.version for item in distributions.in_folder(transaction.site)}
        cautions += who_asks(transaction.environment, facts.fingerprint.packages, arriving)
        plan = prepared.plan
        plan = replace(plan, details=(*plan.details, *action.notes), cautions=(*plan.cautions, *cautions))
        return replace(prepared, plan=plan)


KIND = Missing()
