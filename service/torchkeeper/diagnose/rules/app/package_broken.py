"""With no known app: a package that changed, or one that needs it, does not load."""

from torchkeeper.diagnose.rules.app import telling
from torchkeeper.diagnose.rules.outcome import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    failing = [part for part in (check.parts if check else ()) if part.kind == "package" and part.state == "fails"]
    if not failing:
        return PASS if telling.were_all_tried(facts) else UNKNOWN
    broken = [part for part in failing if part.worked]
    effect = f"Programs that use {'them' if (broken or failing)[1:] else 'it'} fail."
    return telling.about_several(facts, broken or failing, "warning" if broken else "info", effect)


RULE = Rule("package-broken", judge, about_app=True)
