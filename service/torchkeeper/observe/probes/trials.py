"""Times settings against each other in fresh processes, with the environment left as it is."""

from collections.abc import Sequence
from statistics import median

from torchkeeper.diagnose.speed.statistics import as_runs, block_shifts, level, shifts
from torchkeeper.knowledge.fact_queries import core_failures
from torchkeeper.model import Arm, Facts, Measurement, Shift, Trial
from torchkeeper.observe.probes.measuring import Bench
from torchkeeper.observe.probes.runner import AS_IT_IS
from torchkeeper.progress import Progress

ROUNDS = 2


def _judge(arm: Arm, present: list[Measurement], tried: list[Measurement]) -> Trial:
    if not present:
        return Trial(arm, inconclusive="torch does not run with the present setting")
    if reason := next((item.inconclusive for item in present + tried if item.inconclusive), None):
        return Trial(arm, inconclusive=reason)
    if len({item.key for item in present + tried}) > 1:
        return Trial(arm, inconclusive="it runs on another device")
    before, after = as_runs(*present), as_runs(*tried)
    names = [name for name in before if name in after]
    first_calls = []
    for name in names:
        old = median(run.first_call_s or 0 for run in before[name])
        new = median(run.first_call_s or 0 for run in after[name])
        first_calls.append(Shift(name, old, new))
    return Trial(
        arm,
        tuple(Shift(name, level(before[name]), level(after[name])) for name in names),
        tuple(first_calls),
        *shifts(before, *tried),
        blocks=block_shifts(before, *tried),
    )


def run_trials(bench: Bench, arms: Sequence[Arm], progress: Progress) -> tuple[Trial, ...]:
    """Times each arm against the present setting.

    The order is A B C, then C B A, so that a card warming up favours none. An arm that fails has lost.
    """
    if not arms:
        return ()
    everyone = [AS_IT_IS, *arms]
    indexes = range(len(everyone))
    order: list[int] = []
    for round_number in range(ROUNDS):
        order += reversed(indexes) if round_number % 2 else indexes
    results: list[list[Measurement]] = [[] for _ in everyone]
    failures: dict[int, str] = {}
    for count, index in enumerate(order):
        if index in failures or all(other in failures for other in range(1, len(everyone))):
            continue
        progress.say(f"timing it {everyone[index].label}", count / len(order))
        probe, measurement = bench.changed(arm=everyone[index]).run_on_quiet_host()
        broken = core_failures(Facts(probe=probe))
        if broken or measurement is None or any(kernel.wrong for kernel in measurement.kernels.values()):
            failures[index] = broken[0].message if broken else "It gave wrong results."
        else:
            results[index].append(measurement)
    present = [] if 0 in failures else results[0]
    return tuple(
        Trial(arm, failure=failures[index]) if index in failures else _judge(arm, present, results[index])
        for index, arm in enumerate(arms, 1)
    )
