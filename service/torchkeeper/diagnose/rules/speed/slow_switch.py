"""The app is started with a switch that gives up speed. People set these on purpose, so it is only a note."""

from torchkeeper.diagnose.offers.flags import set_flags
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules import gpu_use
from torchkeeper.diagnose.rules.rule import PASS, Judgement, Rule
from torchkeeper.knowledge import fact_queries, peaks
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import listing


def judge(facts: Facts) -> Judgement:
    if facts.is_from_log:
        return PASS  # whoever pastes a log has another question
    card = fact_queries.torch_card(facts)
    wants_fp32 = card is not None and (peaks.is_slow_at_fp16(card.name) or (card.capability or (7, 0)) < (7, 0))
    found = {
        option.replace("=", " "): switch
        for option, switch in profile_of(facts.app).slow_switches.items()
        if option in facts.launch.app_options and not (wants_fp32 and switch.for_fp32_cards)
    }
    if not found or gpu_use.is_declined(facts) or fact_queries.backend(facts) == "cpu":
        return PASS
    has_jobs = facts.environment and profile_of(facts.app).runs
    trials = [set_flags(facts, (), [option], "speed") for option in found if has_jobs and " " not in option]
    return Finding(
        "info",
        f"The app starts with {listing(list(found))}, which can cost speed",
        "Jobs may take longer than they need to. The speed test cannot see this, so time a job both ways.",
        tuple(f"{option} {switch.cost}." for option, switch in found.items()),
        (*trials, manual("Change how the app starts", *(switch.advice for switch in found.values()))),
        basis=repr(sorted(found)),
    )


RULE = Rule("slow-switch", judge)
