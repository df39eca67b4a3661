"""The one path of every change that a client asks for: plan it, get the user's consent if need be, apply it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from torchkeeper import api
from torchkeeper.daemon import notices, offers, orders
from torchkeeper.errors import HeldBack
from torchkeeper.model import Environment, Fix, Plan, digest
from torchkeeper.protocol.changes import (
    Change,
    EditFlags,
    OfferedFix,
    Restore,
    SetGuard,
    SwitchNode,
    Tune,
    UndoChange,
    Update,
    Upgrade,
)
from torchkeeper.protocol.messages import Notice, Offer, Undo
from torchkeeper.store import history, memos
from torchkeeper.wording import app_line, listing
from torchkeeper.workflows import status
from torchkeeper.workflows.job import Job

_VERBS = {Restore: "Go back", UndoChange: "Undo", Update: "Update", Tune: "Try it"}
_MOST_CAUTIONS = 3  # in a notice; its offer has them all


class _OtherUpgrade(Exception):
    """The newest torch is not the one that was shown."""

    def __init__(self, offer: Offer) -> None:
        self.offer = offer


def _checksum(plan: Plan) -> str:
    return digest(plan.summary, plan.details, plan.cautions)


def _offer_of_plan(change: Change, plan: Plan) -> Offer:
    steps, verb = (*plan.cautions, *plan.details), _VERBS.get(type(change), "Go ahead")
    return Offer(change, plan.summary, "ask", steps, confirmed_plan=_checksum(plan), verb=verb)


def _offer_of_upgrade(fix: Fix) -> Offer:
    return replace(offers.of_fix(Upgrade(digest(fix.summary, fix.steps)), fix), verb="Update")


def preview_restore(environment: Environment, point: str) -> Notice:
    offer = _offer_of_plan(Restore(point), status.going_back(environment, point))
    return Notice("preview", f"{environment.name}: go back?", f"{offer.summary}?", environment.id, offer)


def preview_upgrade(job: Job) -> Notice:
    environment = job.environment
    try:
        offer = _offer_of_upgrade(api.upgrade_offer(job))
    except api.AlreadySo as already:
        return Notice("healthy", f"{environment.name}: no newer torch", str(already), environment.id)
    return Notice("preview", f"{environment.name}: there is a newer torch", f"{offer.summary}?", environment.id, offer)


def _plan(job: Job, order: orders.MakeChange) -> AbstractContextManager[api.PlannedChange]:
    change = order.request.change

    def require_shown_upgrade(fix: Fix) -> bool:
        offer = _offer_of_upgrade(fix)
        if offer.change != change:
            raise _OtherUpgrade(offer)
        return True

    match change:
        case OfferedFix():
            assert order.shown
            rule, fix = order.shown
            return api.plan(job, rule, fix)
        case Restore(point):
            return api.plan_restore(job, to=point)
        case UndoChange(change_id):
            return api.plan_undo(job, change_id)
        case SetGuard(on):
            return api.plan_guard(job, on)
        case SwitchNode(name, on):
            return api.plan_switch(job, name, on)
        case Update(switch_off):
            return api.plan_update(job, (), switch_off, api.PlanOptions(dry_run=order.request.is_preview))
        case Tune(choice):
            if order.request.is_preview and choice is None:
                api.tune(job)  # a click measures afresh
            return api.plan_tune(job, choice, api.PlanOptions(dry_run=order.request.is_preview))
        case EditFlags(add, remove, is_trial):
            return api.plan_flags(job, add, remove, is_trial)
        case Upgrade():
            return api.plan_upgrade(job, None, api.PlanOptions(confirm_download=require_shown_upgrade))


def _has_consent(order: orders.MakeChange, planned: api.PlannedChange) -> bool:
    if order.request.confirmed_plan:
        return order.request.confirmed_plan == _checksum(planned.plan)
    if isinstance(order.request.change, Restore | UndoChange):  # no offer has named their cautions
        return not planned.cautions
    return not (planned.has_surprises or order.request.is_preview)


def _present_change(order: orders.MakeChange) -> Change:
    """Planning checks again, which can give the same fix new steps and so a new id."""
    if order.shown:
        rule, shown = order.shown
        for change, (finding, fix) in offers.standing(order.environment.id).items():
            if finding.rule == rule and fix.summary == shown.summary:
                return change
    return order.request.change


def _shortened(cautions: Sequence[str]) -> list[str]:
    lines = [f"{line.rstrip('.')}." for line in cautions[:_MOST_CAUTIONS]]
    if len(cautions) > _MOST_CAUTIONS:
        lines.append(f"And {len(cautions) - _MOST_CAUTIONS} more.")
    return lines


def _despite(change: Update, in_the_way: tuple[str, ...]) -> Offer | None:
    """It leads to a preview of its own, so it needs no confirming."""
    if not in_the_way:
        return None
    verb = "Update, and switch them off" if in_the_way[1:] else "Update, and switch it off"
    return Offer(Update((*change.switch_off, *in_the_way)), f"Update without {listing(in_the_way)}", "safe", verb=verb)


def _about_update(environment: Environment, change: Update, planned: api.PlannedChange) -> Notice:
    offer = _offer_of_plan(change, planned.plan)
    lines = [f"{planned.summary}?", *(_shortened(planned.cautions) or ["In a trial, all that loads now still did."])]
    title, other = f"{environment.name}: an update is ready", _despite(change, planned.in_the_way)
    return Notice("preview", title, "\n".join(lines), environment.id, offer, other_offer=other)


def _about_tuning(environment: Environment, change: Tune, planned: api.PlannedChange) -> Notice:
    offer = _offer_of_plan(change, planned.plan)
    past = memos.TUNING.load(environment.id)
    notes = (each.notes for each in (past.tuning.offers if past else ()) if change.choice in (None, each.id))
    lines = [f"{planned.summary}?", *_shortened(next(notes, ()))]
    return Notice("preview", f"{environment.name}: it can be faster", "\n".join(lines), environment.id, offer)


def question(environment: Environment, offer: Offer, cautions: tuple[str, ...] = ()) -> Notice:
    lines = ["Nothing has changed yet. Before it does:", *_shortened(cautions or [offer.summary])]
    return Notice("problem", f"{environment.name}: this needs your OK", "\n".join(lines), environment.id, offer)


def _news(change: Change) -> str:
    match change:
        case SetGuard(on):
            return "the guard is on" if on else "the guard is off"
        case Update():
            return "updated"
        case Upgrade():
            return "torch is updated"
        case Tune():
            return "the new setting is on"
        case EditFlags():
            return "the launch flags are set"
        case Restore():
            return "gone back"
        case SwitchNode(_, on):
            return "switched on" if on else "switched off"
    return "fixed"


def _about_outcome(environment: Environment, change: Change, outcome: api.Outcome) -> Notice:
    summary = outcome.plan.summary
    if isinstance(change, UndoChange):
        body = "\n".join((f'"{summary}" was taken back.', *outcome.lines))
        return Notice("undone", f"{environment.name}: undone", body, environment.id)
    assert outcome.change_id
    result = outcome.check.result if outcome.check else None
    lines = [f"{summary}: done."]
    if result and result.app and result.app.starts is False:
        news = "still will not start"
    else:
        news = "done, and a run of yours will confirm it" if result and result.awaited else _news(change)
        lines.append(app_line(result))
    lines += outcome.lines[:2]
    if result and result.problems:
        lines.append(f"Still open: {result.problems[0].title}.")
    undo = Undo(outcome.change_id, summary)
    return Notice("fixed", f"{environment.name}: {news}", "\n".join(lines), environment.id, undo=undo)


def make(job: Job, order: orders.MakeChange) -> Notice:
    environment = order.environment
    change = order.request.change
    try:
        with _plan(job, order) as planned:
            if not _has_consent(order, planned):
                if isinstance(change, Update):
                    return _about_update(environment, change, planned)
                if isinstance(change, Tune):
                    return _about_tuning(environment, change, planned)
                return question(environment, _offer_of_plan(_present_change(order), planned.plan), planned.cautions)
            before = history.latest_result(environment.id)
            notice = _about_outcome(environment, change, api.apply(planned))
    except _OtherUpgrade as other:
        return question(environment, other.offer)
    except HeldBack as held:
        if not isinstance(change, Update):
            raise
        body = "\n".join(_shortened([line.strip() for line in str(held).splitlines()[1:]]))
        despite = _despite(change, held.in_the_way)
        return Notice(
            "preview", f"{environment.name}: better not update yet", body, environment.id, other_offer=despite
        )
    except api.NothingToFix:
        return Notice("healthy", f"{environment.name}: nothing to fix", "That problem is gone already.", environment.id)
    except api.AlreadySo as already:
        return Notice("healthy", f"{environment.name}: nothing to do", str(already), environment.id)
    if isinstance(change, OfferedFix):
        return notices.offering_guard(notice, before)
    return notice
