"""A node or extension that loaded before now fails."""

from torchkeeper.diagnose.rules.app import load_failures
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    nodes = [part for part in facts.parts if part.kind in ("node", "built-in")]
    broken = [part for part in nodes if part.has_regressed and not part.stops_the_app]
    if not (check and broken):
        return PASS if load_failures.were_all_tried(facts) else UNKNOWN
    effect = f"{check.name} will be without {'them' if len(broken) > 1 else 'it'} from its next start."
    return load_failures.about_several(facts, broken, "warning", effect)


RULE = Rule("node-broken", judge, about_app=True)
