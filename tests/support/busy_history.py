"""Stores months of use at once: checks with updates between them, and jobs."""

import random
import time
from dataclasses import replace

from torchkeeper.model import AppJob, Change, Event
from torchkeeper.store import database, history
from torchkeeper.wording import time_at

_WORKFLOWS = (("Flux", 21), ("SDXL", 6.5), ("Wan", 240), ("SD 1.5", 2.2))
_HOUR_S = 3600


def fill(environment, checks, jobs):
    """Copies its latest check into the past. Halfway, an update makes the first workflow slower."""
    latest = history.latest_result(environment.id)
    span_s = checks * 12 * _HOUR_S
    began = time.time() - span_s - _HOUR_S
    chance = random.Random(1)
    rows = [("DELETE FROM checks WHERE environment = ?", (environment.id,))]
    for number in range(checks - 1):
        at = time_at(began + span_s * number / checks)
        changes = [Change("package", f"package-{each}", f"1.{number}", f"1.{number + 1}") for each in range(5)]
        is_update = number % 4 == 2 or number == checks // 2
        result = replace(latest, checked_at=at, changes=tuple(changes) if is_update else ())
        rows.append(_adding(environment, result))
        if number % 16 == 11:
            history.add_event(environment.id, Event(at, "fixed", f"Put back package-1 1.{number}"))
    rows.append(_adding(environment, latest))
    for number in range(jobs):
        name, seconds = _WORKFLOWS[number % len(_WORKFLOWS)]
        seconds *= chance.uniform(0.95, 1.05) * (1.5 if name == "Flux" and number > jobs // 2 else 1)
        job = AppJob(
            time_at(began + span_s * number / jobs), seconds, "ok", f"{len(name):x}{name[0].encode().hex()}ab", name
        )
        if number % 97 == 96:
            job = replace(job, outcome="error", node_type="KSampler", error="CUDA out of memory.")
        rows.append(history.adding_job(environment.id, str(number), replace(job, models=(f"{name}.safetensors",))))
    database.run(*rows)


def _adding(environment, result):
    return "INSERT INTO checks (environment, result) VALUES (?, ?)", (environment.id, database.encoded(result))
