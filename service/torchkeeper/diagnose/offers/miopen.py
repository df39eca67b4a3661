"""Times a few MIOpen settings, and makes the fastest the environment's default."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.base import NoGain, Staging
from torchkeeper.diagnose.offers.hook import HookEdit
from torchkeeper.errors import Refused
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Arm, Facts, Fix, Hook, Trial
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import duration

_CALLS_PER_SIZE = 2000  # about how often a session runs a convolution for each search that MIOpen makes
_WORTHWHILE = 0.85


def miopen_trial(summary: str) -> Fix:
    steps = (
        "Time a few MIOpen settings on your card, each in a process of its own. This can take some minutes.",
        "Make the fastest this environment's default. If none is faster, nothing changes.",
    )
    return Fix("miopen", summary, "safe", steps)


def miopen_arms(facts: Facts) -> list[Arm]:
    """The MIOpen settings that are worth timing. A value that the user has set stays as it is in every arm."""
    card, variables = fact_queries.torch_card(facts), fact_queries.variables(facts)
    switch = {name: "1"} if (name := amd.miopen_switch_of_app(facts, card.gfx if card else None)) else {}
    plain_layout = {"PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}
    candidates = {"with MIOpen's quick search": amd.FAST_DEFAULTS, "with MIOpen's full search": plain_layout}
    arms = {}
    for label, values in candidates.items():
        unset = {name: value for name, value in (switch | values).items() if name not in variables}
        if unset:
            arms[repr(unset)] = Arm(label, unset)
    return list(arms.values())


def _session_costs(trial: Trial) -> tuple[float, float]:
    """Time spent on convolutions, before and after, counting the search as well as the steady speed."""
    weighted = [(shift, 1) for shift in trial.first_calls] + [(shift, _CALLS_PER_SIZE) for shift in trial.timings]
    convolutions = [(shift, weight) for shift, weight in weighted if shift.kernel.startswith("conv")]
    return sum(s.before_s * weight for s, weight in convolutions), sum(s.after_s * weight for s, weight in convolutions)


def _best(trials: Sequence[Trial]) -> Trial:
    if reason := next((trial.inconclusive for trial in trials if trial.inconclusive), None):
        raise Refused(f"Nothing was changed: {reason}. Try again when the card is idle.")
    sound = [trial for trial in trials if not trial.failure and not trial.slower]
    best = min(sound, key=lambda trial: _session_costs(trial)[1], default=None)
    if best is None or _session_costs(best)[1] > _session_costs(best)[0] * _WORTHWHILE:
        verdicts = (f"{t.arm.label} it {f'crashed ({t.failure})' if t.failure else 'was no faster'}" for t in trials)
        raise NoGain(f"Nothing was changed: {'; '.join(verdicts)}. Your present setting is the best for this card.")
    return best


def _first_call_line(trial: Trial) -> str:
    searches = [shift for shift in trial.first_calls if shift.kernel.startswith("conv")]
    before, after = sum(shift.before_s for shift in searches), sum(shift.after_s for shift in searches)
    return f"First convolutions: {duration(before)} -> {duration(after)}"


class MiopenTuning(HookEdit):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        best = _best(staging.time(miopen_arms(staging.facts)))
        setting = Fix("hook", f"Run {best.arm.label}", "safe", hook=Hook(best.arm.variables))
        return replace(super().stage(setting, staging), trial=best)

    def result_lines(self, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        assert prepared.trial
        return (*(speed_lines if prepared.trial.faster else ()), _first_call_line(prepared.trial))

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        switch = {name: "1"} if (name := profile_of(facts.app).miopen_switch) else {}
        setting = super().as_manual(facts, replace(fix, hook=Hook(switch | amd.FAST_DEFAULTS)))
        return replace(setting, steps=(*setting.steps, "Time a job both ways, and keep the faster."))


KIND = MiopenTuning()
