"""Proves the accelerators that the app uses, each in a process of its own."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from torchkeeper.knowledge import accelerators, fact_queries
from torchkeeper.model import AcceleratorRun, Environment, Facts, digest
from torchkeeper.observe.probes.measuring import Bench
from torchkeeper.observe.probes.runner import run_probe
from torchkeeper.store.memos import ACCELERATORS, NODE_ACCELERATORS, ProvenAccelerator
from torchkeeper.system import files
from torchkeeper.wording import age
from torchkeeper.workflows.check.probing import setup_key
from torchkeeper.workflows.job import Job

_STILL_USED = timedelta(days=30)
_COMPILE_PATIENCE = 5


def asked_for_by_nodes(environment: Environment) -> tuple[str, ...]:
    uses = NODE_ACCELERATORS.load(environment.id) or {}
    return tuple(sorted(name for name, at in uses.items() if age(at) < _STILL_USED))


def _run(facts: Facts, bench: Bench, name: str, has_empty_caches: bool) -> tuple[AcceleratorRun, list[str]] | None:
    """It, and the files that it depends on. None if memory ran out, which says nothing about it."""
    patience = _COMPILE_PATIENCE if name in ("compile", "torch-tensorrt") else 1
    request = replace(
        bench.request,
        only="accelerator",
        task={"name": name, "first_attention": accelerators.first_attention(facts)},
        has_empty_caches=has_empty_caches,
        timeout_s=bench.request.timeout_s * patience,
    )
    transcript = run_probe(request)
    if transcript.failures:
        return AcceleratorRun(transcript.failures[0]), []
    data = transcript.answers.get(f"accelerator:{name}")
    if data is None:
        return None
    run = AcceleratorRun(
        None, data.get("is_wrong", False), data["error"], data.get("seconds"), data.get("plain_seconds")
    )
    return run, data.get("files", [])


def _prove(facts: Facts, bench: Bench, name: str) -> tuple[AcceleratorRun, list[str]] | None:
    """An empty cache shows whether it can compile, and the user's own whether that cache is sound."""
    compiles = accelerators.TABLE[name].compiles
    fresh = _run(facts, bench, name, has_empty_caches=compiles)
    if fresh is None or not (compiles and fresh[0].works):
        return fresh
    own = _run(facts, bench, name, has_empty_caches=False)
    return own and (replace(own[0], is_cache_to_blame=not own[0].works), own[1])


def _state_of(paths: tuple[str, ...]) -> str:
    return digest([files.signature(Path(path)) for path in paths])


def still_proven(job: Job, facts: Facts) -> dict[str, AcceleratorRun]:
    key, known = digest(*setup_key(job, facts)), ACCELERATORS.load(job.environment.id) or {}
    return {name: each.run for name, each in known.items() if (each.key, each.state) == (key, _state_of(each.files))}


def prove(job: Job, facts: Facts, bench: Bench, names: list[str], afresh: bool = False) -> dict[str, AcceleratorRun]:
    """Only a pass is remembered: a failure can be mended from outside the environment."""
    found = {} if afresh else {name: run for name, run in still_proven(job, facts).items() if name in names}
    pending = [name for name in names if name not in found]
    key = digest(*setup_key(job, facts))
    for name in pending:
        job.progress.say(f"trying {accelerators.TABLE[name].label}")
        proof = _prove(facts, bench, name)
        if proof is None:
            continue
        run, paths = proof[0], tuple(proof[1])
        found[name] = run
        known = {other: each for other, each in (ACCELERATORS.load(job.environment.id) or {}).items() if other != name}
        if run.works:
            known[name] = ProvenAccelerator(key, run, paths, _state_of(paths))
        ACCELERATORS.save(job.environment.id, known)
        may_be_triton = accelerators.TABLE[name].compiles and run.failure and not run.is_cache_to_blame
        if may_be_triton and "triton" not in (*names, *pending) and accelerators.is_available(facts, "triton"):
            pending.append("triton")  # to tell whose fault it is
    return found


def to_prove(facts: Facts, everything: bool = False) -> list[str]:
    """None while torch itself fails."""
    if facts.probe is None or fact_queries.core_failures(facts):
        return []
    names = accelerators.TABLE if everything else accelerators.in_use(facts)
    is_on_card = bool(facts.probe.gpu_available)
    return [name for name in names if accelerators.is_available(facts, name) and (is_on_card or name == "compile")]
