"""A kernel is slower than its baseline, confirmed in a second process."""

from torchkeeper.diagnose.offers.cudnn import go_back_to_cudnn
from torchkeeper.diagnose.offers.hook import drop_variables
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.outcome import PASS, UNKNOWN, Judgement, Measured, Rule, lines
from torchkeeper.diagnose.speed import felt
from torchkeeper.model import Change, Facts, Finding, Fix
from torchkeeper.wording import change_line, felt_line, local_time


def _fixes(facts: Facts, changes: tuple[Change, ...]) -> tuple[Fix, ...]:
    fixes = []
    if changes and changes[0].kind == "cudnn" and changes[0].before:
        fixes.append(go_back_to_cudnn(changes[0].before))
    # The loader reads its own variables before any hook can drop them.
    added = [c.name for c in changes if c.kind == "variable" and c.before is None and not c.name.startswith("LD_")]
    if added:
        fixes.append(drop_variables(added))
    if changes:
        return (*fixes, manual("Take back the latest change", f"Most likely: {change_line(changes[0])}."))
    return (manual("Restart the PC", "Restart the PC, plug a laptop in, and turn off any power-saving mode."),)


def judge(facts: Facts) -> Judgement:
    if facts.measurement is None or facts.measurement.inconclusive:
        return UNKNOWN
    if facts.baseline is None or not facts.baseline.slower:
        return PASS
    slower, changes = sorted(facts.baseline.slower, key=lambda shift: -shift.ratio), facts.baseline.changes
    blocks, since = facts.baseline.blocks, f" since {change_line(changes[0])}" if changes else ", for no known reason"
    heading = f"Changed since {local_time(facts.baseline.against)}, likeliest cause first:"
    is_unfelt = felt.goes_unfelt(slower, blocks)
    is_chosen = changes and changes[0].kind == "power-limit"  # a power mode is the owner's choice
    if is_unfelt:
        effect = "Whole models lose under 5% by it, so you will hardly notice."
    elif felt.felt(slower, blocks):
        effect = "Pictures take longer to make than they did."
    else:
        effect = "Jobs take longer, by less than this figure: it is one step of many."
    return Finding(
        "info" if is_unfelt or is_chosen else "warning",
        felt_line(felt.headline(slower, blocks)) + since,
        effect,
        (
            *felt.evidence(slower, blocks),
            heading if changes else "No package, library, driver or setting has changed.",
            *(f"- {change_line(change)}" for change in changes[:12]),
            *lines(f"- and {len(changes) - 12} more" if len(changes) > 12 else None),
        ),
        _fixes(facts, changes),
        basis=facts.baseline.against,
        covers=("slow-from-start",),
    )


def _measured(facts: Facts, cause: Finding) -> Measured:
    return (facts.baseline.slower, facts.baseline.blocks) if facts.baseline else ((), ())


RULE = Rule("slowdown", judge, restorable=True, measured=_measured, stands_untimed="always")
