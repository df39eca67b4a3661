"""Runs the probe for a check. Answers that depend only on the installed files are asked once and remembered."""

from dataclasses import replace

from torchkeeper.diagnose.rules import kernel_coverage
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.knowledge.stack import COMPANIONS, NOT_TRIED
from torchkeeper.model import Environment, Facts, Failure, Gpu, Measurement, Probe, digest
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.probes.measuring import Bench
from torchkeeper.observe.probes.runner import Request, run_probe
from torchkeeper.store import history
from torchkeeper.store.memos import EXTRAS, Extras
from torchkeeper.workflows.check import busy_card
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.launch_settings import launch_digest

_EXTRA_STEPS = ("companion:", "attention-backends", "allocator")


def expected_card(environment: Environment, facts: Facts) -> Gpu | None:
    """The card that torch will probably use.

    With several cards, only torch knows which comes first, so the one it used last time is the best guess.
    """
    earlier = history.latest_facts(environment.id) if len(fact_queries.cards(facts)) > 1 else None
    used = fact_queries.torch_card(replace(facts, probe=earlier.probe)) if earlier and earlier.probe else None
    return used if used in fact_queries.cards(facts) else fact_queries.torch_card(facts)


def reason_to_spare_card(facts: Facts, bench: Bench) -> str | None:
    if facts.fingerprint.zluda:
        return "only the app's launcher can start ZLUDA"
    if kernel_coverage.of_torch(facts) == "ptx":
        return "the first run on this card could compile for half an hour"
    return busy_card.reason_to_leave(bench.observer, bench.card) if bench.card else None


def _with_apps_card(request: Request, facts: Facts) -> Request:
    """Asks torch for the card as the app does: in a process of its own, and with the first if that gives no answer."""
    own = request.own_settings
    if not (own.asks_torch_for and fact_queries.is_set_by_app(facts, own.asks_torch_for)):
        return request
    others = {name: value for name, value in own.defaults.items() if name != own.asks_torch_for}
    answer = run_probe(replace(request, own_settings=replace(own, defaults=others), only="first-discrete"))
    chosen = {own.asks_torch_for: str(answer.data.get("first_discrete", 0))}
    return replace(request, own_settings=replace(own, defaults=others | chosen))


def bench_for(job: Job, facts: Facts, observer: monitor.Observer) -> Bench:
    card = expected_card(job.environment, facts)
    request = Request(
        job.environment,
        job.launch,
        fact_queries.backend(facts),
        job.settings.probe_timeout_s,
        job.progress.tick,
        numpy="numpy" in facts.fingerprint.packages,
        miopen_off=amd.app_disables_miopen(facts, card.gfx if card else None),
        miopen_switch=amd.miopen_switch_of_app(facts, card.gfx if card else None),
        own_settings=fact_queries.own_settings(facts),
    )
    return Bench(_with_apps_card(request, facts), observer, card)


def _with_extras(probe: Probe, other: Probe) -> Probe:
    return replace(
        probe,
        passed=(*probe.passed, *(step for step in other.passed if step.startswith(_EXTRA_STEPS))),
        failures=(*probe.failures, *(item for item in other.failures if item.step.startswith(_EXTRA_STEPS))),
        attention_backends=other.attention_backends or probe.attention_backends,
    )


def _after_crashes(bench: Bench, probe: Probe, companions: tuple[str, ...]) -> Probe:
    """Tries the companions that were left out because an earlier one killed the process."""
    steps = [f"companion:{name}" for name in companions]
    fatal = next((item.step for item in probe.failures if item.kind != "error" and item.step in steps), None)
    rest = companions[steps.index(fatal) + 1 :] if fatal else ()
    if not rest:
        return probe
    later, _ = bench.changed(benchmark=False).timing_only().changed(companions=rest).run()
    return _with_extras(probe, _after_crashes(bench, later, rest))


def _with_apps_allocator(bench: Bench, probe: Probe) -> Probe:
    """Tries the allocator that the app turns on. The timings keep torch's own, which heeds their memory limit."""
    request = bench.request
    if not (request.own_settings.allocator_advice and request.backend == "cuda" and probe.gpu_available):
        return probe
    if any(not item.step.startswith(_EXTRA_STEPS) for item in probe.failures):
        return probe  # it fails under any allocator
    tried = run_probe(replace(request, only="allocator"))
    failures = [Failure("allocator", item.kind, item.message) for item in tried.failures[:1] if item.kind != "flood"]
    probe = replace(probe, short_of_memory=(*probe.short_of_memory, *tried.short_of_memory))
    return _with_extras(probe, Probe(tuple(tried.passed), tuple(failures)))


def setup_key(job: Job, facts: Facts) -> tuple[object, ...]:
    """The files, packages, launch settings and hardware. Slow answers are remembered while these stay the same."""
    assert facts.hardware
    packages = sorted(facts.fingerprint.packages.items())
    return facts.fingerprint.stamp, packages, launch_digest(job.launch), monitor.identity(facts.hardware)


def probe_once(job: Job, facts: Facts, bench: Bench) -> tuple[Probe, Measurement | None]:
    key = digest(*setup_key(job, facts), bench.request.use_card, bench.request.own_settings)
    known = EXTRAS.load(job.environment.id)
    if known and known.key == key:
        probe, measurement = bench.with_head_start().run()
        return _with_extras(probe, known.probe), measurement
    companions = tuple(name for name in COMPANIONS if name in facts.fingerprint.packages and name not in NOT_TRIED)
    probe, measurement = bench.changed(companions=companions, attention_backends=True).run()
    probe = _with_apps_allocator(bench, _after_crashes(bench, probe, companions))
    # A failure can be mended from outside the environment, so only a clean run's answers are kept.
    is_cut_short = any(step.startswith(_EXTRA_STEPS) for step in probe.short_of_memory)
    if not (probe.failures or is_cut_short) and (probe.gpu_available or bench.card is None):
        EXTRAS.save(job.environment.id, Extras(key, _with_extras(Probe(), probe)))
    return probe, measurement
