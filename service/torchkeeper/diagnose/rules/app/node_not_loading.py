"""A node or extension fails, and has never been seen to load. That is a warning if the user has just added it."""

from torchkeeper.diagnose.rules.app import telling
from torchkeeper.diagnose.rules.outcome import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    nodes = [part for part in (check.parts if check else ()) if part.kind in ("node", "built-in")]
    failing = [part for part in nodes if part.state == "fails" and not (part.worked or part.stops_the_app)]
    if not (check and failing):
        return PASS if telling.were_all_tried(facts) else UNKNOWN
    new = [part for part in failing if part.is_new]
    told = new or failing
    effect = f"{check.name} starts without {'them' if told[1:] else 'it'}."
    return telling.about_several(facts, told, "warning" if new else "info", effect)


RULE = Rule("node-not-loading", judge, about_app=True)
