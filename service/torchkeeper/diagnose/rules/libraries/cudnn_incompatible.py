"""A cuDNN that this torch rejects, or that has dropped the card."""

from torchkeeper.diagnose.offers.cudnn import swap_cudnn
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import SLOWNESS
from torchkeeper.knowledge import cudnn, fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("cuda", None):
        return PASS
    version = fact_queries.cudnn_version(facts)
    compiled = fact_queries.cudnn_compiled(facts)
    card = fact_queries.torch_card(facts)
    line = fact_queries.known_line(facts, "cudnn-incompatible")
    reason = None
    if version and compiled and not cudnn.torch_accepts(version, compiled):
        title = f"cuDNN {cudnn.short(version)} does not fit this torch"
        major = compiled.partition(".")[0]
        reason = f"torch was built against cuDNN {cudnn.short(compiled)}: it takes that or a later {major}."
    elif version and card and card.capability and cudnn.has_dropped(version, card.capability):
        title = f"cuDNN {cudnn.short(version)} no longer supports your {card.name}"
    elif line:
        title = "cuDNN does not fit this torch"
    else:
        return PASS if version and compiled else UNKNOWN
    listed = facts.fingerprint.cudnn.listed if facts.fingerprint.cudnn else None
    stale = listed and version and cudnn.short(listed) != cudnn.short(version)
    evidence = nonempty(
        reason, f"The package list says {listed}, but the files are {version}." if stale else None, line
    )
    return Finding(
        "error",
        title,
        "Jobs stop with a cuDNN error, or run slower than they should.",
        evidence or (f"NVIDIA ended support for this generation of cards before cuDNN {version}.",),
        (swap_cudnn(facts),),
        basis=f"{version} {compiled}",
        covers=("cudnn-outdated", "torch-broken", "wrong-results", *SLOWNESS),
    )


RULE = Rule("cudnn-incompatible", judge, restorable=True, about_cudnn=True)
