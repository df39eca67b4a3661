"""The app will not start: one of its own imports fails, or a node's import takes Python down."""

from torchkeeper.diagnose.rules.app import load_failures
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    if check is None or check.starts is not False:
        return PASS if check and not check.gaps else UNKNOWN
    parts = [part for part in check.parts if part.stops_the_app]
    when = " next time" if check.is_open else ""
    title = f"{check.name} will not start{when}: {load_failures.reason(check, parts[0])}"
    if check.is_open:
        effect = "It is open now, but it will not open again until this is fixed."
    elif parts[0].kind == "app":
        effect = "It stops with an error before its window opens."
    else:
        effect = f"It stops while it loads {load_failures.label(check, parts[0])}."
    return load_failures.finding(facts, parts, "error", title, effect)


RULE = Rule("app-broken", judge, about_app=True)
