"""The asynchronous allocator, which ComfyUI turns on, is refused by the card."""

from torchkeeper.diagnose.offers import flags
from torchkeeper.diagnose.offers.hook import drop_variables
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding, Fix


def _is_on_by_default(facts: Facts) -> bool:
    """In a pasted log. ComfyUI turns it on by default, and its device line says if it did not."""
    if not facts.is_from_log or facts.app != "comfyui" or facts.fingerprint.zluda:
        return False
    return " : native" not in facts.log and "--disable-cuda-malloc" not in facts.launch.app_options


def _without_allocator(facts: Facts) -> Fix:
    add = ["--disable-cuda-malloc"] if facts.app == "comfyui" else []
    return flags.set_flags(facts, add, ["--cuda-malloc"] if flags.is_given(facts, "--cuda-malloc") else [])


def judge(facts: Facts) -> Judgement:
    tried = facts.probe.failure("allocator") if facts.probe else None
    line = tried.message if tried else fact_queries.known_line(facts, "allocator-unsupported")
    chosen = [name for name, value in fact_queries.variables(facts).items() if "cudaMallocAsync" in value]
    if line is None or not (tried or chosen or _is_on_by_default(facts) or "cudaMallocAsync" in facts.log):
        return PASS if facts.probe else UNKNOWN
    by_app = fact_queries.own_settings(facts).allocator_advice
    by_option = manual("Turn the allocator off", by_app or "Add --disable-cuda-malloc to ComfyUI's launch options.")
    by_flag = (_without_allocator(facts),) if by_app and facts.environment else ()
    return Finding(
        "error",
        "Your card does not support the cudaMallocAsync memory allocator",
        'Generating fails with "operation not supported".',
        (line,),
        (*by_flag, drop_variables(chosen) if chosen and not by_app else by_option),
        covers=NO_GPU,
    )


RULE = Rule("allocator-unsupported", judge)
