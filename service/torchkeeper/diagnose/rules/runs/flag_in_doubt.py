"""A launch flag passed its trial, and the app or torch has been updated since."""

from torchkeeper.diagnose.offers.flags import set_flags
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.runs.troubles import happened
from torchkeeper.knowledge import flags
from torchkeeper.model import Facts, Finding, digest


def judge(facts: Facts) -> Judgement:
    if facts.runs is None:
        return UNKNOWN
    for key, update in facts.runs.doubted.items():
        record = facts.runs.log.trials[key]
        before, after = record.lasting
        # Flags that replaced others give way to those again.
        add = [flags.text(flag) for flag in flags.arriving(after, before)]
        remove = [flag[0] for flag in flags.leaving(after, before)]
        return Finding(
            "info",
            f"The start {flags.phrase(before, after)} was chosen before the last update",
            "An update can make a flag needless, or harmful. Your next jobs can show whether it still helps.",
            (f"Then: {record.reason}", f"Since: {happened(update)}."),
            (set_flags(facts, add, remove, "doubt"),),
            basis=digest(key, update.after),
            is_reminder=True,
        )
    return PASS


RULE = Rule("flag-in-doubt", judge, about_app=True)
