"""Step 1 of a check: reads the files and the hardware, runs torch, times it, and tries what the app imports."""

from contextlib import nullcontext
from dataclasses import replace

from torchkeeper import secrets
from torchkeeper.diagnose.speed import rating
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.model import (
    AppCheck,
    CodeVersion,
    Depth,
    Environment,
    Facts,
    Fingerprint,
    Hardware,
    Launch,
    Measurement,
)
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.observe.code import versions
from torchkeeper.observe.environments import layout
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.packages.fingerprinting import read_fingerprint
from torchkeeper.observe.packages.stamp import stamp
from torchkeeper.observe.probes import early
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.transaction import journal
from torchkeeper.store import history
from torchkeeper.store.memos import NO_POINT, states_of
from torchkeeper.workflows.check import accelerators, app_trying, probing, speed
from torchkeeper.workflows.errors import NoTorch
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.launch_settings import launch_digest
from torchkeeper.workflows.locking import waiting_for


def _expects_torch(fingerprint: Fingerprint) -> bool:
    dependants = fingerprint.packages.keys() & set(BUILT_ON_TORCH)
    return bool(fingerprint.torch or fingerprint.torch_python or fingerprint.damage or dependants)


def _with_torch_run(job: Job, facts: Facts, observer: monitor.Observer, is_deep: bool) -> Facts:
    bench = probing.bench_for(job, facts, observer)
    spared = probing.reason_to_spare_card(facts, bench)
    bench = bench.changed(use_card=not spared, benchmark=not spared)
    job.progress.say("running torch" if spared else "running torch and timing it")
    probe, measurement = probing.probe_once(job, facts, bench)
    if spared:
        measurement = Measurement(bench.card.name if bench.card else "the card", True, "", inconclusive=spared)
    facts = speed.compare(job, replace(facts, probe=probe, measurement=measurement), bench)
    facts = speed.try_alternatives(job, facts, bench) if is_deep else speed.explain_slowness(job, facts, bench)
    names = accelerators.to_prove(facts, everything=is_deep)
    if names and not spared:
        facts = replace(facts, accelerators=accelerators.prove(job, facts, bench, names, afresh=is_deep))
    if facts.measurement is None:
        return facts
    return replace(facts, measurement=replace(facts.measurement, rating=rating.rate(facts)))


def unreadable_backups(environment: Environment) -> tuple[str, ...]:
    return (*journal.readable(environment)[1], *saved_points.unreadable(environment))


def present_code(environment: Environment, launch: Launch) -> tuple[CodeVersion, ...]:
    return versions.versions(environment, launch, states_of(environment).latest_code or ())


def _unmet_flags(job: Job) -> tuple[str, ...]:
    asking = {use.on for use in profile_of(job.environment.app).accelerators.values()}
    given = [option for option in job.launch.app_options if option in asking]
    if not given:
        return ()
    from torchkeeper.observe.launch import app_flags  # most checks do without it

    return tuple(option for option in given if app_flags.lack(job.environment, option, job.launch))


def _gather_torch(job: Job, depth: Depth, was_checked: bool) -> Facts:
    environment = job.environment
    had_torch = was_checked or bool(saved_points.saved_points(environment))
    with monitor.observe(job.settings.ignore_card_load, identify_only=depth == "quick") as observer:
        job.progress.say("reading files")
        fingerprint = read_fingerprint(environment, job.launch)
        secrets.learn(fingerprint.hook.defaults)
        if not had_torch and not _expects_torch(fingerprint):
            raise NoTorch(environment)
        facts = Facts(
            fingerprint,
            layout.platform_of(environment),
            environment.python_version,
            environment.app,
            environment,
            job.launch,
            observer.hardware,
            had_torch=had_torch,
            origin="environment",
            unreadable=unreadable_backups(environment),
            no_point=NO_POINT.load(environment.id) or None,
            app_traits=app_parts.traits(environment),
            code=present_code(environment, job.launch),
            unmet_flags=_unmet_flags(job),
            node_accelerators=accelerators.asked_for_by_nodes(environment),
        )
        if depth == "quick" or fingerprint.torch is None:
            return facts
        with waiting_for("benchmark", job.progress):
            return _with_torch_run(job, facts, observer, is_deep=depth == "deep")


def _with_earlier_run(job: Job, facts: Facts) -> Facts:
    """Adds the last run of torch, if it was clean and nothing that it depends on has changed since."""
    earlier = history.latest_check(job.environment.id)
    if earlier is None or earlier.facts.probe is None or earlier.facts.probe.failures or earlier.result.in_doubt:
        return facts
    old = earlier.facts
    setups = {
        (each.fingerprint.stamp, launch_digest(each.launch), monitor.identity(each.hardware or Hardware()))
        for each in (old, facts)
    }
    if len(setups) > 1:
        return facts
    run = replace(facts, hardware=old.hardware, probe=old.probe, timed_at=old.timed_at or earlier.result.checked_at)
    failed = {name: each for name, each in old.accelerators.items() if not each.works}
    run = replace(run, accelerators=failed | accelerators.still_proven(job, facts))
    return replace(run, measurement=old.measurement, baseline=old.baseline, peer=old.peer, trials=old.trials)


def gather(job: Job, depth: Depth, was_checked: bool, with_app: bool = False) -> Facts:
    """`with_app` adds the app check to a quick one. That leaves the card alone, so it can run beside the app."""
    with nullcontext() if depth == "quick" else early.starting(job.environment.prefix):
        facts = _gather_torch(job, depth, was_checked)
    if depth == "quick" and with_app:
        facts = _with_earlier_run(job, facts)
    if failure := facts.probe and facts.probe.failure("start"):
        gap = f"The app could not be tested. {failure.message}"
        return replace(facts, app_check=AppCheck(stamp=app_stamp(job.environment, job.launch), gaps=(gap,)))
    may_run = with_app or depth != "quick"
    return replace(facts, app_check=app_trying.check_app(job, facts.code, may_run, afresh=depth == "deep"))


def saw_everything(facts: Facts) -> bool:
    """Whether torch was run as the app would run it, so that a finding that is absent is really gone."""
    card_was_spared = facts.measurement is not None and not facts.measurement.key
    return facts.fingerprint.torch is None or (facts.probe is not None and not card_was_spared)


def is_current(job: Job, facts: Facts) -> bool:
    """Whether the files are still those that the facts came from."""
    if facts.app_check and facts.app_check.stamp != app_stamp(job.environment, job.launch):
        return False
    return stamp(job.environment) == facts.fingerprint.stamp
