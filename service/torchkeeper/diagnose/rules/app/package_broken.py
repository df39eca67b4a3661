"""With no known app: a package that changed, or one that needs it, does not load."""

from torchkeeper.diagnose.rules.app import load_failures
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts


def judge(facts: Facts) -> Judgement:
    failing = [part for part in facts.parts if part.kind == "package" and part.state == "fails"]
    if not failing:
        return PASS if load_failures.were_all_tried(facts) else UNKNOWN
    broken = [part for part in failing if part.worked]
    reported = broken or failing
    effect = f"Programs that use {'them' if len(reported) > 1 else 'it'} fail."
    return load_failures.about_several(facts, reported, "warning" if broken else "info", effect)


RULE = Rule("package-broken", judge, about_app=True)
