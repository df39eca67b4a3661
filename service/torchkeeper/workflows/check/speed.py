"""Compares a measurement with the baseline, with other environments, and with other settings."""

from dataclasses import replace

from torchkeeper.diagnose.offers.miopen import miopen_arms
from torchkeeper.diagnose.speed import attribution, baseline, rating
from torchkeeper.diagnose.speed.baseline import Baseline
from torchkeeper.diagnose.speed.statistics import block_shifts, shifts, was_host_busy
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.variables import harms
from torchkeeper.model import Arm, Comparison, Facts, Measurement, digest
from torchkeeper.observe.packages.own_libraries import own_library_folders
from torchkeeper.observe.probes.measuring import Bench
from torchkeeper.observe.probes.trials import run_trials
from torchkeeper.store import database, memos
from torchkeeper.store.database import Statement
from torchkeeper.store.memos import TRIALS, PastTrials
from torchkeeper.workflows.check.probing import setup_key
from torchkeeper.workflows.job import Job

_PEER_RATIO = 1.5  # two healthy torch versions differ by less


def _slower_than_peer(job: Job, facts: Facts, *measurements: Measurement) -> Comparison | None:
    found, state = [], attribution.state_of(facts)
    for peer in memos.baseline(measurements[0].key).of_others(job.environment.id):
        if not (peer.state.get("driver") == state["driver"] and peer.prefix and peer.prefix.is_dir()):
            continue
        on_device = {name: runs for name, runs in peer.runs.items() if all(run.bound == "device" for run in runs)}
        slower = tuple(shift for shift in shifts(on_device, *measurements)[0] if shift.ratio >= _PEER_RATIO)
        changes = attribution.changes_since(peer.state, facts, slower) if slower else ()
        if slower and not any(change.kind == "power-limit" for change in changes):
            found.append(Comparison(peer.name, slower, (), changes, block_shifts(peer.runs, *measurements)))
    return max(found, key=lambda comparison: comparison.slower[0].ratio, default=None)


def _shortfalls(facts: Facts, measurement: Measurement | None) -> set[tuple[str, bool]]:
    return {(item.part, item.is_certain) for item in rating.assess(replace(facts, measurement=measurement)).shortfalls}


def _needs_confirming(job: Job, facts: Facts, own: Baseline | None, measurement: Measurement) -> bool:
    if own and any(shifts(own.runs, measurement)):
        return True
    if own and not was_host_busy(measurement):
        return False  # it meets its own baseline, so it has shown the same speed before
    return bool(_shortfalls(facts, measurement) or _slower_than_peer(job, facts, measurement))


def _timed_again(job: Job, bench: Bench, first: Measurement) -> Measurement:
    job.progress.say("timing again to be sure")
    _, again = bench.run_on_quiet_host()
    if again is None or again.inconclusive or again.key != first.key:
        return replace(first, inconclusive=(again and again.inconclusive) or "a second run did not finish")
    # A wrong result stands, though it came only once.
    wrong = {name: kernel for name, kernel in first.kernels.items() if kernel.wrong}
    return replace(again, kernels=again.kernels | wrong)


def _believed(facts: Facts, own: Baseline | None, first: Measurement, second: Measurement) -> Measurement:
    """The first timing, unless the second shows it to be a fluke, which must not join the baseline."""
    disagreement = replace(first, inconclusive="two runs did not agree")
    if own and shifts(own.runs, first)[0] and not shifts(own.runs, first, second)[0]:
        return disagreement if shifts(own.runs, second)[0] else second
    if _shortfalls(facts, first) - _shortfalls(facts, second):
        return disagreement if _shortfalls(facts, second) - _shortfalls(facts, first) else second
    return first


def compare(job: Job, facts: Facts, bench: Bench) -> Facts:
    """Adds the differences from the baseline and from other environments.

    Nothing counts until two fresh processes have shown it, both while the host was quiet.
    """
    first = facts.measurement
    if first is None or first.inconclusive:
        return facts
    own = memos.baseline(first.key).load(job.environment.id)
    if was_host_busy(first) and _needs_confirming(job, facts, own, first):
        first = _timed_again(job, bench, first)
    believed, measurements = first, [first]
    if not first.inconclusive and _needs_confirming(job, facts, own, first):
        second = _timed_again(job, bench, first)
        believed = second if second.inconclusive else _believed(facts, own, first, second)
        measurements.append(second)
    facts = replace(facts, measurement=believed)
    if believed.inconclusive:
        return facts
    if own:
        slower, faster = shifts(own.runs, *measurements)
        changes, blocks = attribution.changes_since(own.state, facts, slower), block_shifts(own.runs, *measurements)
        facts = replace(facts, baseline=Comparison(own.at, slower, faster, changes, blocks))
        if slower:
            return facts
    return replace(facts, peer=_slower_than_peer(job, facts, *measurements))


def baseline_update(job: Job, facts: Facts, at: str) -> list[Statement]:
    measurement = facts.measurement
    if measurement is None or measurement.inconclusive or was_host_busy(measurement):
        return []
    throttled = measurement.load and measurement.load.throttles
    unsound = throttled or fact_queries.core_failures(facts) or any(item.wrong for item in measurement.kernels.values())
    if unsound or (facts.baseline and facts.baseline.slower):
        return []
    old = memos.baseline(measurement.key).load(job.environment.id)
    runs = baseline.advanced(old, measurement, facts.baseline.faster if facts.baseline else ())
    new = Baseline(job.environment.name, at, attribution.state_of(facts), runs, job.environment.prefix)
    return [memos.baseline(measurement.key).saving(job.environment.id, new)]


def accept_present_speed(job: Job, facts: Facts, at: str) -> None:
    """Makes the present speed the baseline.

    If the latest check has no sound timing, the next one that has becomes the baseline.
    """
    memos.forget_baselines(job.environment.id)
    database.run(*baseline_update(job, replace(facts, baseline=None), at))


def _arms(facts: Facts, doubts_convolution: bool) -> list[Arm]:
    assert facts.measurement and facts.probe
    variables = fact_queries.variables(facts)
    card = fact_queries.torch_card(facts)
    backend = fact_queries.backend(facts)
    names = [harm.name for harm in harms(variables, facts.fingerprint.torch, card.capability if card else None)]
    if not facts.measurement.on_gpu:
        names += [name for name in variables if name.endswith(("_CPU_ISA", "_CPU_CAPABILITY", "_INSTRUCTIONS"))]
    arms = [Arm(f"without {name}", dropped=(name,)) for name in names]
    if not facts.measurement.on_gpu or backend not in ("cuda", "rocm"):
        return arms
    if facts.probe.attention_enabled is False:
        arms.append(Arm("with fast attention turned on", fused_attention=True))
    if doubts_convolution and backend == "rocm":
        arms += [Arm("with MIOpen turned off", cudnn=False), *miopen_arms(facts)]
    elif doubts_convolution:
        is_off = facts.probe.cudnn_enabled is False
        arms.append(Arm(f"with cuDNN turned {'on' if is_off else 'off'}", cudnn=is_off))
    if backend == "cuda" and attribution.state_of(facts).get("library"):
        arms.append(Arm("with torch's own libraries", preload=tuple(own_library_folders(facts))))
    return arms


def _trials_key(job: Job, facts: Facts) -> str:
    assert facts.measurement
    doubts = [(item.part, item.cause) for item in rating.assess(facts).shortfalls]
    return digest(*setup_key(job, facts), facts.measurement.key, doubts)


def try_alternatives(job: Job, facts: Facts, bench: Bench, doubts_convolution: bool = True) -> Facts:
    if facts.measurement is None or facts.measurement.inconclusive:
        return facts
    own_files = bench.changed(own_miopen_files=fact_queries.backend(facts) == "rocm")
    trials = run_trials(own_files, _arms(facts, doubts_convolution), job.progress)
    if not any(trial.inconclusive for trial in trials):
        TRIALS.save(job.environment.id, PastTrials(_trials_key(job, facts), trials))
    return replace(facts, trials=trials)


def explain_slowness(job: Job, facts: Facts, bench: Bench) -> Facts:
    """Runs the trials that could explain a doubtful speed. They take long, so they hold until the setup changes."""
    if facts.measurement is None or facts.measurement.inconclusive or (facts.baseline and facts.baseline.slower):
        return facts
    doubts = {item.part for item in rating.assess(facts).shortfalls}
    is_behind_peer = facts.peer is not None and facts.baseline is None
    past = TRIALS.load(job.environment.id)
    if past and past.key == _trials_key(job, facts):
        recalled = replace(facts, trials=past.trials)
        return recalled if doubts or is_behind_peer or rating.best_trial(recalled) else facts
    if doubts or is_behind_peer:
        return try_alternatives(job, facts, bench, is_behind_peer or "convolution" in doubts)
    return facts
