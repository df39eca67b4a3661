"""A kernel is slower than its baseline, confirmed in a second process."""

from torchkeeper.diagnose.offers.cudnn import go_back_to_cudnn
from torchkeeper.diagnose.offers.hook import drop_variables
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Measured, Rule
from torchkeeper.diagnose.speed import felt
from torchkeeper.model import Change, Comparison, Facts, Finding, Fix
from torchkeeper.wording import change_line, felt_line, local_time

_MOST_CHANGES = 12


def _fixes(facts: Facts, changes: tuple[Change, ...]) -> tuple[Fix, ...]:
    fixes = []
    if changes and changes[0].kind == "cudnn" and changes[0].before:
        fixes.append(go_back_to_cudnn(changes[0].before))
    # The loader reads its own variables before any hook can drop them.
    new_variables = [change.name for change in changes if change.kind == "variable" and change.before is None]
    added = [name for name in new_variables if not name.startswith("LD_")]
    if added:
        fixes.append(drop_variables(added))
    if changes:
        return (*fixes, manual("Take back the latest change", f"Most likely: {change_line(changes[0])}."))
    return (manual("Restart the PC", "Restart the PC, plug a laptop in, and turn off any power-saving mode."),)


def _change_lines(baseline: Comparison) -> list[str]:
    changes = baseline.changes
    if not changes:
        return ["No package, library, driver or setting has changed."]
    listed = [f"Changed since {local_time(baseline.against)}, likeliest cause first:"]
    listed += [f"- {change_line(change)}" for change in changes[:_MOST_CHANGES]]
    if len(changes) > _MOST_CHANGES:
        listed.append(f"- and {len(changes) - _MOST_CHANGES} more")
    return listed


def judge(facts: Facts) -> Judgement:
    if facts.measurement is None or facts.measurement.inconclusive:
        return UNKNOWN
    if facts.baseline is None or not facts.baseline.slower:
        return PASS
    slower = sorted(facts.baseline.slower, key=lambda shift: -shift.ratio)
    changes = facts.baseline.changes
    blocks = facts.baseline.blocks
    since = f" since {change_line(changes[0])}" if changes else ", for no known reason"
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
        (*felt.evidence(slower, blocks), *_change_lines(facts.baseline)),
        _fixes(facts, changes),
        basis=facts.baseline.against,
        covers=("slow-from-start",),
    )


def _measured(facts: Facts, cause: Finding) -> Measured:
    return Measured(facts.baseline.slower, facts.baseline.blocks) if facts.baseline else Measured()


RULE = Rule("slowdown", judge, restorable=True, measured=_measured, stands_untimed="always")
