"""Judges one measurement with no history: against the card's rated speed, and one workload against another."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from torchkeeper.diagnose.speed import felt
from torchkeeper.knowledge import cudnn, fact_queries, peaks
from torchkeeper.knowledge.peaks import Peak
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Comparison, Facts, Kernel, Load, Measurement, Rating, Trial
from torchkeeper.wording import listing

Workload = Literal["matrix maths", "memory", "convolution", "attention"]
_KERNELS = {"matrix maths": "matmul", "memory": "copy", "convolution": "conv", "attention": "attention"}

_FAR_BELOW = 0.6  # of the least that a healthy card of the class reaches
_BELOW = 0.8  # of the same: worth a note
_STUCK = 0.3  # of the rated clock. No power limit holds a card this low
_ATTENTION_FAR_BELOW = 0.5  # the published figures are for flash attention, and Windows builds use a slower kind
_IMPOSSIBLE = 2.5  # of the peak: laptops run far above their listed clock, and fp16 sums double a GeForce's rate
# Over the matmul's rate. An H100's convolution reaches 0.54, and 0.17 without cuDNN; its attention 0.59, and 0.015.
_ODD_CONVOLUTION = 0.35
_ODD_ATTENTION = 0.12
_ODD_UNFUSED_ATTENTION = 0.3
_PEER_RATIO = 2.0  # two torch versions may honestly differ by less


@dataclass(frozen=True)
class Shortfall:
    part: Workload
    evidence: str
    is_certain: bool  # else it is only a suspicion, until a trial bears it out
    cause: str | None = None


@dataclass(frozen=True)
class Assessment:
    share: float | None = None  # of the rated speed
    remark: str = ""  # on the share
    unknown: str | None = None  # why the share decides nothing
    shortfalls: tuple[Shortfall, ...] = ()


def short_name(device: str) -> str:
    return " ".join(re.sub(r"\((R|TM)\)|\b(NVIDIA|GeForce|AMD|Intel|Graphics|GPU)\b", " ", device).split()) or "card"


def _per_second(kernel: Kernel | None, amount: float | None) -> float | None:
    rate = amount / kernel.median_s if kernel and amount and kernel.median_s > 0 else 0
    return rate if 0 < rate < math.inf else None


def _flops(measurement: Measurement, name: str) -> float | None:
    kernel = measurement.kernels.get(name)
    return _per_second(kernel, kernel.flops if kernel else None)


def _matmul_flops(measurement: Measurement) -> float | None:
    """The measured FLOP/s of matrix maths. At side 4096 only, since smaller matrices read low."""
    for name in ("matmul-large", "matmul-fp16"):
        kernel = measurement.kernels.get(name)
        if kernel and (kernel.flops or 0) >= 2 * 4096**3:
            return _flops(measurement, name)
    return None


def _peak(facts: Facts) -> Peak | str:
    device = facts.probe.device if facts.probe else None
    card = fact_queries.torch_card(facts)
    if device is None or card is None:
        return "torch did not describe it"
    if "HSA_OVERRIDE_GFX_VERSION" in fact_queries.variables(facts):
        device = replace(device, gfx=card.gfx)
    return peaks.peak_of(card.vendor, device)


def _is_portable(facts: Facts, measurement: Measurement) -> bool:
    """Whether the card is in a laptop or a handheld.

    A battery may be a mouse's, so it counts only if the name cannot tell: before the RTX 30s, or with no model.
    """
    card = fact_queries.torch_card(facts)
    name = measurement.device
    is_ambiguous = card.capability < (8, 0) if card and card.capability else not re.search(r"\d{3}", name)
    return peaks.is_mobile(name) or bool(is_ambiguous and facts.hardware and facts.hardware.has_battery)


def _is_limited_by_choice(facts: Facts, measurement: Measurement) -> bool:
    card = fact_queries.torch_card(facts)
    is_lowered = card and card.power_limit_w and card.power_limit_w < 0.9 * (card.default_power_limit_w or 0)
    return bool(is_lowered or (measurement.key.endswith("/battery") and _is_portable(facts, measurement)))


def _is_held_back(facts: Facts, measurement: Measurement, peak: Peak) -> bool:
    """Whether a power limit may be keeping the card below its rated clock."""
    is_capped = measurement.load is not None and measurement.load.power_capped
    is_small = peak.is_power_limited or _is_portable(facts, measurement)
    return is_capped or is_small or _is_limited_by_choice(facts, measurement)


def _judge_matmul(facts: Facts, measurement: Measurement, peak: Peak, flops: float) -> Assessment:
    share = flops / peak.flops
    least = peak.healthy * _FAR_BELOW
    load = measurement.load or Load()
    if share >= peak.healthy:
        return Assessment(share, ", which is normal for such a card" if share < 0.9 else "")
    pace = (load.clock_mhz or 0) / peak.clock_mhz  # 0 if the clock was not read
    is_held_back = _is_held_back(facts, measurement, peak) and not load.throttles
    if is_held_back and _STUCK <= pace < 1 and share / pace >= peak.healthy * _BELOW:
        return Assessment(share, f", as it keeps to {load.clock_mhz} of {peak.clock_mhz} MHz to save power")
    usually = f"; such cards usually reach {peak.healthy:.0%} or more"
    if share >= peak.healthy * _BELOW:
        return Assessment(share, usually)
    if is_held_back and (not pace or (pace < _STUCK and _is_limited_by_choice(facts, measurement))):
        return Assessment(share, unknown="its speed depends on a power limit or a power mode")
    evidence = (
        f"Matrix maths reaches {flops / 1e12:.3g} of the card's rated {peak.flops / 1e12:.4g} TFLOP/s. "
        f"Healthy cards of its kind reach {peak.healthy:.0%} of theirs or more."
    )
    cause = f"the card stays at {load.clock_mhz} of its {peak.clock_mhz} MHz" if 0 < pace < _FAR_BELOW else None
    at_real_clock = share / pace if is_held_back and _STUCK <= pace < 1 else share
    return Assessment(share, usually, shortfalls=(Shortfall("matrix maths", evidence, at_real_clock < least, cause),))


def _memory(facts: Facts, measurement: Measurement, peak: Peak) -> Shortfall | None:
    copy = measurement.kernels.get("copy-device")
    rate = _per_second(copy, copy.moved_bytes if copy else None)
    if not (rate and peak.bytes_per_s) or rate >= peak.bytes_per_s * (peak.healthy_copy or 0.5) * _FAR_BELOW:
        return None
    evidence = f"The card's memory moves {rate / 1e9:.0f} of its rated {peak.bytes_per_s / 1e9:.0f} GB/s."
    # A power limit lowers the memory's clock too.
    return Shortfall("memory", evidence, bool(peak.healthy_copy) and not _is_held_back(facts, measurement, peak))


def _against_matmul(workload: Workload, ratio: float) -> str:
    return f"{workload.capitalize()} runs at {ratio:.0%} of the rate of matrix maths on the same card."


def _has_old_cudnn(facts: Facts) -> bool:
    card = fact_queries.torch_card(facts)
    version = fact_queries.cudnn_version(facts)
    return bool(card and card.capability and version and cudnn.is_too_old_for(version, card.capability))


def _sped_up(workload: Workload, trial: Trial) -> bool:
    return any(shift.kernel.startswith(_KERNELS[workload]) for shift in trial.faster)


def _convolution(facts: Facts, measurement: Measurement, matmul: float | None) -> Shortfall | None:
    flops = _flops(measurement, "conv2d-vae")
    is_off = facts.probe is not None and facts.probe.cudnn_enabled is False
    if is_off and fact_queries.backend(facts) != "cuda":
        return None  # MIOpen is off on purpose, and miopen-disabled times that
    cause = None
    if is_off:
        cause = "cuDNN is turned off"
    elif _has_old_cudnn(facts):
        cause = "cuDNN is too old for the card"
    if flops and matmul and flops / matmul < _ODD_CONVOLUTION:
        return Shortfall("convolution", _against_matmul("convolution", flops / matmul), cause is not None, cause)
    if not is_off:
        return None
    # Where matrix maths is slower than on an H100, doing without cuDNN barely shows in the ratio.
    with_it = (trial for trial in facts.trials if trial.arm.cudnn and not trial.inconclusive)
    is_certain = all(_sped_up("convolution", trial) for trial in with_it)
    return Shortfall("convolution", "torch.backends.cudnn.enabled is False.", is_certain, cause)


def _attention(facts: Facts, measurement: Measurement, peak: Peak | None, matmul: float | None) -> Shortfall | None:
    torch = facts.fingerprint.torch
    kernel = measurement.kernels.get("attention")
    if kernel is None or torch is None or numbers(torch.version) < (2,) or (peak and not peak.has_fused_attention):
        return None  # apps bring their own attention there
    is_off = facts.probe is not None and facts.probe.attention_enabled is False
    # Only unfused attention holds its table of scores in memory, which is larger than all its inputs.
    is_unfused = is_off or (kernel.working_bytes or 0) > 1.5 * (kernel.moved_bytes or math.inf)
    cause = f"fast attention is {'turned off' if is_off else 'not available'}" if is_unfused else None
    flops = _flops(measurement, "attention")
    if flops and matmul and peak:
        ratio = flops / matmul
        evidence = _against_matmul("attention", flops / matmul)
        if peak.healthy_attention and ratio < peak.healthy_attention * _ATTENTION_FAR_BELOW:
            return Shortfall("attention", f"{evidence} Such cards reach {peak.healthy_attention:.0%}.", True, cause)
        if ratio < (_ODD_UNFUSED_ATTENTION if is_unfused else _ODD_ATTENTION):
            return Shortfall("attention", evidence, is_unfused, cause)
    return Shortfall("attention", "Every fused attention back end is switched off.", True, cause) if is_off else None


def assess(facts: Facts) -> Assessment:
    measurement = facts.measurement
    if measurement is None or measurement.inconclusive:
        return Assessment(unknown=measurement.inconclusive if measurement else "it was not timed")
    if not measurement.on_gpu:
        return Assessment(unknown="torchkeeper rates only graphics cards")
    found = _peak(facts)
    flops = _matmul_flops(measurement)
    peak = None
    matmul = None
    memory = None
    if isinstance(found, str):
        assessment = Assessment(unknown=found)
    elif flops is None:
        assessment = Assessment(unknown="its matrix maths could not be timed at full size")
    elif flops > found.flops * _IMPOSSIBLE:
        assessment = Assessment(unknown=f"it timed at {flops / found.flops:.0%} of its rated speed, which cannot be")
    else:
        peak = found
        assessment = _judge_matmul(facts, measurement, found, flops)
        if not peaks.is_slow_at_fp16(measurement.device):  # there it is fp32, and the others are fp16
            matmul = min(flops, peak.flops * 1.15)  # fp16 sums would double it, and nothing else
        memory = _memory(facts, measurement, peak)
    others = (memory, _convolution(facts, measurement, matmul), _attention(facts, measurement, peak, matmul))
    return replace(assessment, shortfalls=(*assessment.shortfalls, *filter(None, others)))


def best_trial(facts: Facts) -> Trial | None:
    """The setting that gained most, of those that lost nothing."""
    wins = [trial for trial in facts.trials if trial.faster and not trial.slower and not trial.failure]
    return min(wins, key=lambda trial: min(shift.ratio for shift in trial.faster), default=None)


def is_explained_by(shortfall: Shortfall, trial: Trial | None) -> bool:
    return trial is not None and _sped_up(shortfall.part, trial)


def is_worth_it(trial: Trial, assessment: Assessment) -> bool:
    explains = any(is_explained_by(shortfall, trial) for shortfall in assessment.shortfalls)
    return explains or not felt.goes_unfelt(trial.faster, trial.blocks)


def is_far_behind(facts: Facts, peer: Comparison) -> bool:
    on_gpu = facts.measurement is not None and facts.measurement.on_gpu
    is_far = any(shift.ratio >= _PEER_RATIO for shift in peer.slower)
    return on_gpu and is_far and not felt.goes_unfelt(peer.slower, peer.blocks)


def rate(facts: Facts) -> Rating:
    assessment = assess(facts)
    trial = best_trial(facts)
    measurement = facts.measurement
    name = "card"
    if measurement:
        name = short_name(measurement.device) if measurement.on_gpu else "CPU"
    share = None if assessment.share is None else round(assessment.share, 3)
    runs_at = f"This {name} runs at {assessment.share or 0:.0%} of its rated speed"
    slow: list[str] = [item.part for item in assessment.shortfalls if item.is_certain or is_explained_by(item, trial)]
    if "matrix maths" in slow:
        return Rating("slow", f"{runs_at}, far below other cards of its kind.", share)
    if slow:
        return Rating("slow", f"On this {name}, {listing(slow)} {'are' if len(slow) > 1 else 'is'} too slow.", share)
    if measurement and measurement.on_gpu and trial and is_worth_it(trial, assessment):
        return Rating("slow", f"This {name} is faster {trial.arm.label}.", share)
    if facts.peer and is_far_behind(facts, facts.peer):
        return Rating("slow", f"This {name} is much faster in {facts.peer.against}.", share)
    if assessment.unknown:
        return Rating("unknown", f"The {name} could not be rated: {assessment.unknown}.", share)
    return Rating("normal", f"{runs_at}{assessment.remark}.", share)
