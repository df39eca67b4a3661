"""Slower than another environment on the same card, or than a setting tried on the spot."""

from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import PASS, UNKNOWN, Outcome, lines
from torchkeeper.wording import change_line, kernel_label, sentence, shift_line

# Two torch versions may honestly differ by less than this.
_ALARM_RATIO = 2.0


def judge(facts: Facts) -> Outcome:
    if facts.measurement is None or facts.measurement.inconclusive:
        return UNKNOWN
    wins = [trial for trial in facts.trials if trial.faster and not trial.slower and not trial.failure]
    if wins:
        best = min(wins, key=lambda trial: min(shift.ratio for shift in trial.faster))
        gain = min(best.faster, key=lambda shift: shift.ratio)
        if best.arm.dropped:
            fix = offers.drop_variables(best.arm.dropped)
        elif best.arm.variables:
            fix = offers.set_defaults(f"Run {best.arm.label}", best.arm.variables)
        else:
            fix = offers.manual(
                "Update torch", "A newer torch brings newer libraries, which may not have this problem."
            )
        return Finding(
            "warning",
            f"{sentence(kernel_label(gain.kernel))} is {1 / gain.ratio:.1f}x faster {best.arm.label}",
            "Jobs take longer than they need to.",
            tuple(sentence(shift_line(shift)) for shift in best.faster),
            (fix,),
            basis=best.arm.label,
        )
    if facts.peer is None or not facts.peer.slower:
        return PASS
    worst = max(facts.peer.slower, key=lambda shift: shift.ratio)
    return Finding(
        "warning" if worst.ratio >= _ALARM_RATIO and facts.measurement.on_gpu else "info",
        f"{sentence(kernel_label(worst.kernel))} is {worst.ratio:.1f}x slower here than in {facts.peer.against}",
        "The same hardware is faster in your other environment, so the cause is in this one's software.",
        (
            *(sentence(shift_line(shift)) for shift in facts.peer.slower),
            *lines("From that environment to this one, likeliest cause first:" if facts.peer.changes else None),
            *(f"- {change_line(change)}" for change in facts.peer.changes[:5]),
        ),
        (offers.manual("Match the faster environment", f"Install the torch version that {facts.peer.against} has."),),
        basis=f"{facts.fingerprint.torch and facts.fingerprint.torch.version}",
    )
