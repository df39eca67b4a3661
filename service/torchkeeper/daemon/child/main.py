"""Carries out one order, and reports its outcome."""

import logging

from torchkeeper import api, codec
from torchkeeper.daemon import orders
from torchkeeper.daemon.child import changes, following
from torchkeeper.daemon.child.link import Link, LogForwarder
from torchkeeper.errors import Cancelled, InUse, RecoveryNeeded, RecoveryWaits, TorchkeeperError
from torchkeeper.model import Check, Environment, Launch
from torchkeeper.observe.hardware import monitor
from torchkeeper.protocol.messages import Notice, Undo
from torchkeeper.store import history, settings
from torchkeeper.wording import saved_lines
from torchkeeper.workflows import status, watching
from torchkeeper.workflows.check import pipeline
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.launch_settings import app_launch, with_hooks_flags

_FAILURES: dict[type[Exception], orders.FailureKind] = {  # the first that fits
    Cancelled: "cancelled",
    api.NoTorch: "no-torch",
    InUse: "in-use",
    RecoveryWaits: "recovery-waits",
    RecoveryNeeded: "recovery-needed",
    TorchkeeperError: "refused",
}
log = logging.getLogger(__name__)


def _job(environment: Environment, link: Link, launch: Launch | None = None) -> Job:
    return Job(environment, launch or app_launch(environment), settings.load()[0], link)


def _check(order: orders.RunCheck, link: Link) -> orders.Checked:
    def before_recording(found: Check) -> None:
        link.ask(orders.Recording(bool(found.facts.app_check), bool(found.facts.fingerprint.damage)))

    check = pipeline.check(
        _job(order.environment, link),
        order.depth,
        announced=order.by_user,
        with_app=order.with_app,
        before_start=lambda: link.ask(orders.Starting()),
        before_recording=before_recording,
    )
    cards = monitor.identity(check.facts.hardware) if check.facts.hardware else None
    return orders.Checked(check.result, cards, had_baseline=check.facts.baseline is not None)


def _change(order: orders.MakeChange, link: Link) -> Notice:
    # With the settings of the check that found the problem, which may have been run from a terminal.
    latest = history.latest_result(order.environment.id)
    launch = with_hooks_flags(order.environment, latest.launch) if latest else None
    return changes.make(_job(order.environment, link, launch), order)


def _keep(environment: Environment, link: Link) -> Notice:
    point = api.keep(_job(environment, link))
    return Notice("healthy", f"{environment.name}: point saved", " ".join(saved_lines(point)), environment.id)


def _backups(environment: Environment) -> orders.Backups:
    undoable = status.undoable(environment)
    result = history.latest_result(environment.id)
    return orders.Backups(
        environment.id,
        undo=Undo(undoable[0].id, undoable[1]) if undoable else None,
        unreadable=status.unreadable(environment, result) if result else (),
    )


def _carry_out(order: orders.Order, link: Link) -> object:
    match order:
        case orders.RunCheck():
            return _check(order, link)
        case orders.MakeChange():
            return _change(order, link)
        case orders.KeepPoint(environment):
            return _keep(environment, link)
        case orders.OutlineRestore(environment, point):
            return changes.preview_restore(environment, point)
        case orders.FindUpgrade(environment):
            return changes.preview_upgrade(_job(environment, link))
        case orders.DismissFinding(environment, rule):
            return api.dismiss(_job(environment, link, Launch()), rule)
        case orders.Discover():
            found, new = watching.discover()
            return orders.Discovered(len(found.environments), tuple(new))
        case orders.FollowApp():
            following.follow(order, link)
            return None
        case orders.ServePages():
            from torchkeeper.daemon.child import reading  # no other work needs the reports

            reading.serve(link)
            return None
        case orders.ReadBackups():
            return None


def _outcome(order: orders.Order, link: Link) -> orders.Done | orders.Failed:
    try:
        link.ask(orders.Tick())
        return orders.Done(codec.to_plain(_carry_out(order, link)))
    except TorchkeeperError as error:
        kind = next(kind for error_type, kind in _FAILURES.items() if isinstance(error, error_type))
        return orders.Failed(kind, str(error))
    except OSError as error:  # such as a full disk, which the user can act on
        log.exception("The work failed")
        return orders.Failed("refused", str(error))
    except Exception as error:
        log.exception("The work failed")
        return orders.Failed("unexpected", str(error))


def _with_new_backups(order: orders.Order, outcome: orders.Done | orders.Failed) -> tuple[Environment, ...]:
    match order:
        case orders.ReadBackups(environments):
            return environments
        case orders.MakeChange() | orders.KeepPoint():
            return (order.environment,)
        case orders.RunCheck() if isinstance(outcome, orders.Done):
            return (order.environment,)
    return ()


def main() -> None:
    link = Link()
    logging.basicConfig(handlers=[LogForwarder(link)], format="%(message)s", level=logging.WARNING)
    logging.getLogger("torchkeeper").setLevel(logging.INFO)
    order = link.read_order()
    outcome = _outcome(order, link)
    for environment in _with_new_backups(order, outcome):
        try:
            link.report(_backups(environment))
        except (TorchkeeperError, OSError) as error:  # the outcome stays true
            log.warning("Could not read the backups of %s: %s", environment.name, error)
    link.report(outcome)
