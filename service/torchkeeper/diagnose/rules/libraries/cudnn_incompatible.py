"""A cuDNN that this torch rejects, or that has dropped the card."""

from torchkeeper.diagnose.offers.cudnn import swap_cudnn
from torchkeeper.diagnose.rules.outcome import PASS, SLOWNESS, UNKNOWN, Judgement, Rule, lines
from torchkeeper.knowledge import cudnn, fact_queries
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("cuda", None):
        return PASS
    version, compiled, card = (
        fact_queries.cudnn_version(facts),
        fact_queries.cudnn_compiled(facts),
        fact_queries.torch_card(facts),
    )
    line = fact_queries.known_line(facts, "cudnn-incompatible")
    if version and compiled and not cudnn.torch_accepts(version, compiled):
        title = f"cuDNN {cudnn.short(version)} does not fit this torch"
        major = compiled.partition(".")[0]
        reason: str | None = f"torch was built against cuDNN {cudnn.short(compiled)}: it takes that or a later {major}."
    elif version and card and card.capability and cudnn.has_dropped(version, card.capability):
        title, reason = f"cuDNN {cudnn.short(version)} no longer supports your {card.name}", None
    elif line:
        title, reason = "cuDNN does not fit this torch", None
    else:
        return PASS if version and compiled else UNKNOWN
    listed = facts.fingerprint.cudnn.listed if facts.fingerprint.cudnn else None
    stale = listed and version and cudnn.short(listed) != cudnn.short(version)
    return Finding(
        "error",
        title,
        "Jobs stop with a cuDNN error, or run slower than they should.",
        lines(reason, f"The package list says {listed}, but the files are {version}." if stale else None, line)
        or (f"NVIDIA ended support for this generation of cards before cuDNN {version}.",),
        (swap_cudnn(facts),),
        basis=f"{version} {compiled}",
        covers=("cudnn-outdated", "torch-broken", "wrong-results", *SLOWNESS),
    )


RULE = Rule("cudnn-incompatible", judge, restorable=True, about_cudnn=True)
