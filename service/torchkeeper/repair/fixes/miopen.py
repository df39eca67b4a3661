"""Times a few MIOpen settings, and makes the fastest the environment's default."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.miopen import miopen_arms
from torchkeeper.errors import Refused
from torchkeeper.model import EditHook, Facts, Hook, Trial, TuneMiopen
from torchkeeper.repair.fixes.base import FixKind, NoGain, Staging
from torchkeeper.repair.fixes.hook import stage_hook, variables_missed
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import duration

_CALLS_PER_SIZE = 2000  # about how often a session runs a convolution for each search that MIOpen makes
_WORTHWHILE = 0.85


def _session_costs(trial: Trial) -> tuple[float, float]:
    """Time spent on convolutions, before and after, counting the search as well as the steady speed."""
    weighted = [(shift, 1) for shift in trial.first_calls] + [(shift, _CALLS_PER_SIZE) for shift in trial.timings]
    convolutions = [(shift, weight) for shift, weight in weighted if shift.kernel.startswith("conv")]
    return sum(s.before_s * weight for s, weight in convolutions), sum(s.after_s * weight for s, weight in convolutions)


def _verdict(trial: Trial) -> str:
    if trial.failure:
        return f"{trial.arm.label} it crashed ({trial.failure})"
    return f"{trial.arm.label} it was no faster"


def _best(trials: Sequence[Trial]) -> Trial:
    if reason := next((trial.inconclusive for trial in trials if trial.inconclusive), None):
        raise Refused(f"Nothing was changed: {reason}. Try again when the card is idle.")
    sound = [trial for trial in trials if not trial.failure and not trial.slower]
    best = min(sound, key=lambda trial: _session_costs(trial)[1], default=None)
    if best is None or _session_costs(best)[1] > _session_costs(best)[0] * _WORTHWHILE:
        verdicts = "; ".join(map(_verdict, trials))
        raise NoGain(f"Nothing was changed: {verdicts}. Your present setting is the best for this card.")
    return best


def _first_call_line(trial: Trial) -> str:
    searches = [shift for shift in trial.first_calls if shift.kernel.startswith("conv")]
    before, after = sum(shift.before_s for shift in searches), sum(shift.after_s for shift in searches)
    return f"First convolutions: {duration(before)} -> {duration(after)}"


class MiopenTuning(FixKind[TuneMiopen]):
    def stage(self, action: TuneMiopen, staging: Staging) -> Prepared:
        best = _best(staging.time(miopen_arms(staging.facts)))
        setting = EditHook(Hook(best.arm.variables))
        return replace(stage_hook(setting, f"Run {best.arm.label}", staging.facts, staging.transaction), trial=best)

    def objection(self, action: TuneMiopen, prepared: Prepared, after: Facts) -> str | None:
        return variables_missed(prepared, after)

    def result_lines(self, action: TuneMiopen, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        assert prepared.trial
        if prepared.trial.faster:
            return (*speed_lines, _first_call_line(prepared.trial))
        return (_first_call_line(prepared.trial),)


KIND = MiopenTuning()
