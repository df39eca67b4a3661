"""A combination of cuDNN, torch and card that is known to be slow or wrong."""

from torchkeeper.knowledge import cudnn, derive, releases
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import PASS, UNKNOWN, Outcome


def judge(facts: Facts) -> Outcome:
    torch, card, version = facts.fingerprint.torch, derive.torch_card(facts), derive.cudnn_version(facts)
    if derive.backend(facts) not in ("cuda", None) or facts.fingerprint.zluda:
        return PASS
    assumed = torch is not None and version is None and facts.fingerprint.stamp is None and facts.platform != "windows"
    if torch and assumed and "dev" not in torch.version:
        version = releases.shipped_cudnn(torch.version, derive.torch_variant(facts))
    if torch is None or version is None or card is None or card.capability is None:
        return UNKNOWN
    problem = cudnn.known_problem(version, torch.version, card.capability)
    if problem is None:
        return PASS
    if problem.upgrade_torch:
        fix = offers.install_build(facts, [f"{problem.upgrade_torch}+{derive.torch_variant(facts)}"])
        remedy = f"A newer cuDNN alone does not help: it takes torch {problem.upgrade_torch}."
    else:
        fix, remedy = offers.swap_cudnn(facts, problem.fixed_in), f"cuDNN {problem.fixed_in} and later do not have it."
    return Finding(
        problem.severity,
        problem.title.format(cudnn=cudnn.short(version), card=card.name),
        problem.effect,
        (
            f"torch {torch.version} {'comes with' if assumed else 'uses'} cuDNN {cudnn.short(version)}.",
            f"This is a known problem ({problem.source}). {remedy}",
        ),
        (fix,),
        basis=f"{cudnn.short(version)} {card.name} {torch.version}",
        covers=("slow-from-start", *(("slowdown",) if derive.has_changed(facts, "cudnn") else ())),
    )
