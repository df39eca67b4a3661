"""The line of JSON in a Markdown report that lets `explain` run the rules on the same facts."""

import dataclasses
import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from torchkeeper import codec
from torchkeeper.diagnose.runs.timings import slow_nodes
from torchkeeper.errors import BadInput
from torchkeeper.knowledge.app_options import SLOW_SWITCHES
from torchkeeper.model import AppCheck, Facts, Flags, Moment, RealRuns, Start, TrialRecord
from torchkeeper.observe.logs.packages import matters

_KEY = "torchkeeper_facts"
_FORMAT = 1
_START = re.compile(rf'\{{\s{{0,9}}"{_KEY}"')
# What forums and editors would take for markup, or replace.
_FRAGILE = re.compile(r"[<>&`*']|(?<=-)-|(?<= ) |\[(?=[0-9;]{1,12}m)")
_MOST_ITEMS = 200
_MOST_PARTS = 30
_LONGEST_TEXT = 4000
_DAMAGED = "The facts block of this torchkeeper report is cut short or changed. Copy the whole report again."


def _only_faults(check: AppCheck, slow: Collection[str]) -> AppCheck:
    at_fault = (part for part in check.parts if part.kind == "app" or part.state == "fails" or part.id in slow)
    parts = tuple(at_fault)[:_MOST_PARTS]
    blamed = {name for part in parts for name in part.culprits}
    changes = tuple(change for change in check.changes if change.name in blamed)
    times = {name: at for name, at in check.changed_at.items() if name in blamed}
    return replace(check, parts=parts, changes=changes, changed_at=times)


def _without_values(record: TrialRecord) -> TrialRecord:
    trial = record.trial
    before, after = (
        replace(side, added=tuple(flag[:1] for flag in side.added)) for side in (trial.before, trial.after)
    )
    return replace(record, trial=replace(trial, before=before, after=after))


def _only_troubles(runs: RealRuns) -> RealRuns:
    """Without the list of the user's nodes, and of the versions that they had."""
    start = runs.log.start
    if start:
        slow = slow_nodes(start)
        earlier = {part: seconds for part, seconds in start.seconds_before.items() if part in slow}
        start = Start(
            Moment(start.moment.at), seconds={part: start.seconds[part] for part in slow}, seconds_before=earlier
        )
    regressions = {key: replace(each, before=None) for key, each in runs.regressions.items()}
    trials = {key: _without_values(runs.log.trials[key]) for key in runs.doubted}
    log = replace(runs.log, start=start, trials=trials)
    return RealRuns(
        log, regressions, addable_flags=runs.addable_flags, tried_flags=runs.tried_flags, doubted=runs.doubted
    )


def _needed(facts: Facts) -> Facts:
    """The facts less what no rule reads, which is also where most personal details are."""
    fingerprint = facts.fingerprint
    measurement = facts.measurement
    fingerprint = replace(
        fingerprint,
        packages={name: version for name, version in fingerprint.packages.items() if matters(name)},
        requires={name: tuple(p for p in pins if p.startswith("torch")) for name, pins in fingerprint.requires.items()},
        cudnn=replace(fingerprint.cudnn, folder=None, files=()) if fingerprint.cudnn else None,
        hook=replace(fingerprint.hook, flags=Flags(), trials=()),  # their names are among the launch options
        startup_files={},
        startup_owners={},
    )
    if measurement:
        kernels = {name: replace(kernel, samples=()) for name, kernel in measurement.kernels.items()}
        measurement = replace(measurement, kernels=kernels)
    given = (option for option in facts.launch.app_options if option.startswith("--"))
    options = tuple(option if option in SLOW_SWITCHES else option.partition("=")[0] for option in given)
    slow = slow_nodes(facts.runs.log.start if facts.runs else None)
    launch = replace(facts.launch, app_options=options, own_options=None)
    return replace(
        facts,
        fingerprint=fingerprint,
        measurement=measurement,
        launch=launch,
        environment=None,
        origins={},
        code=(),
        runs=_only_troubles(facts.runs) if facts.runs else None,
        app_check=_only_faults(facts.app_check, slow) if facts.app_check else None,
        log="",
        pasted=None,
        origin="report",
    )


def _plain(value: Any, edit: Callable[[str], str]) -> Any:
    """JSON values of bounded size, with every text edited and with fields at their default left out."""
    if dataclasses.is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: _plain(item, edit) for field, item in pairs if item != _default(field)}
    if isinstance(value, dict):
        return {edit(key): _plain(item, edit) for key, item in list(value.items())[:_MOST_ITEMS]}
    if isinstance(value, (list, tuple)):
        return [_plain(item, edit) for item in value[:_MOST_ITEMS]]
    if isinstance(value, PurePath):
        return edit(value.as_posix())  # forward slashes, so that the other operating system can read it
    return edit(value)[:_LONGEST_TEXT] if isinstance(value, str) else value


def _default(field: "dataclasses.Field[Any]") -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def write(name: str, facts: Facts, redact: Callable[[str], str]) -> str:
    block = {_KEY: _FORMAT, "name": redact(name), "facts": _plain(_needed(facts), redact)}
    return _FRAGILE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(block, separators=(",", ":")))


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _read_one(line: str) -> tuple[str, Facts]:
    try:
        block = _plain(json.JSONDecoder().raw_decode(line)[0], _printable)
        if block[_KEY] != _FORMAT:
            raise BadInput("This report comes from a newer torchkeeper. Update torchkeeper to read it.")
        return str(block["name"]), _needed(codec.from_plain(Facts, block["facts"]))
    except (ValueError, KeyError, RecursionError) as error:
        raise BadInput(_DAMAGED) from error


def read(text: str) -> list[tuple[str, Facts]]:
    """The name and facts of each environment in a report; none if the text is not a report."""
    lines = (line[start.start() :] for line in text.split("\n") if (start := _START.search(line)))
    return [_read_one(line) for line in dict.fromkeys(lines)]
