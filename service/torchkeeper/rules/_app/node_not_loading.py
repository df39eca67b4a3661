"""A node or extension fails, and has never been seen to load."""

from torchkeeper.model import Facts
from torchkeeper.rules._app import telling
from torchkeeper.rules.outcome import PASS, UNKNOWN, Outcome, Rule


def judge(facts: Facts) -> Outcome:
    check = facts.app_check
    nodes = [part for part in (check.parts if check else ()) if part.kind in ("node", "built-in")]
    failing = [part for part in nodes if part.state == "fails" and not (part.worked or part.stops_the_app)]
    if not (check and failing):
        return PASS if telling.were_all_tried(facts) else UNKNOWN
    return telling.about_several(
        facts, failing, "info", f"{check.name} starts without {'them' if failing[1:] else 'it'}."
    )


RULE = Rule("node-not-loading", judge, about_app=True)
