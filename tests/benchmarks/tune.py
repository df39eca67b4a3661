"""What `tune` predicts, beside what real jobs give: python -m tests.benchmarks.tune CHECKOUT

The checkout is a ComfyUI with a `venv` that runs on an NVIDIA card, and is cloned. The models have random weights.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from tests.benchmarks.jobs import own_seconds
from tests.benchmarks.scratch import scratch
from tests.support.jobs import OpenApp
from tests.support.lab_jobs import OPTIONS, add_lab_nodes, picture
from tests.workflows.apps.test_real_comfyui import Clone
from torchkeeper import api
from torchkeeper.diagnose.speed import tuning
from torchkeeper.store import history
from torchkeeper.workflows.change import speed_effect
from torchkeeper.workflows.change import tuning as measuring

JOBS = {"sdxl": ("sdxl", 1024, 20), "flux": ("flux", 1024, 6), "large": ("flux", 2048, 1)}


def job_times(comfy, flags, runs):
    options = (*OPTIONS, "--front-end-root", str(comfy.folder.parent / "page"), *flags)
    if "--disable-dynamic-vram" in (comfy.folder / "comfy/cli_args.py").read_text():
        options += ("--disable-dynamic-vram",)  # with it, only a file can give a model its weights
    with OpenApp(comfy.venv, comfy.folder, *options) as app:
        times = {kind: [own_seconds(app, picture(*job)) for _ in range(runs + 1)][1:] for kind, job in JOBS.items()}
    print(" ".join(flags) or "as it is", times, flush=True)
    return {kind: median(seconds) for kind, seconds in times.items()}


def as_with_cuda_12(comfy, job, facts, runs):
    """One card has one torch, so this only turns comfy-kitchen's back end off, as ComfyUI does below CUDA 13."""
    present = tuning.present_setting(facts)
    with speed_effect.bench_for(job, facts) as bench:
        effects = measuring.effects_of(bench, replace(present, kitchen="eager"), present)
    source = comfy.folder / "comfy/quant_ops.py"
    source.write_text(source.read_text().replace("cuda_version < (13,)", "True"))
    return effects, job_times(comfy, (), runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--runs", type=int, default=4, help="of each job; with 0, only the predictions")
    parser.add_argument("--only", choices=JOBS, help="time only this kind of job")
    arguments = parser.parse_args()
    for kind in JOBS.keys() - {arguments.only} if arguments.only else ():
        del JOBS[kind]
    runs, rows = arguments.runs, []
    with scratch() as folder:
        comfy = Clone(arguments.checkout, folder / "ComfyUI")
        (folder / "page").mkdir()
        add_lab_nodes(comfy.folder)
        api.check(comfy.venv)
        began = time.monotonic()
        measured = api.tune(comfy.venv)
        print(f"tune took {time.monotonic() - began:.0f} s on {measured.device}", *measured.choices, sep="\n")
        if not runs:
            return
        facts, first = history.latest_facts(comfy.venv.environment.id), job_times(comfy, (), runs)
        with api.job(comfy.venv) as job:
            actions = {each.id: each.fix.action for each in tuning.candidates(facts, measuring.known_flags(job))}
            for choice in (choice for choice in measured.choices if choice.effects):
                flags = " ".join(actions[choice.id].add).split()
                rows.append((choice.label, bool(choice.fix), choice.effects, job_times(comfy, flags, runs), None))
            last = job_times(comfy, (), runs)
            plain = {kind: (first[kind] + last[kind]) / 2 for kind in JOBS}
            if tuning.present_setting(facts).kitchen == "cuda":
                effects, without = as_with_cuda_12(comfy, job, facts, runs)
                rows.append(("A CUDA 13 build", bool(tuning.gains(effects)), effects, plain, without))
    print("Time over the present: predicted / real")
    for label, is_offered, effects, after, before in rows:
        pairs = (
            f"{e.kind} {e.ratio:.2f} / {after[e.kind] / (before or plain)[e.kind]:.2f}"
            for e in effects
            if e.kind in JOBS
        )
        print(f"{label:28}{'offered' if is_offered else '':9}", *pairs, sep="   ")


if __name__ == "__main__":
    main()
