"""Checks, fixes, jobs, and the table behind the typed values of `memos`."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import TypeVar

from torchkeeper import codec
from torchkeeper.model import AppJob, Check, Environment, Event, Facts, JobOutcome, Result
from torchkeeper.store.database import Statement, encoded, run

T = TypeVar("T")
_EVENTS_KEPT = 200
_JOBS_KEPT = 10_000
_FACTS = "facts"


def _readable(kind: type[T], rows: Sequence[tuple[str]]) -> list[T]:
    with contextlib.suppress(ValueError):
        return codec.loads_all(kind, (text for (text,) in rows))
    values = []
    for (text,) in rows:
        try:
            values.append(codec.loads(kind, text))
        except ValueError:
            continue  # one damaged row must not hide the rest
    return values


def memo(kind: type[T], name: str, environment: str) -> T | None:
    rows = run(("SELECT value FROM memos WHERE name = ? AND environment = ?", (name, environment)))
    return next(iter(_readable(kind, rows)), None)


def memos_of_others(kind: type[T], name: str, environment: str) -> list[T]:
    """That memo of other environments: the 20 most recently written."""
    sql = "SELECT value FROM memos WHERE name = ? AND environment != ? ORDER BY rowid DESC LIMIT 20"
    return _readable(kind, run((sql, (name, environment))))


def remembering(name: str, environment: str, value: object) -> Statement:
    return "INSERT OR REPLACE INTO memos VALUES (?, ?, ?)", (name, environment, encoded(value))


def remember(name: str, environment: str, value: object) -> None:
    run(remembering(name, environment, value))


def forgetting(name: str, environment: str) -> Statement:
    return "DELETE FROM memos WHERE name = ? AND environment = ?", (name, environment)


def forget_memos(name_start: str, environment: str) -> None:
    run(("DELETE FROM memos WHERE name LIKE ? || '%' AND environment = ?", (name_start, environment)))


def trimming_memos(name_start: str, environment: str, keep: int) -> Statement:
    """Leaves those that were written last."""
    chosen = "SELECT rowid FROM memos WHERE name LIKE ? || '%' AND environment = ? ORDER BY rowid DESC"
    return f"DELETE FROM memos WHERE rowid IN ({chosen} LIMIT -1 OFFSET ?)", (name_start, environment, keep)


def _trimming(table: str, environment: str, keep: int) -> Statement:
    oldest_kept = f"SELECT id FROM {table} WHERE environment = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    return f"DELETE FROM {table} WHERE environment = ? AND id < ({oldest_kept})", (environment, environment, keep - 1)


def add_check(environment: str, check: Check, keep: int, *also: Statement) -> None:
    """Stores a check. Results are kept as history; the much larger facts only for the latest check."""
    run(
        ("INSERT INTO checks (environment, result) VALUES (?, ?)", (environment, encoded(check.result))),
        remembering(_FACTS, environment, check.facts),
        _trimming("checks", environment, keep),
        *also,
    )


def _latest(environment: str) -> Statement:
    return "SELECT result FROM checks WHERE environment = ? ORDER BY id DESC LIMIT 1", (environment,)


def latest_results(environments: Iterable[str]) -> dict[str, Result]:
    results = _readable(Result, run(*map(_latest, environments)))
    return {result.environment.id: result for result in results if result.environment}


def environments_with(memo_name: str) -> list[Environment]:
    ids = run(("SELECT environment FROM memos WHERE name = ?", (memo_name,)))
    return [result.environment for result in latest_results(key for (key,) in ids).values() if result.environment]


def latest_result(environment: str) -> Result | None:
    return latest_results([environment]).get(environment)


def latest_facts(environment: str) -> Facts | None:
    return memo(Facts, _FACTS, environment)


def latest_check(environment: str) -> Check | None:
    result = latest_result(environment)
    facts = latest_facts(environment)
    return Check(result, facts) if result and facts else None


def replacing_latest(environment: str, result: Result) -> Statement:
    sql = "UPDATE checks SET result = ? WHERE id = (SELECT max(id) FROM checks WHERE environment = ?)"
    return sql, (encoded(result), environment)


def results(environment: str) -> list[Result]:
    return _readable(Result, run(("SELECT result FROM checks WHERE environment = ? ORDER BY id", (environment,))))


def add_event(environment: str, event: Event) -> None:
    adding = "INSERT INTO events (environment, event) VALUES (?, ?)", (environment, encoded(event))
    run(adding, _trimming("events", environment, _EVENTS_KEPT))


def events(environment: str) -> list[Event]:
    return _readable(Event, run(("SELECT event FROM events WHERE environment = ? ORDER BY id", (environment,))))


def known_jobs(environment: str, keys: Sequence[str]) -> set[str]:
    rows = run(*(("SELECT key FROM jobs WHERE environment = ? AND key = ?", (environment, key)) for key in keys))
    return {key for (key,) in rows}


def adding_job(environment: str, key: str, job: AppJob) -> Statement:
    return "INSERT OR IGNORE INTO jobs (environment, key, job) VALUES (?, ?, ?)", (environment, key, encoded(job))


def trimming_jobs(environment: str) -> Statement:
    """By ids, which all environments share: counting an environment's own would cost more with each job."""
    sql = "DELETE FROM jobs WHERE environment = ? AND id <= (SELECT max(id) FROM jobs) - ?"
    return sql, (environment, _JOBS_KEPT)


def jobs(environment: str, outcome: JobOutcome | None = None) -> list[AppJob]:
    pattern = f'%"outcome":"{outcome}"%' if outcome else "%"
    rows = run(("SELECT job FROM jobs WHERE environment = ? AND job LIKE ? ORDER BY id", (environment, pattern)))
    return sorted(_readable(AppJob, rows), key=lambda job: job.ended_at)
