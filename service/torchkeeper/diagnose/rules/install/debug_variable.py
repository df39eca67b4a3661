"""A variable left over from debugging slows torch down or hides the card."""

from torchkeeper.diagnose.offers.hook import drop_variables
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules import gpu_use
from torchkeeper.diagnose.rules.rule import PASS, SEVERITY_ORDER, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU, SLOWNESS, slow_start_in
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.variables import Harm, harms
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import listing


def _hides_card(facts: Facts, variables: dict[str, str]) -> list[Harm]:
    backend = fact_queries.backend(facts) or "cuda"
    names = {"cuda": ["CUDA_VISIBLE_DEVICES"], "rocm": ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]}
    name = next((name for name in names.get(backend, []) if name in variables), None)
    gpus = fact_queries.cards(facts, fact_queries.VENDOR_OF.get(backend))
    if name is None or not gpus or gpu_use.is_declined(facts) or gpu_use.is_available(facts):
        return []
    first = variables[name].split(",")[0].strip()
    if first.startswith(("GPU-", "MIG-")) or first in map(str, range(len(gpus))):
        return []
    all_listed = facts.hardware is not None and facts.hardware.complete
    found_none = gpu_use.is_available(facts) is False or fact_queries.known_line(facts, "debug-variable")
    if first.isdigit() and not (all_listed or found_none):
        return []  # the number may be that of a card we were not told about
    return [Harm(name, variables[name], "error", "torch finds no card: the app stops, or runs slowly on the CPU.")]


def judge(facts: Facts) -> Judgement:
    variables = fact_queries.variables(facts)
    card = fact_queries.torch_card(facts)
    hidden = _hides_card(facts, variables)
    if hidden and (option := fact_queries.own_settings(facts).card_option):  # it outranks any variable
        advice = manual("Change how the app starts", f"Take {option} out of the app's launch options.")
        title = "The app is told to use a card that is not there"
        why = f"It starts with {option}. Cards count from 0."
        return Finding("error", title, hidden[0].effect, (why,), (advice,), basis=option, covers=NO_GPU)
    found = hidden + harms(variables, facts.fingerprint.torch, card.capability if card else None)
    if not found:
        return UNKNOWN if facts.is_from_log else PASS
    found.sort(key=lambda harm: SEVERITY_ORDER[harm.severity])
    worst = found[0]
    names = [harm.name for harm in found if harm.severity != "info" or worst.severity == "info"]
    evidence = []
    for harm in found:
        source = fact_queries.source_of(facts, harm.name)
        where = f" in {source}" if source else ""
        evidence.append(f"{harm.name}={harm.value} is set{where}.")
    fix = drop_variables(names)
    covers: tuple[str, ...]
    if worst.severity == "error":
        covers = NO_GPU
    elif any(fact_queries.has_changed(facts, "variable", name) for name in names):
        covers = SLOWNESS
    else:
        covers = (*slow_start_in(facts, fix=fix), "launch-bound")
    return Finding(
        worst.severity,
        f"{worst.name} hides your graphics card" if hidden else f"A debugging setting is on: {listing(names)}",
        worst.effect,
        tuple(evidence),
        (fix,),
        basis=repr([(harm.name, harm.value) for harm in found]),
        covers=covers,
    )


RULE = Rule("debug-variable", judge)
