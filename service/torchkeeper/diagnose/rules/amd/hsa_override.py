"""HSA_OVERRIDE_GFX_VERSION is needed and missing, or set for another chip."""

from torchkeeper.diagnose.offers.hook import drop_variables, set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.model import Facts, Finding, Fix
from torchkeeper.wording import nonempty

_NAME = "HSA_OVERRIDE_GFX_VERSION"
_COVERS = (*NO_GPU, "arch-unsupported", "miopen-crash")


def _has_failed(facts: Facts) -> bool:
    return bool(fact_queries.known_line(facts, "hsa-override") or fact_queries.core_failures(facts))


def _judge_unset(facts: Facts, card_name: str, gfx: str) -> Judgement:
    archs = fact_queries.torch_archs(facts)
    advised = amd.override_for(gfx)
    if archs:
        if advised is None or gfx in archs or amd.override_target(advised) not in archs:
            return PASS
    elif advised is None or not _has_failed(facts):
        return UNKNOWN
    is_unsure = fact_queries.may_be_set(facts, _NAME)
    if is_unsure:
        state = "may or may not be set by the launcher"
        effect = "Unless your launcher makes that setting, the app crashes as soon as it uses the card."
    else:
        state = "is not set"
        effect = "The card is found, but the app crashes as soon as it uses it."
    crash = fact_queries.known_line(facts, "hsa-override")
    return Finding(
        "warning" if is_unsure else "error",
        f"Your {card_name} needs a setting to work with this torch",
        effect,
        nonempty(f"This build has no code for {gfx}, and {_NAME} {state}.", crash),
        (set_defaults(f"Set {_NAME}={advised}", {_NAME: advised}),),
        basis=gfx,
        covers=_COVERS,
    )


def _correction(facts: Facts, gfx: str, is_native: bool) -> Fix:
    if is_native and fact_queries.is_set_by_app(facts, _NAME):  # it would set its own again
        own = amd.override_of_itself(gfx)
        return set_defaults(f"Set {_NAME}={own}", {_NAME: own}, "ask")
    if is_native:
        return drop_variables([_NAME])
    if advised := amd.override_for(gfx):
        return set_defaults(f"Set {_NAME}={advised}", {_NAME: advised}, "ask", overrule=True)
    return manual(f"Remove {_NAME}", f"Remove the variable, then install a torch built for {gfx}.")


def _judge_value(facts: Facts, card_name: str, gfx: str, value: str) -> Judgement:
    is_native = gfx in (fact_queries.torch_archs(facts) or ())
    failed = _has_failed(facts)
    target = amd.override_target(value)
    if target == gfx or (value.strip() == amd.override_for(gfx) and not (failed and is_native)):
        return PASS
    same_generation = target is not None and target[:-1] == gfx[:-1]
    same_family = target is not None and target[:-2] == gfx[:-2]
    is_usual = fact_queries.is_set_by_app(facts, _NAME) or same_generation or (same_family and not is_native)
    if is_usual and not failed:
        return PASS  # a stand-in that people use, and nothing shows it failing
    source = fact_queries.source_of(facts, _NAME)
    return Finding(
        "error" if failed else "warning",
        f"{_NAME} is set for another card than your {card_name}",
        "The card runs code made for another chip, which can crash the app or freeze the screen.",
        nonempty(
            f"{_NAME}={value} means {target or 'no known chip'}; the chip is {gfx}.",
            f"It is set in {source}." if source else None,
            fact_queries.known_line(facts, "hsa-override"),
        ),
        (_correction(facts, gfx, is_native),),
        basis=f"{gfx} {value}",
        covers=_COVERS,
    )


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("rocm", None) or facts.platform == "windows":
        return PASS
    card = fact_queries.torch_card(facts)
    if card is None or card.gfx is None:
        return UNKNOWN
    value = fact_queries.variables(facts).get(_NAME)
    if value is None:
        return _judge_unset(facts, card.name, card.gfx)
    return _judge_value(facts, card.name, card.gfx, value)


RULE = Rule("hsa-override", judge)
