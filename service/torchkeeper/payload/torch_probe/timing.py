"""The speed test: warms up and times each kernel and block, as steps of the probe."""

from __future__ import annotations

import statistics
from functools import partial
from typing import Any, Callable

REST_S = 0.004  # between kernels, so that a run with no slow first calls does not meet the power limit sooner


class Timer:
    """`probe` is a Probe that has opened its device, and holds the card to `memory_limit` bytes."""

    def __init__(self, probe: Any, memory_limit: int) -> None:
        self.probe = probe
        self.memory_limit = memory_limit
        self.torch, self.card = probe.torch, probe.card
        self.kernels, self.stopwatch = probe.kernels, probe.stopwatch
        self.host = self.stopwatch.HostWatch()
        self.specs = {spec.name: spec for spec in (*self.kernels.SPECS, *probe.blocks.SPECS)}

    def prepare(self, work: Any, warm_up_s: float) -> tuple[Any, dict[str, Any]]:
        watch = self.stopwatch.Stopwatch(work.run, self.card.synchronize if self.card else None)
        output, first_call_s = watch.first_call()
        data = {"first_call_s": first_call_s, "flops": work.flops, "moved_bytes": work.moved_bytes}
        data.update(self.stopwatch.accuracy(work, output))
        del output
        watch.warm_up(warm_up_s)
        return watch, data

    def summary(self, work: Any, watch: Any) -> dict[str, Any]:
        # A block is many calls, and takes the card's time until handing them out takes nearly all of it.
        waits = watch.host_share > (0.6 if work.flops or work.moved_bytes else 0.85)
        bound = "host" if work.on_host or waits else "device"
        median_s = statistics.median(watch.samples)
        host_s = float(f"{median_s * watch.host_share:.3g}")
        return {"samples": watch.samples, "median_s": median_s, "bound": bound, "host_s": host_s}

    def time_on_card(self, name: str, build: Callable[[], Any]) -> dict[str, Any]:
        self.host.watch(REST_S)
        self.card.empty_cache()
        self.card.reset_peak_memory_stats()
        work = build()
        inputs_bytes = self.card.max_memory_allocated()
        watch, data = self.prepare(work, self.specs[name].warm_up_s)
        for _ in range(self.stopwatch.SAMPLES):
            watch.sample()
        memory = {"peak_bytes": self.card.max_memory_allocated(), "reserved": self.card.max_memory_reserved()}
        return {**data, **self.summary(work, watch), **memory, "working_bytes": memory["peak_bytes"] - inputs_bytes}

    def time_within_limit(self, name: str, build: Callable[[], Any]) -> dict[str, Any]:
        """Times a kernel, with twice the memory if it runs out.

        A slow fallback is often a hungry one too, and must be timed rather than missed.

        A block gets the higher limit at once. It takes no more when healthy, and would be slowed by nearly fitting.
        """
        try:
            if not name.startswith("block"):
                return self.time_on_card(name, build)
        except RuntimeError as error:
            if not self.kernels.is_out_of_memory(error):
                raise
        self.probe.limit_memory(self.card, 2 * self.memory_limit)
        try:
            return self.time_on_card(name, build)
        finally:
            self.probe.limit_memory(self.card, self.memory_limit)

    def rehearse(self, blocks: Any, size: tuple[int, Any, Any], full_size: dict[str, Callable[[], Any]]) -> None:
        """Runs each piece of work once at a small size, which loads its libraries."""
        small = self.kernels.Kernels(self.torch, self.probe.device, 4, self.probe.has_bf16).for_card()
        small.update(blocks.for_card(4, *size[1:]))

        def once(name: str) -> None:
            work = small[name]()
            self.stopwatch.accuracy(work, work.run())

        def attend(name: str) -> None:
            full_size[name]().run()

        attention = {spec.name: partial(attend, spec.name) for spec in self.kernels.SPECS if spec.is_attention}
        loaders = {"elementwise": [partial(blocks.elementwise, *size[1:])]}
        for name in small:
            if self.specs[name].loads:
                loaders.setdefault(self.specs[name].loads, []).append(partial(once, name))
        self.probe.say(begin="kernel:all")
        self.probe.head_start.rehearse(list(loaders.values()), {**attention, **blocks.attention_calls(*size)})

    def benchmark_card(self, suite: Any, blocks: Any) -> None:
        probe, half = self.probe, suite.apps_half
        size = (probe.cards.true_shrink(probe.described), half, self.torch.bfloat16 if probe.has_bf16 else half)
        # Smaller matrices read low against a card's rating. The tiniest chips have no rating, and would take seconds.
        suite.needs_full_size = probe.shrink > 1 and (probe.described["units"] or 32) >= 5
        builders = {**suite.for_card(), **blocks.for_card(*size)}
        if probe.head_start:
            self.rehearse(blocks, size, builders)
        for name, build in builders.items():
            timing = partial(self.time_within_limit, name, build)
            probe.step(f"kernel:{name}", partial(probe.head_start.run, name, timing) if probe.head_start else timing)

    def benchmark(self) -> None:
        suite = self.probe.new_suite()
        blocks = self.probe.blocks.Blocks(self.kernels, suite)
        self.probe.say(size=f"v{self.kernels.VERSION}/{self.probe.shrink}")
        self.torch.set_num_threads(1)  # keeps out of other programs' way
        if self.card:
            self.benchmark_card(suite, blocks)
        else:
            self.benchmark_cpu(suite, blocks)
        self.host.watch(REST_S)
        self.probe.say(stalled_share=self.host.stalled_share)

    def benchmark_cpu(self, suite: Any, blocks: Any) -> None:
        # Taking turns spreads a noisy moment over all kernels.
        ready = {}

        def get_ready(name: str, work: Any) -> None:
            ready[name] = (work, *self.prepare(work, 0.004))

        for name, build in {**suite.for_cpu(), **blocks.for_cpu()}.items():
            self.probe.step(f"kernel:{name}", lambda: get_ready(name, build()))  # noqa: B023
        self.probe.say(begin="kernel:all")
        for _ in range(self.stopwatch.SAMPLES):
            self.host.watch(2 * REST_S)
            for _, watch, _ in ready.values():
                watch.sample()
        for name, (work, watch, data) in ready.items():
            self.probe.say(done=f"kernel:{name}", data={**data, **self.summary(work, watch)})

    def seconds_of(self, run: Callable[[], Any]) -> float:
        watch, _ = self.prepare(self.kernels.Work(run), 0.05)
        for _ in range(self.stopwatch.SAMPLES):
            watch.sample()
        return float(statistics.median(watch.samples))
