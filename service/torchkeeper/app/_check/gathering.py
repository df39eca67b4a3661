"""Step 1 of a check: reads the files and the hardware, runs torch, and times it."""

from dataclasses import replace

from torchkeeper import _secrets
from torchkeeper.app import failed_fixes
from torchkeeper.app._check import probing, speed
from torchkeeper.app._context import Job
from torchkeeper.app._errors import NoTorch
from torchkeeper.app._exclusive_use import waiting_for
from torchkeeper.environments import layout
from torchkeeper.fingerprint import hardware
from torchkeeper.fingerprint.reader import read_fingerprint
from torchkeeper.fixes import journal, restore_points
from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.model import Depth, Environment, Facts, Fingerprint, Measurement
from torchkeeper.timing import rating


def _expects_torch(fingerprint: Fingerprint) -> bool:
    dependants = fingerprint.packages.keys() & set(BUILT_ON_TORCH)
    return bool(fingerprint.torch or fingerprint.torch_python or fingerprint.damage or dependants)


def _with_torch_run(job: Job, facts: Facts, observer: hardware.Observer, is_deep: bool) -> Facts:
    bench = probing.bench_for(job, facts, observer)
    spared = probing.reason_to_spare_card(facts, bench)
    bench = bench.changed(use_card=not spared, benchmark=not spared, accelerators=is_deep and not spared)
    job.progress.say("running torch" if spared else "running torch and timing it")
    probe, measurement = probing.probe_once(job, facts, bench)
    if spared:
        measurement = Measurement(bench.card.name if bench.card else "the card", True, "", inconclusive=spared)
    facts = speed.compare(job, replace(facts, probe=probe, measurement=measurement), bench)
    facts = (speed.try_alternatives if is_deep else speed.explain_slowness)(job, facts, bench)
    return replace(facts, measurement=facts.measurement and replace(facts.measurement, rating=rating.rate(facts)))


def unreadable_backups(environment: Environment) -> tuple[str, ...]:
    return (*journal.readable(environment)[1], *restore_points.unreadable(environment))


def gather(job: Job, depth: Depth, was_checked: bool) -> Facts:
    environment = job.environment
    had_torch = was_checked or bool(restore_points.saved_points(environment))
    with hardware.observe(job.settings.ignore_card_load, identify_only=depth == "quick") as observer:
        job.progress.say("reading files")
        fingerprint = read_fingerprint(environment, job.launch)
        _secrets.learn(fingerprint.hook.defaults)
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
            failed_fixes=failed_fixes.known(environment, fingerprint.stamp),
            origin="environment",
            unreadable=unreadable_backups(environment),
        )
        if depth == "quick" or fingerprint.torch is None:
            return facts
        with waiting_for("benchmark", job.progress):
            return _with_torch_run(job, facts, observer, is_deep=depth == "deep")


def saw_everything(facts: Facts) -> bool:
    """Whether torch was run as the app would run it, so that a finding that is absent is really gone."""
    card_was_spared = facts.measurement is not None and not facts.measurement.key
    return facts.fingerprint.torch is None or (facts.probe is not None and not card_was_spared)
