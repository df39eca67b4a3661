"""The settings that could make an app's jobs faster, and which of them are worth offering."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median, quantiles
from typing import NamedTuple

from torchkeeper.diagnose.offers.flags import set_flags
from torchkeeper.diagnose.rules.driver import old_cuda_build
from torchkeeper.knowledge import accelerators, fact_queries
from torchkeeper.knowledge.apps.comfyui import KITCHEN_ROPE
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Choice, Facts, Finding, Fix, JobEffect, JobSetting
from torchkeeper.payload.torch_probe.tuning import KINDS
from torchkeeper.wording import effect_line, nonempty

_WORTHWHILE = 0.95
_HARMFUL = 1.02
_FAST = "--fast"
_CHANGES_PICTURES = "Pictures will change slightly, even with the same seed."
Ratios = Mapping[str, Sequence[float]]  # from one process: a kind of job -> its time over the present, in each turn


class Candidate(NamedTuple):
    id: str
    label: str
    setting: JobSetting
    fix: Fix
    caution: str | None = None
    accelerator: str | None = None  # it has to be proven first


def _has_feature(facts: Facts, feature: str) -> bool:
    return bool({_FAST, f"{_FAST}={feature}"} & set(facts.launch.app_options))


def present_setting(facts: Facts) -> JobSetting:
    setting = JobSetting(
        accelerators.attention_of_app(facts),
        accelerators.first_attention(facts),
        _has_feature(facts, "fp16_accumulation"),
        _has_feature(facts, "autotune"),
    )
    if KITCHEN_ROPE not in (facts.app_traits or ()) or "comfy-kitchen" not in facts.fingerprint.packages:
        return setting
    return replace(setting, kitchen="cuda" if accelerators.is_available(facts, "comfy-kitchen") else "eager")


def _attentions(facts: Facts, present: JobSetting, known: Collection[str]) -> Iterator[Candidate]:
    leaving = [flag] if present.attention and (flag := accelerators.flag_for(facts, present.attention)) else []
    for name, accelerator in accelerators.TABLE.items():
        use = accelerators.use_of(facts, name)
        if not (
            use and accelerator.is_attention and name != present.attention and accelerators.is_available(facts, name)
        ):
            continue
        if use.on is None or use.on in known:
            in_the_way = [flag for flag in use.off if flag in facts.launch.app_options]
            fix = set_flags(facts, [use.on] if use.on else [], [*leaving, *in_the_way], "speed")
            caution = _CHANGES_PICTURES if accelerator.is_rough else None
            yield Candidate(name, accelerator.label, replace(present, attention=name), fix, caution, name)
    if present.attention:
        xformers = accelerators.use_of(facts, "xformers") if accelerators.is_available(facts, "xformers") else None
        off = xformers.off[:1] if xformers and set(xformers.off).isdisjoint(facts.launch.app_options) else ()
        caution = _CHANGES_PICTURES if accelerators.TABLE[present.attention].is_rough else None
        fix = set_flags(facts, off, leaving, "speed")
        yield Candidate("torch-attention", "torch's own attention", replace(present, attention=None), fix, caution)


def _with_feature(facts: Facts, feature: str) -> Fix:
    """Ours takes the place of the user's own --fast, so it has to keep that one's features."""
    given = [option.partition("=")[2] for option in facts.launch.app_options if option.startswith(f"{_FAST}=")]
    is_ours = any(flag[0] == _FAST for flag in facts.fingerprint.hook.flags.added)
    return set_flags(facts, [" ".join((_FAST, *given, feature))], [_FAST] if given and not is_ours else [], "speed")


def candidates(facts: Facts, known: Collection[str]) -> Iterator[Candidate]:
    """`known` are this version's flags, and the features of --fast."""
    present, torch = present_setting(facts), facts.fingerprint.torch
    yield from _attentions(facts, present, known)
    if torch is None or fact_queries.backend(facts) != "cuda":
        return
    if "fp16_accumulation" in known and not present.fp16_accumulation and numbers(torch.version) >= (2, 7):
        setting, fix = replace(present, fp16_accumulation=True), _with_feature(facts, "fp16_accumulation")
        yield Candidate("fp16-accumulation", "fp16 accumulation", setting, fix, _CHANGES_PICTURES)
    if "autotune" in known and not present.cudnn_search:
        caution = "The first job at each new size takes longer, and more video memory."
        setting, fix = replace(present, cudnn_search=True), _with_feature(facts, "autotune")
        yield Candidate("cudnn-search", "cuDNN's search", setting, fix, caution)
    if present.kitchen == "eager" and isinstance(finding := old_cuda_build.judge(facts), Finding):
        setting = replace(present, kitchen="cuda")
        yield Candidate("cuda-13", "A CUDA 13 build of torch", setting, finding.fixes[0], finding.effect)


def effects(processes: Sequence[Ratios]) -> tuple[JobEffect, ...]:
    """A difference is clear if three turns in four show it, in every process. The least of their figures is told."""
    found = []
    for kind, label in KINDS.items():
        if not all(kind in ratios for ratios in processes):
            continue
        quartiles = [quantiles(ratios[kind], n=4) for ratios in processes]
        is_clear = all(high < 1 for _, _, high in quartiles) or all(low > 1 for low, _, _ in quartiles)
        ratio = min((median(ratios[kind]) for ratios in processes), key=lambda ratio: abs(ratio - 1))
        found.append(JobEffect(kind, label, ratio, is_clear))
    return tuple(found)


def gains(found: Sequence[JobEffect]) -> list[JobEffect]:
    return [effect for effect in found if effect.is_clear and effect.ratio < _WORTHWHILE]


def choice_of(name: str, label: str, found: tuple[JobEffect, ...], fix: Fix, caution: str | None = None) -> Choice:
    """A flag holds for all jobs, so one kind's gain must not be another's loss."""
    if not gains(found):
        return Choice(name, label, found, "it gains less than 5%")
    if losing := next((effect for effect in found if effect.ratio > _HARMFUL), None):
        return Choice(name, label, found, f"it slows down {losing.label}")
    return Choice(name, label, found, fix=fix, notes=nonempty(*map(effect_line, gains(found)), caution))


def best_first(choices: Sequence[Choice]) -> tuple[Choice, ...]:
    return tuple(sorted(choices, key=lambda each: (each.fix is None, min((e.ratio for e in each.effects), default=9))))
