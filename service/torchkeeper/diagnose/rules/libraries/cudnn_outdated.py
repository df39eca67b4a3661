"""A combination of cuDNN, torch and card that is known to be slow or wrong."""

from dataclasses import replace

from torchkeeper.diagnose.offers.build import install_build
from torchkeeper.diagnose.offers.cudnn import swap_cudnn
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import slow_start_in
from torchkeeper.diagnose.speed import rating
from torchkeeper.knowledge import cudnn, fact_queries, releases
from torchkeeper.knowledge.apps.comfyui import VIDEO_WORKAROUND, VIDEO_WORKAROUND_IN_LOG
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Comparison, Cudnn, Facts, Finding


def _as_shipped(facts: Facts) -> str | None:
    """The cuDNN that the release comes with.

    For pasted text that names a release but not its cuDNN. From CUDA 11.8 on, Windows builds may carry another.
    """
    torch = facts.fingerprint.torch
    if torch is None or not facts.is_from_log or "dev" in torch.version:
        return None
    if facts.platform == "windows" and numbers(torch.cuda) >= (11, 8):
        return None
    return releases.shipped_cudnn(torch.version, fact_queries.torch_variant(facts))


def _app_works_around(facts: Facts) -> bool:
    if facts.is_from_log:
        return VIDEO_WORKAROUND_IN_LOG in facts.log
    return VIDEO_WORKAROUND in fact_queries.app_traits(facts)


def _for_this_app(facts: Facts, problem: cudnn.Problem) -> cudnn.Problem:
    if not (problem.has_workaround and _app_works_around(facts)):
        return problem
    effect = "Your ComfyUI works around this. Only custom nodes with video layers of their own are slower."
    return replace(problem, severity="info", effect=effect)


def _only_video_is_slower(comparison: Comparison | None) -> bool:
    return comparison is not None and {shift.kernel for shift in comparison.slower} == {"conv3d-video"}


def _covers(facts: Facts, problem: cudnn.Problem) -> tuple[str, ...]:
    if problem.severity != "info":
        slowdown = ("slowdown",) if fact_queries.has_changed(facts, "cudnn") else ()
        return (*slow_start_in(facts, "convolution", "attention"), *slowdown)
    if not problem.has_workaround:
        return ()
    # The speed test takes the slow path that the app avoids. A note must hide nothing else.
    covers: list[str] = []
    if _only_video_is_slower(facts.baseline):
        covers.append("slowdown")
    if _only_video_is_slower(facts.peer) and not rating.best_trial(facts):
        covers += slow_start_in(facts)
    return tuple(covers)


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    card = fact_queries.torch_card(facts)
    version = fact_queries.cudnn_version(facts)
    if fact_queries.backend(facts) not in ("cuda", None) or facts.fingerprint.zluda:
        return PASS
    assumed = version is None
    if assumed:
        version = _as_shipped(facts)
        facts = replace(facts, fingerprint=replace(facts.fingerprint, cudnn=Cudnn(version)))
    if torch is None or version is None or card is None or card.capability is None:
        return UNKNOWN
    known = [_for_this_app(facts, each) for each in cudnn.known_problems(version, torch.version, card.capability)]
    problem = min(known, key=lambda each: each.severity == "info", default=None)
    if problem is None:
        return PASS
    if problem.upgrade_torch:
        fix = install_build(facts, [f"{problem.upgrade_torch}+{fact_queries.torch_variant(facts)}"])
        remedy = f"A newer cuDNN alone does not help: it takes torch {problem.upgrade_torch}."
    else:
        fix = swap_cudnn(facts, problem.fixed_in)
        remedy = f"It is gone from cuDNN {problem.fixed_in} on."
    return Finding(
        problem.severity,
        problem.title.format(cudnn=cudnn.short(version), card=card.name),
        problem.effect,
        (
            f"{fact_queries.torch_name(facts)} {'comes with' if assumed else 'uses'} cuDNN {cudnn.short(version)}.",
            f"This is a known problem ({problem.source}). {remedy}",
        ),
        (fix,),
        basis=f"{cudnn.short(version)} {card.name} {torch.version}",
        covers=_covers(facts, problem),
    )


RULE = Rule("cudnn-outdated", judge, restorable=True, about_cudnn=True, covers_as_note=True)
