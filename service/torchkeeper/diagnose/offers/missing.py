"""Installs what the app or a node asks for and lacks. It never replaces torch or what is built on it."""

from collections.abc import Iterable
from dataclasses import replace

from torchkeeper.diagnose.offers.base import FixKind, Staging
from torchkeeper.diagnose.offers.commands import pip_command, with_pip
from torchkeeper.errors import Unworkable
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Facts, Fix, Unmet
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import listing


def is_installable(item: Unmet) -> bool:
    is_held = item.name == "torch" or (in_stack(item.name) and item.name != "numpy" and item.installed is not None)
    return not (item.has_address or is_held)


def install_missing(wanted: Iterable[str], parts: Iterable[str], unused: Iterable[str], of: str | None = None) -> Fix:
    install = tuple(dict.fromkeys(wanted))
    needs = "they need" if len(install) > 1 else "it needs"
    steps = (f"Download and install {listing(install, 20)}, with what {needs}. torch stays as it is.", *unused)
    summary = f"Install what {of} is missing" if of else "Install what is missing"
    return Fix("missing", summary, "ask", tuple(dict.fromkeys(steps)), install=install, parts=tuple(parts))


class Missing(FixKind):
    changes_packages = takes_wheels = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.observe.packages import distributions
        from torchkeeper.repair.restore_points import putting_back
        from torchkeeper.repair.wheels import installing, resolving

        facts, transaction, progress = staging.facts, staging.transaction, staging.progress
        staging.confirm_download(fix)
        pins = resolving.resolve(fix.install, facts, transaction, staging.source, progress)
        if not pins:
            raise Unworkable(f"pip finds nothing to install for {listing(fix.install)}.")
        exact = replace(fix, install=tuple(pins))
        prepared = installing.prepare(exact, facts, transaction, staging.source, progress, staging.torch_index, True)
        arriving: dict[str, str | None] = {
            item.name: item.version for item in distributions.in_folder(transaction.site)
        }
        if replaced := sorted({*arriving, *prepared.removed} & {"torch", *resolving.held_packages(facts)}):
            raise Unworkable(f"Nothing was changed, because it would replace {listing(replaced)}.")
        asked = putting_back.who_asks(transaction.environment, facts.fingerprint.packages, arriving)
        plan, unused_lines = prepared.plan, fix.steps[1:]
        plan = replace(plan, details=(*plan.details, *unused_lines), cautions=(*plan.cautions, *asked))
        return replace(prepared, plan=plan)

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        torch = facts.fingerprint.packages.get("torch")
        return with_pip(
            facts, fix, pip_command(facts, "install", *fix.install, *([f"torch=={torch}"] if torch else []))
        )


KIND = Missing()
