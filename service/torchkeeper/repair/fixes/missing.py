"""Installs what the app or a node asks for and lacks. It never replaces torch or what is built on it."""

from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.model import InstallMissing
from torchkeeper.observe.apps.node_conflicts import who_asks
from torchkeeper.observe.packages import distributions
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.fixes.packages import new_selection
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.wheels import resolving
from torchkeeper.wording import listing


class Missing(FixKind[InstallMissing]):
    def takes_wheels(self, action: InstallMissing) -> bool:
        return True

    def stage(self, action: InstallMissing, staging: Staging) -> Prepared:
        facts, transaction = staging.facts, staging.transaction
        staging.confirm_download(staging.fix)
        pins = resolving.resolve(action.install, facts, transaction, staging.source, staging.progress)
        if not pins:
            raise Unworkable(f"pip finds nothing to install for {listing(action.install)}.")
        selection = new_selection(staging)
        selection.add_all(pins)
        prepared = selection.stage(staging.fix.summary)
        arriving = {item.name: item.version for item in distributions.in_folder(transaction.site)}
        if replaced := sorted({*arriving, *prepared.removed} & {"torch", *resolving.held_packages(facts)}):
            raise Unworkable(f"Nothing was changed, because it would replace {listing(replaced)}.")
        asked = who_asks(transaction.environment, facts.fingerprint.packages, arriving)
        plan = prepared.plan
        plan = replace(plan, details=(*plan.details, *action.notes), cautions=(*plan.cautions, *asked))
        return replace(prepared, plan=plan)


KIND = Missing()
