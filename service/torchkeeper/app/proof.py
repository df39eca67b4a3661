"""A change is kept if its finding is gone, nothing that worked broke, and no kernel got slower."""

from collections.abc import Sequence

from torchkeeper.fixes.prepared import Prepared
from torchkeeper.knowledge import cudnn, derive, libraries
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.model import Check, Facts, Finding, Shift
from torchkeeper.timing import felt
from torchkeeper.wording import felt_line, is_block, kernel_label, listing, shift_line


def can_time(facts: Facts) -> bool:
    """A GPU build that is timed on the CPU, for want of a card, says nothing about a fix."""
    measurement = facts.measurement
    if measurement is None or measurement.inconclusive:
        return False
    return measurement.on_gpu or derive.backend(facts) == "cpu"


def _step_name(step: str) -> str:
    kind, _, name = step.partition(":")
    names = {"import": "loading torch", "start": "starting Python", "numpy": "NumPy", "device": "opening the card"}
    return kernel_label(name) if name else names.get(kind, kind)


def what_broke(before: Facts, after: Facts, removed: Sequence[str]) -> str | None:
    if after.probe is None:
        return "torch is no longer there" if before.fingerprint.torch else None
    worked = {step for step in (before.probe.passed if before.probe else ()) if step.partition(":")[2] not in removed}
    if failure := next((item for item in after.probe.failures if item.step in worked), None):
        return f"it broke {_step_name(failure.step)}. {failure.message}"
    if before.probe and before.probe.gpu_available and after.probe.gpu_available is False:
        return "torch could no longer use the card"
    wrong = [
        {name for name, kernel in (facts.measurement.kernels if facts.measurement else {}).items() if kernel.wrong}
        for facts in (before, after)
    ]
    return f"{kernel_label(min(wrong[1] - wrong[0]))} gave wrong results" if wrong[1] - wrong[0] else None


def _not_in_effect(prepared: Prepared, after: Facts) -> str | None:
    if after.probe is None:
        return None
    if prepared.cudnn:
        if foreign := [path for path in derive.foreign_libraries(after) if libraries.family(path.name) == "cuDNN"]:
            return f"torch loads {foreign[0]} instead of the new cuDNN. Fix library-shadowed first"
        if cudnn.short(after.probe.cudnn_runtime or "") != prepared.cudnn:
            return f"torch loaded cuDNN {after.probe.cudnn_runtime or 'not at all'} instead of {prepared.cudnn}"
    expected = {name: value for name, value in prepared.variables.items() if name in watched_names()}
    missed = [name for name, value in expected.items() if after.probe.variables.get(name) != value]
    return f"the setting of {listing(missed)} did not reach torch" if missed else None


def objection(prepared: Prepared, finding: Finding | None, before: Check, after: Check, must_load: bool) -> str | None:
    """Why the change must go back, speed aside."""
    if reason := what_broke(before.facts, after.facts, prepared.removed):
        return reason
    probe = after.facts.probe
    if must_load and not (probe and "import" in probe.passed):
        return f"torch does not load with it. {probe.failures[0].message if probe and probe.failures else ''}".strip()
    if reason := _not_in_effect(prepared, after.facts):
        return reason
    if finding is None or finding.rule in after.result.unknown:
        return None
    # A note may remain of a warning: say, a harmless variable beside the harmful one that was dropped.
    left = [item for item in after.result.findings if item.rule == finding.rule]
    remains = left and (left[0].severity != "info" or (finding.severity == "info" and left[0].basis == finding.basis))
    return f"the problem was still there: {left[0].title}" if remains else None


def too_slow(slower: Sequence[Shift], blocks: Sequence[Shift] = ()) -> str | None:
    if not slower:
        return None
    lead = felt.headline(slower, blocks)
    return f"it made things slower: {felt_line(lead) if is_block(lead.kernel) else shift_line(lead)}"


def speed_lines(slower: Sequence[Shift], faster: Sequence[Shift], blocks: Sequence[Shift] = ()) -> tuple[str, ...]:
    if not (slower or faster):
        return ("Timed before and after: the speed is the same.",)
    unfelt = ("Whole models take as long as before, to within 5%.",) * felt.goes_unfelt((*slower, *faster), blocks)
    return (*unfelt, *felt.evidence(slower, blocks, 3), *felt.evidence(faster, blocks, 3))


def untimed_line(before: Facts, after: Facts) -> str:
    if can_time(after) and after.measurement:
        return f"It now runs on {after.measurement.device}; there is no timing from before to compare with."
    reasons = (facts.measurement.inconclusive for facts in (after, before) if facts.measurement)
    return f"Speed was not measured: {next(filter(None, reasons), 'there is no usable GPU')}."
