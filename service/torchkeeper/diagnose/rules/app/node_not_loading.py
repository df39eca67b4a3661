"""A node or extension fails, and has never been seen to load. That is a warning if the user has just added it."""

from torchkeeper.diagnose.rules.app import load_failures
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    nodes = [part for part in facts.parts if part.kind in ("node", "built-in")]
    failing = [part for part in nodes if part.state == "fails" and not (part.worked or part.stops_the_app)]
    if not (check and failing):
        return PASS if load_failures.were_all_tried(facts) else UNKNOWN
    new = [part for part in failing if part.is_new]
    reported = new or failing
    effect = f"{check.name} starts without {'them' if len(reported) > 1 else 'it'}."
    return load_failures.about_several(facts, reported, "warning" if new else "info", effect)


RULE = Rule("node-not-loading", judge, about_app=True)
