"""HSA_OVERRIDE_GFX_VERSION is needed and missing, or set for another chip."""

from torchkeeper.diagnose.offers.hook import drop_variables, set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.outcome import NO_GPU, PASS, UNKNOWN, Judgement, Rule, lines
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.model import Facts, Finding

_NAME = "HSA_OVERRIDE_GFX_VERSION"
_COVERS = (*NO_GPU, "arch-unsupported", "miopen-crash")


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("rocm", None) or facts.platform == "windows":
        return PASS
    card, archs = fact_queries.torch_card(facts), fact_queries.torch_archs(facts)
    if card is None or card.gfx is None:
        return UNKNOWN
    value, advised = fact_queries.variables(facts).get(_NAME), amd.override_for(card.gfx)
    native = card.gfx in archs if archs else None
    crash = fact_queries.known_line(facts, "hsa-override")
    failed = bool(crash or fact_queries.core_failures(facts))
    if value is None:
        helps = advised is not None and (not archs or amd.override_target(advised) in archs)
        if advised is None or not helps or native or (native is None and not failed):
            return UNKNOWN if native is None else PASS
        is_unsure = fact_queries.may_be_set(facts, _NAME)
        state = "may or may not be set by the launcher" if is_unsure else "is not set"
        return Finding(
            "warning" if is_unsure else "error",
            f"Your {card.name} needs a setting to work with this torch",
            "Unless your launcher makes that setting, the app crashes as soon as it uses the card."
            if is_unsure
            else "The card is found, but the app crashes as soon as it uses it.",
            lines(f"This build has no code for {card.gfx}, and {_NAME} {state}.", crash),
            (set_defaults(f"Set {_NAME}={advised}", {_NAME: advised}),),
            basis=card.gfx,
            covers=_COVERS,
        )
    target = amd.override_target(value)
    if target == card.gfx or (value.strip() == advised and not (failed and native)):
        return PASS
    same_generation = target is not None and target[:-1] == card.gfx[:-1]
    same_family = target is not None and target[:-2] == card.gfx[:-2]
    is_apps = fact_queries.is_set_by_app(facts, _NAME)
    if not failed and (is_apps or same_generation or (same_family and not native)):
        return PASS  # a stand-in that people use, and nothing shows it failing
    if native and is_apps:  # it would set its own again
        own = amd.override_of_itself(card.gfx)
        fix = set_defaults(f"Set {_NAME}={own}", {_NAME: own}, "ask")
    elif native:
        fix = drop_variables([_NAME])
    elif advised:
        fix = set_defaults(f"Set {_NAME}={advised}", {_NAME: advised}, "ask", overrule=True)
    else:
        fix = manual(f"Remove {_NAME}", f"Remove the variable, then install a torch built for {card.gfx}.")
    source = fact_queries.source_of(facts, _NAME)
    return Finding(
        "error" if failed else "warning",
        f"{_NAME} is set for another card than your {card.name}",
        "The card runs code made for another chip, which can crash the app or freeze the screen.",
        lines(
            f"{_NAME}={value} means {target or 'no known chip'}; the chip is {card.gfx}.",
            source and f"It is set in {source}.",
            crash,
        ),
        (fix,),
        basis=f"{card.gfx} {value}",
        covers=_COVERS,
    )


RULE = Rule("hsa-override", judge)
