import random
from itertools import combinations
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.diagnose.speed import baseline
from torchkeeper.diagnose.speed.statistics import as_runs, block_shifts, chance_of_no_shift, is_noisy, shifts
from torchkeeper.model import Kernel, Measurement

NAMES = ("matmul", "conv", "attention", "copy", "video")
seeds = st.integers(0, 2**32)


def measure(seed, factors=(), noise=0.02, on_gpu=True):
    dice, kernels = random.Random(seed), {}
    for name in NAMES:
        samples = tuple(1e-4 * dict(factors).get(name, 1) * (1 + noise * dice.random()) for _ in range(15))
        kernels[name] = Kernel(median(samples), samples)
    return Measurement("card", on_gpu, "key", kernels)


@given(st.permutations(range(14)))
def test_the_p_value_is_close_to_the_exact_one(order):
    smaller, larger = order[:7], order[7:]
    rank_sums = [sum(chosen) for chosen in combinations(range(14), 7)]
    exact = sum(total >= sum(larger) for total in rank_sums) / len(rank_sums)
    assert chance_of_no_shift(smaller, larger) == pytest.approx(exact, abs=0.01)


@given(seeds, st.floats(0, 0.1), st.booleans())
def test_the_same_speed_is_never_a_shift(seed, noise, on_gpu):
    first, second = (measure(seed + offset, noise=noise, on_gpu=on_gpu) for offset in (0, 1))
    assert shifts(as_runs(first), second) == ((), ())


@given(seeds, st.sampled_from(NAMES), st.floats(1.17, 50))
def test_one_slower_kernel_is_found_and_is_a_speed_up_the_other_way_round(seed, name, factor):
    before, after = measure(seed), measure(seed + 1, {name: factor})
    (slower,), faster = shifts(as_runs(before), after)
    assert (slower.kernel, faster) == (name, ())
    assert slower.ratio == pytest.approx(factor, rel=0.02)
    assert [shift.kernel for shift in shifts(as_runs(after), before)[1]] == [name]


@given(seeds, st.floats(1, 1.25))
def test_a_warm_card_is_not_a_slowdown(seed, factor):
    assert shifts(as_runs(measure(seed)), measure(seed + 1, dict.fromkeys(NAMES, factor)))[0] == ()


def test_a_ratio_needs_significance_and_a_second_process():
    before, slow = as_runs(measure(0)), measure(1, {"conv": 2})
    few = Measurement("card", True, "key", {**slow.kernels, "conv": Kernel(2e-4, (0.5e-4, 2e-4, 3e-4))})
    assert shifts(before, slow)[0]
    assert shifts(before, few)[0] == shifts(before, slow, measure(2))[0] == ()


@pytest.mark.parametrize(
    ("bounds", "factor", "ratios"),
    [
        (("device", "device"), 1.2, [1.2]),
        (("device", "host"), 1.2, []),
        (("host", "host"), 1.2, [1]),
        (("host", "host"), 2, [2]),
    ],
)
def test_a_small_change_in_a_block_that_waits_on_the_host_is_not_put_down_to_the_card(bounds, factor, ratios):
    kernels = (Kernel(seconds, bound=bound) for seconds, bound in zip((1, factor), bounds, strict=True))
    before, after = (Measurement("card", True, "key", {"block-unet": kernel}) for kernel in kernels)
    assert [shift.ratio for shift in block_shifts(as_runs(before), after)] == ratios


def test_uneven_samples_are_noise():
    assert (is_noisy(measure(0)), is_noisy(measure(0, noise=3))) == (False, True)


def test_small_losses_cannot_add_up_unseen():
    kept = baseline.Baseline("a", "", {}, as_runs(*map(measure, range(baseline.RUNS))))
    for step in (1, 2):
        later = measure(step, {"conv": 1.05**step})
        assert shifts(kept.runs, later)[0] == ()
        kept = baseline.Baseline("a", "", {}, baseline.advanced(kept, later, ()))
    assert shifts(kept.runs, measure(3, {"conv": 1.05**3}))[0]


@pytest.mark.parametrize(("host_ms", "slower"), [(0.7, ["block-dit"]), (1.2, [])], ids=["the card", "the CPU"])
def test_a_block_is_not_slower_by_what_the_cpu_took_longer(host_ms, slower):
    def timed(total_ms, host_ms):
        samples = tuple(total_ms / 1000 * (1 + step / 1000) for step in range(9))
        block = Kernel(median(samples), samples, host_s=host_ms / 1000)
        return Measurement("card", True, "key", {**measure(0).kernels, "block-dit": block})

    assert [shift.kernel for shift in shifts(as_runs(timed(1.6, 0.7)), timed(1.9, host_ms))[0]] == slower
