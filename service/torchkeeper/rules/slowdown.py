"""A kernel is slower than its baseline, confirmed in a second process."""

from torchkeeper.model import Change, Facts, Finding, Fix
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import PASS, UNKNOWN, Outcome, lines
from torchkeeper.wording import change_line, kernel_label, local_time, sentence, shift_line


def _fixes(facts: Facts, changes: tuple[Change, ...]) -> tuple[Fix, ...]:
    fixes = []
    if changes and changes[0].kind == "cudnn" and changes[0].before:
        summary = f"Go back to cuDNN {changes[0].before}"
        fixes.append(Fix("cudnn", summary, "safe", exact_cudnn=changes[0].before))
    # The loader reads its own variables before any hook can drop them.
    added = [c.name for c in changes if c.kind == "variable" and c.before is None and not c.name.startswith("LD_")]
    if added:
        fixes.append(offers.drop_variables(added))
    if changes:
        return (*fixes, offers.manual("Take back the latest change", f"Most likely: {change_line(changes[0])}."))
    return (offers.manual("Restart the PC", "Restart the PC, plug a laptop in, and turn off any power-saving mode."),)


def judge(facts: Facts) -> Outcome:
    if facts.measurement is None or facts.measurement.inconclusive:
        return UNKNOWN
    if facts.baseline is None or not facts.baseline.slower:
        return PASS
    slower, changes = sorted(facts.baseline.slower, key=lambda shift: -shift.ratio), facts.baseline.changes
    since = f" since {change_line(changes[0])}" if changes else " than it was"
    heading = f"Changed since {local_time(facts.baseline.against)}, likeliest cause first:"
    return Finding(
        "info" if changes and changes[0].kind == "power-limit" else "warning",  # a power mode is the owner's choice
        f"{sentence(kernel_label(slower[0].kernel))} is {slower[0].ratio:.1f}x slower{since}",
        "Jobs take longer, by less than this figure: it is one step of many.",
        (
            *(sentence(shift_line(shift)) for shift in slower),
            heading if changes else "No package, library, driver or setting has changed.",
            *(f"- {change_line(change)}" for change in changes[:12]),
            *lines(f"- and {len(changes) - 12} more" if len(changes) > 12 else None),
        ),
        _fixes(facts, changes),
        basis=facts.baseline.against,
    )
