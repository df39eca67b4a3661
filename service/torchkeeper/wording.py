"""Numbers, kernels and changes as a hobbyist would say them."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from torchkeeper.model import (
    NOT_THE_ENVIRONMENT,
    PASTED_ERROR,
    SLOW_JOBS,
    AcceleratorRun,
    AppError,
    AppJob,
    Change,
    CodeVersion,
    Flags,
    Hook,
    JobEffect,
    Measurement,
    Node,
    Origin,
    Part,
    RestorePoint,
    Result,
    Shift,
    Tuning,
)
from torchkeeper.payload.torch_probe import blocks, kernels

KERNEL_LABELS = {spec.name: spec.label for specs in (blocks.SPECS, kernels.SPECS) for spec in specs}
KERNEL_LABELS["all"] = "the speed test"
EVENT_WORDS = {
    "fixed": "Fixed",
    "rolled-back": "Tried and taken back",
    "undone": "Undone",
    "unfinished": "Not finished",
    "dropped": "Deleted",
    "stopped": "Stopped by the guard",
    "confirmed": "Confirmed",
    "kept": "Kept",
    "withdrawn": "Withdrawn",
}


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def age(timestamp: str) -> timedelta:
    """A time that lies ahead, since the clock was set back, counts as that long ago."""
    return abs(datetime.now(timezone.utc) - datetime.fromisoformat(timestamp))


def time_at(seconds: float) -> str:
    """Seconds since 1970, in the form of `now`."""
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")


def kernel_label(name: str) -> str:
    return KERNEL_LABELS.get(name, name)


def is_block(name: str) -> bool:
    return name.startswith("block-")


def timing_label(name: str) -> str:
    """A kernel's label beside its time. A block is marked as a sample, being a small part of one step."""
    return f"{kernel_label(name)} (a sample)" if is_block(name) else kernel_label(name)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    if seconds >= 1:
        value, unit = seconds, "s"
    elif seconds >= 1e-3:
        value, unit = seconds / 1e-3, "ms"
    else:
        value, unit = seconds / 1e-6, "us"
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.1f} {unit}"


def job_time(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds // 60:.0f} min {seconds % 60 // 1:.0f} s"
    return f"{seconds:.0f} s" if seconds >= 20 else f"{seconds:.1f} s"


def size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def to_download(count: int | None) -> str:
    """What follows a fix's summary."""
    return f" (about {size(count)} to download)" if count else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int = 3) -> str:
    shown = list(items[:most])
    if len(items) > most:
        shown.append(f"{len(items) - most} more")
    return " and ".join(nonempty(", ".join(shown[:-1]), *shown[-1:]))


def nonempty(*lines: str | None) -> tuple[str, ...]:
    return tuple(line for line in lines if line)


def one_line(text: str, most: int = 300) -> str:
    flat = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: most * 4]).split())
    return flat if len(flat) <= most else flat[: most - 3] + "..."


def shift_line(shift: Shift) -> str:
    factor = f"{shift.ratio:.1f}x slower" if shift.ratio >= 1 else f"{1 / shift.ratio:.1f}x faster"
    return f"{kernel_label(shift.kernel)}: {duration(shift.before_s)} -> {duration(shift.after_s)} ({factor})"


def reversed_shift(shift: Shift) -> Shift:
    return Shift(shift.kernel, shift.after_s, shift.before_s)


def felt_line(shift: Shift, compared_to: str | None = None) -> str:
    """A change of speed as a sentence.

    Such as: Flux-like steps take 1.6x as long. `compared_to` would follow "as" or "than".
    """
    label = sentence(kernel_label(shift.kernel))
    factor = max(shift.ratio, 1 / shift.ratio)
    amount = f"{factor:.1f}x" if factor >= 1.25 else f"{factor - 1:.0%}"
    if not is_block(shift.kernel):
        line = f"{label} is {factor:.1f}x {'slower' if shift.ratio >= 1 else 'faster'}"
        link = "here than"
    elif shift.ratio < 1:
        line = f"{label} are {amount} faster"
        link = "than"
    elif factor < 1.25:
        line = f"{label} take {amount} longer"
        link = "than"
    else:
        line = f"{label} take {amount} as long"
        link = "as"
    return f"{line} {link} {compared_to}" if compared_to else line


def hook_lines(hook: Hook) -> list[str]:
    lines = [f"{name}={value}" for name, value in hook.defaults.items()]
    lines += [f"{name} is ignored" for name in hook.dropped if name not in hook.defaults]
    if hook.preload:
        lines.append("preload: torch's own NVIDIA libraries load first")
    return lines


def flag_lines(flags: Flags) -> list[str]:
    return [*(f"{' '.join(flag)} is added" for flag in flags.added), *(f"{name} is ignored" for name in flags.masked)]


def accelerator_line(label: str, run: AcceleratorRun) -> str:
    if not run.works:
        return f"{label} does not work: {run.failure.message if run.failure else 'it gives wrong numbers.'}"
    if not (run.seconds and run.plain_seconds):
        return f"{label} works."
    return f"{label} works. It takes {duration(run.seconds)} where plain torch takes {duration(run.plain_seconds)}."


def effect_line(effect: JobEffect) -> str:
    percent = round(100 * abs(effect.ratio - 1))
    if not (effect.is_clear and percent):
        return f"{effect.label}: no clear difference"
    return f"{effect.label}: {percent}% {'less' if effect.ratio < 1 else 'more'} time"


def tuning_verdict(tuning: Tuning) -> str:
    """For one with nothing to offer."""
    if tuning.why_none:
        return f"Nothing here would be faster that torchkeeper can try: {tuning.why_none}."
    return f"Nothing here would be faster. Tried: {listing([choice.label for choice in tuning.choices], 9)}."


def rated_speed(result: Result | None) -> str | None:
    """The verdict on a card that was timed. A good one would only confuse beside a warning that it got slower."""
    measurement = result.measurement if result else None
    if not (result and measurement and measurement.rating and measurement.on_gpu) or measurement.inconclusive:
        return None
    has_slowed = any("slowdown" in (finding.rule, *finding.covers) for finding in result.alarms)
    return None if has_slowed and measurement.rating.verdict != "slow" else measurement.rating.reason


def speed_notes(result: Result | None) -> tuple[str, ...]:
    """What goes above the charts of the speed test."""
    skipped = result.measurement.skipped if result and result.measurement else {}
    unknown = (f"{sentence(kernel_label(name))}: unknown, because {reason}." for name, reason in skipped.items())
    return nonempty(rated_speed(result), *unknown)


def workflow_name(job: AppJob) -> str:
    """With the start of its hash, as several workflows may have one name."""
    return f"{one_line(job.name or '', 30)} ({job.workflow[:4]})" if job.workflow else "unknown workflow"


def titled(name: str, title: str) -> str:
    return title if title.startswith(f"{name} ") else f"{name}: {title}"


def error_line(failure: AppError) -> str:
    return f"{failure.message} ({failure.where})." if failure.where else failure.message


def part_names(ids: Sequence[str], most: int = 8) -> str:
    return listing([one_line(part.partition(":")[2], 80) for part in ids], most)


def lost_line(ids: Sequence[str]) -> str:
    return f"{part_names(ids)} will no longer load"


def why_unsure(part: Part) -> str | None:
    """None for a part that is known to load or to fail."""
    if part.state == "installs":
        return "Packages are installed for it at the next start."
    if part.skipped and part.needs_skipped:
        return f"It loads only in part. {error_line(part.skipped)}"
    doubt = part.doubt
    if doubt is None:
        return None
    if doubt.kind == "earlier":
        return f"Only its next start can show whether this is mended: {doubt.message}"
    if doubt.kind == "unfollowed":
        return f"It loads files in a way that cannot be followed ({doubt.where})."
    if doubt.kind == "untried":
        return f"Only the running app can import {doubt.modules[0]} for it."
    return f"It may fail, depending on what only the running app shows. {error_line(doubt)}"


def app_line(result: Result | None) -> str:
    """What is known of the app: it goes with every "all is well" and "fixed"."""
    app = result.app if result else None
    if app is None:
        return "The app was not tested."
    if app.starts is None:
        sentences = [f"{app.name or 'The app'} was not tested."]
    else:
        sentences = [f"{app.name} will {'start' if app.starts else 'not start'}."]
    if app.loading:
        sentences.append(f"{counted(app.loading, app.noun)} {'loads' if app.loading == 1 else 'load'}.")
    if app.failing:
        names = listing([one_line(name, 60) for name in app.failing])
        sentences.append(f"{names} {'do' if len(app.failing) > 1 else 'does'} not load.")
    if app.unsure:
        sentences.append(f"{listing(list(app.unsure))} {'were' if len(app.unsure) > 1 else 'was'} not fully tried.")
    return " ".join(sentences)


def no_problem(result: Result) -> str:
    """The verdict on a check that raised no alarm."""
    if result.has_old_failure:
        return "no new problem, but not everything loads"
    if result.unchecked or result.depth == "quick":
        return "no problem found, but not everything was checked"
    return "all is well" if result.tested["app"] else "all is well (the app was not tested)"


def no_problem_in(results: Sequence[Result]) -> str:
    """The verdict on several such checks: the most careful of theirs."""
    return no_problem(
        max(results, key=lambda each: (each.has_old_failure, not is_all_well(each), not each.tested["app"]))
    )


def is_all_well(result: Result) -> bool:
    return not (result.alarms or result.has_old_failure or result.unchecked or result.depth == "quick")


def is_command(step: str) -> bool:
    return " -m pip " in step and not step.endswith(".")


def holds_error(result: Result) -> bool:
    return bool(result.failed_rules) or any(PASTED_ERROR in finding.parts for finding in result.findings)


def pasted_verdict(result: Result, subject: str = "it") -> str:
    """For a pasted text that raises no alarm. `subject` is what to call the text."""
    rules = {finding.rule for finding in result.findings if PASTED_ERROR in finding.parts}
    if result.failed_rules:
        return f"{subject} could not all be judged"
    if not rules and any(finding.rule == SLOW_JOBS for finding in result.findings):
        return f"{subject} shows no error, but its jobs look slow"
    if not rules:
        return "no problem shows in this text"
    if rules <= set(NOT_THE_ENVIRONMENT):
        return f"{subject} shows an error, but the Python packages and the driver are not at fault"
    return f"{subject} shows an error, but no certain fault in the Python packages or the driver"


def saved_lines(point: RestorePoint) -> tuple[str, str]:
    others = counted(len(point.packages) - 1 + len(point.others or ()), "other package")
    space = "The packages take no extra space until an update replaces their files."
    if not point.linked:
        space = (
            "These files cannot be hard-linked here, so only the versions were noted. Going back will download them."
        )
    if not point.code:
        return f"Saved torch {point.torch} and {others}.", space
    held = [item.version for item in point.code if item.version.is_on]
    code = listing([named(item.name, code_label(item)) if item.is_app else item.name for item in held], 2)
    return f"Saved torch {point.torch}, {others}, and the code of {code}.", space


def point_differences(point: RestorePoint) -> str:
    """How a restore point differs from what is installed."""
    line = f"has {listing(point.differences, 4)}" if point.differences else "the same versions as now"
    if point.others is None:
        line += " (it holds only torch's stack)"
    elif point.code is None:
        line += " (it holds no code)"
    return line


def timing_rows(measurement: Measurement) -> list[tuple[str, str]]:
    """A label and a time for each block, and then for each kernel."""
    times = {name: duration(kernel.median_s) for name, kernel in measurement.kernels.items()}
    times |= {name: f"unknown: {reason}" for name, reason in measurement.skipped.items()}
    return [(timing_label(name), times[name]) for name in {**KERNEL_LABELS, **times} if name in times]


def code_label(code: CodeVersion | Node) -> str:
    """Its version, or else its commit. Empty if it has neither."""
    return code.version or (code.commit or "")[:7]


def exact_label(code: CodeVersion | Node) -> str:
    label = f"{code.version} ({code.commit[:7]})" if code.version and code.commit else code_label(code)
    return f"{label} (half merged)" if isinstance(code, CodeVersion) and code.has_conflicts else label


def code_labels(old: CodeVersion, new: CodeVersion) -> tuple[str, str]:
    """The shortest labels that tell the two apart. Both are empty if none do."""
    for label in (code_label, exact_label):
        if label(old) and label(new) and label(old) != label(new):
            return label(old), label(new)
    return "", ""


def named(name: str, label: str | None) -> str:
    return f"{name} {label}" if label else name


def _code_line(change: Change) -> str:
    if change.before is None:
        return f"{named(change.name, change.after)} was added"
    if change.after is None:
        return f"{change.name} was removed"
    if change.kind == "app" and change.after:
        return f"{change.name} {change.before} -> {change.after}"
    line = f"{change.name} {'went back' if change.is_older else 'was updated'}"
    return f"{line}: {change.before} -> {change.after}" if change.after else line


def change_line(change: Change) -> str:
    name = change.name
    before = change.before
    after = change.after
    if change.kind in ("app", "node"):
        return _code_line(change)
    if change.kind == "switch":
        return f"{name} was switched {after}"
    if change.kind == "variable":
        return f"{name} is no longer set" if after is None else f"{name} was set to {after or 'nothing'}"
    if change.kind == "startup-file":
        if after is None:
            return f"the start-up file {name} was removed"
        return f"the start-up file {name} was {'changed' if before else 'added'}"
    if change.kind == "library":
        return f"{name} is no longer loaded" if after is None else f"{name} now loads from {after}"
    if change.kind == "hook":
        return f"torchkeeper {'now' if after else 'no longer'} loads {name} first"
    by = f" {change.by}" if change.by else ""
    if before is None or after is None:
        return f"{name} {after} was installed{by}" if after else f"{name} was removed{by}"
    line = f"{name} changed from {before} to {after}"
    return f"{line}, installed{by}" if by else line


def origin_line(name: str, version: str | None, origin: Origin) -> str:
    return f"{name} {version} was installed {origin.by}." if version else f"{name} was removed {origin.by}."
