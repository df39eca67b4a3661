"""An accelerator works, and is slower than plain torch."""

from torchkeeper.diagnose.offers.accelerators import turn_off
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.knowledge import accelerators
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import AcceleratorRun, Facts, Finding
from torchkeeper.wording import accelerator_line

_SLOWER_RATIO = 1.2


def _is_slower(run: AcceleratorRun) -> bool:
    return bool(run.seconds and run.plain_seconds and run.seconds > run.plain_seconds * _SLOWER_RATIO)


def judge(facts: Facts) -> Judgement:
    if not facts.accelerators or (facts.measurement and facts.measurement.inconclusive):
        return UNKNOWN
    slower = (name for name in accelerators.in_use(facts) if _is_slower(facts.accelerators.get(name, AcceleratorRun())))
    name = next(slower, None)
    if name is None:
        return PASS
    label = accelerators.TABLE[name].label
    trials = turn_off(facts, name, "speed") if profile_of(facts.app).runs else []
    return Finding(
        "info",
        f"{label} is slower than plain torch here",
        "It works, and it can cost time instead of saving it. Only whole jobs can show that for sure.",
        (accelerator_line(label, facts.accelerators[name]),),
        tuple(trials) or (manual(f"Try without {label}", "Run your workflow both ways, and keep the faster."),),
        basis=name,
        is_reminder=any(fix.safety != "manual" for fix in trials),
    )


RULE = Rule("accelerator-slower", judge)
