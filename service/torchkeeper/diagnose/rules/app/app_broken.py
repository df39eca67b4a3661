"""The app will not start: one of its own imports fails, or a node's import takes Python down."""

from torchkeeper.diagnose.rules.app import telling
from torchkeeper.diagnose.rules.outcome import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    if check is None or check.starts is not False:
        return PASS if check and not check.gaps else UNKNOWN
    parts = [part for part in check.parts if part.stops_the_app]
    title = f"{check.name} will not start{' next time' * check.is_open}: {telling.reason(check, parts[0])}"
    effect = "It stops with an error before its window opens."
    if parts[0].kind != "app":
        effect = f"It stops while it loads {telling.label(check, parts[0])}."
    if check.is_open:
        effect = "It is open now, but it will not open again until this is fixed."
    return telling.finding(facts, parts, "error", title, effect)


RULE = Rule("app-broken", judge, about_app=True)
