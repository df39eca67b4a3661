"""What the service says and asks about a change."""

from torchkeeper.api import Outcome
from torchkeeper.model import Environment, Fix, Plan, digest
from torchkeeper.protocol.messages import UPGRADE, Notice, Offer, Undo
from torchkeeper.wording import app_line


def consent(plan: Plan) -> str:
    return digest(plan.summary, plan.details, plan.cautions)


def asking(offer_id: str, plan: Plan) -> Offer:
    return Offer(f"{offer_id}+{consent(plan)}", plan.summary, "ask", (*plan.cautions, *plan.details))


def needs_consent(environment: Environment, offer_id: str, plan: Plan) -> Notice:
    told = [f"{line.rstrip('.')}." for line in plan.cautions[:3] or (plan.summary,)]
    more = [f"And {len(plan.cautions) - 3} more."] * bool(plan.cautions[3:])
    body = "\n".join(("Nothing has changed yet. Before it does:", *told, *more))
    return Notice("problem", f"{environment.name}: this needs your OK", body, environment.id, asking(offer_id, plan))


def done(environment: Environment, outcome: Outcome, news: str = "fixed") -> Notice:
    assert outcome.change_id
    result = outcome.check.result if outcome.check else None
    left = (f"Still open: {item.title}." for item in (result.problems[:1] if result else ()))
    is_dead = result and result.app and result.app.starts is False
    body = (f"{outcome.plan.summary}: done.", *([] if is_dead else [app_line(result)]), *outcome.lines[:2], *left)
    title = f"{environment.name}: {'still will not start' if is_dead else news}"
    undo = Undo(outcome.change_id, outcome.plan.summary)
    return Notice("fixed", title, "\n".join(body), environment.id, undo=undo)


def as_upgrade(fix: Fix) -> Offer:
    """A yes holds only for what was shown."""
    offer_id = f"{UPGRADE}{digest(fix.summary, fix.steps)}"
    return Offer(offer_id, fix.summary, fix.safety, fix.steps, fix.download_bytes)
