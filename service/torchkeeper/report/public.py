"""The JSON that programs may rely on. Keys can be added; none may change or go."""

from collections.abc import Iterable
from typing import Any

from torchkeeper import codec
from torchkeeper.model import Details, Environment, Finding, Measurement, Rating, Result

SCHEMA = 1


def _finding(finding: Finding) -> dict[str, Any]:
    fixes = [
        {"summary": fix.summary, "safety": fix.safety, "steps": fix.steps, "download_bytes": fix.download_bytes}
        for fix in finding.fixes
    ]
    keys = ("rule", "severity", "title", "effect", "evidence", "dismissed")
    return {key: getattr(finding, key) for key in keys} | {"fixes": fixes}


def _benchmark(measurement: Measurement) -> dict[str, Any]:
    rating = measurement.rating or Rating("unknown", "This check did not rate the card.")
    keys = ("median_s", "first_call_s", "bound", "peak_bytes")
    return {
        "device": measurement.device,
        "kernels": {name: {key: getattr(kernel, key) for key in keys} for name, kernel in measurement.kernels.items()},
        "inconclusive": measurement.inconclusive,
        "reserved_bytes": measurement.reserved_bytes,
        "skipped": measurement.skipped,
        "rating": {"verdict": rating.verdict, "share_of_peak": rating.share_of_peak, "reason": rating.reason},
    }


def entry(environment: Environment | None, result: Result | None) -> dict[str, Any]:
    torch = result.torch if result else None
    return {
        "prefix": str(environment.prefix) if environment else None,
        "name": environment.name if environment else None,
        "checked_at": result.checked_at if result else None,
        "depth": result.depth if result else None,
        "torch": {key: getattr(torch, key) for key in ("version", "backend", "cuda", "hip", "archs")}
        if torch
        else None,
        "cudnn": {"version": result.cudnn} if result and result.cudnn else None,
        "benchmark": _benchmark(result.measurement) if result and result.measurement else None,
        "findings": [_finding(finding) for finding in result.findings] if result else [],
        "unknown": result.unknown if result else [],
        "notes": result.notes if result else [],
        "changes": codec.to_plain(result.changes) if result and result.changes else [],
        "launch": vars(result.launch) if result else None,
    }


def document(results: Iterable[tuple[Environment | None, Result | None]]) -> dict[str, Any]:
    return {"schema": SCHEMA, "environments": [entry(environment, result) for environment, result in results]}


def timeline(details: Details) -> dict[str, Any]:
    """Oldest first."""
    return {
        "schema": SCHEMA,
        "prefix": str(details.environment.prefix),
        "name": details.environment.name,
        "checks": [entry(details.environment, result) for result in details.history],
        "events": codec.to_plain(details.events),
        "restore_points": codec.to_plain(details.restore_points),
    }
