"""Compares a measurement with the baseline, with other environments, and with other settings."""

from dataclasses import replace

from torchkeeper.app.job import Job
from torchkeeper.fixes.hook import own_library_folders
from torchkeeper.knowledge import amd, derive
from torchkeeper.knowledge.variables import harms
from torchkeeper.model import Arm, Comparison, Facts, Measurement
from torchkeeper.store import database, history
from torchkeeper.store.database import Statement
from torchkeeper.timing import attribution, baseline
from torchkeeper.timing.baseline import Baseline
from torchkeeper.timing.measuring import Bench
from torchkeeper.timing.statistics import shifts
from torchkeeper.timing.trials import run_trials

_MEMO = "baseline "
_PEER_RATIO = 1.5  # two healthy torch versions differ by less


def _memo_name(measurement: Measurement) -> str:
    return _MEMO + measurement.key


def _slower_than_peer(job: Job, facts: Facts, *measurements: Measurement) -> Comparison | None:
    found, state = [], attribution.state_of(facts)
    for peer in history.memos_of_others(Baseline, _memo_name(measurements[0]), job.environment.id):
        same_conditions = all(peer.state.get(kind) == state[kind] for kind in ("driver", "power-limit"))
        if not (same_conditions and peer.prefix and peer.prefix.is_dir()):
            continue
        on_device = {name: runs for name, runs in peer.runs.items() if all(run.bound == "device" for run in runs)}
        if slower := tuple(shift for shift in shifts(on_device, *measurements)[0] if shift.ratio >= _PEER_RATIO):
            found.append(Comparison(peer.name, slower, changes=attribution.changes_since(peer.state, facts, slower)))
    return max(found, key=lambda comparison: comparison.slower[0].ratio, default=None)


def compare(job: Job, facts: Facts, bench: Bench) -> Facts:
    """Nothing counts until a second, fresh process shows it too."""
    first = facts.measurement
    if first is None or first.inconclusive:
        return facts
    own = history.memo(Baseline, _memo_name(first), job.environment.id)
    measurements = [first]
    # An environment that meets its own baseline has shown the same speed before.
    if any(shifts(own.runs, first)) if own else _slower_than_peer(job, facts, first):
        job.progress.say("timing again to be sure")
        _, second = bench.timing_only().run()
        if second is None or second.inconclusive or second.key != first.key:
            reason = second.inconclusive if second else None
            return replace(facts, measurement=replace(first, inconclusive=reason or "a second run did not finish"))
        measurements.append(second)
        if own and shifts(own.runs, first)[0] and not shifts(own.runs, *measurements)[0]:
            if shifts(own.runs, second)[0]:
                return replace(facts, measurement=replace(first, inconclusive="two runs did not agree"))
            facts = replace(facts, measurement=second)  # the first was a fluke, and must not join the baseline
    if own:
        slower, faster = shifts(own.runs, *measurements)
        comparison = Comparison(own.at, slower, faster, attribution.changes_since(own.state, facts, slower))
        facts = replace(facts, baseline=comparison)
        if slower:
            return facts
    return replace(facts, peer=_slower_than_peer(job, facts, *measurements))


def baseline_update(job: Job, facts: Facts, at: str) -> list[Statement]:
    measurement = facts.measurement
    if measurement is None or measurement.inconclusive:
        return []
    throttled = measurement.load and measurement.load.throttles
    unsound = throttled or derive.core_failures(facts) or any(item.wrong for item in measurement.kernels.values())
    if unsound or (facts.baseline and facts.baseline.slower):
        return []
    old = history.memo(Baseline, _memo_name(measurement), job.environment.id)
    runs = baseline.advanced(old, measurement, facts.baseline.faster if facts.baseline else ())
    new = Baseline(job.environment.name, at, attribution.state_of(facts), runs, job.environment.prefix)
    return [history.remembering(_memo_name(measurement), job.environment.id, new)]


def accept_present_speed(job: Job, facts: Facts, at: str) -> None:
    """If the latest check has no sound timing, the next one that has becomes the baseline."""
    history.forget_memos(_MEMO, job.environment.id)
    database.run(*baseline_update(job, replace(facts, baseline=None), at))


def miopen_arms(facts: Facts) -> list[Arm]:
    """A value that the user has set stays as it is in every arm."""
    card, variables = derive.torch_card(facts), derive.variables(facts)
    switch = {amd.MIOPEN_SWITCH: "1"} if amd.app_disables_miopen(facts, card.gfx if card else None) else {}
    plain_layout = {"PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}
    candidates = {"with MIOpen's quick search": amd.FAST_DEFAULTS, "with MIOpen's full search": plain_layout}
    arms = {}
    for label, values in candidates.items():
        unset = {name: value for name, value in (switch | values).items() if name not in variables}
        if unset:
            arms[repr(unset)] = Arm(label, unset)
    return list(arms.values())


def _arms(facts: Facts) -> list[Arm]:
    assert facts.measurement
    variables, card, backend = derive.variables(facts), derive.torch_card(facts), derive.backend(facts)
    names = [harm.name for harm in harms(variables, facts.fingerprint.torch, card.capability if card else None)]
    if not facts.measurement.on_gpu:
        names += [name for name in variables if name.endswith(("_CPU_ISA", "_CPU_CAPABILITY", "_INSTRUCTIONS"))]
    arms = [Arm(f"without {name}", dropped=(name,)) for name in names]
    if facts.measurement.on_gpu and backend in ("cuda", "rocm"):
        arms.append(Arm(f"with {'MIOpen' if backend == 'rocm' else 'cuDNN'} turned off", cudnn=False))
        arms += miopen_arms(facts) if backend == "rocm" else []
        if backend == "cuda" and attribution.state_of(facts).get("library"):
            arms.append(Arm("with torch's own libraries", preload=tuple(own_library_folders(facts))))
    return arms


def try_alternatives(job: Job, facts: Facts, bench: Bench) -> Facts:
    if facts.measurement is None or facts.measurement.inconclusive:
        return facts
    own_files = bench.changed(own_miopen_files=derive.backend(facts) == "rocm")
    return replace(facts, trials=run_trials(own_files, _arms(facts), job.progress))
