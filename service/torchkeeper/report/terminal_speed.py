"""The app's launch flags, and what `tune` has measured, as text."""

from torchkeeper.model import Environment, FlagList, Tuning
from torchkeeper.report.terminal import command, plain
from torchkeeper.wording import effect_line, tuning_verdict


def flags(environment: Environment, listed: FlagList) -> str:
    lines = []
    for flag in listed.added:
        why = listed.left_out.get(flag)
        lines.append(f"Left out: {flag}, as {why}" if why else f"Added: {flag}")
    lines += [f"Ignored: {name}" for name in listed.masked]
    lines = lines or [f"torchkeeper gives {environment.name} no launch flags."]
    if own := [name for name in listed.own if name not in listed.masked]:
        lines.append(f"Your own: {' '.join(own)}")
    if listed.trials:
        lines += ["", *listed.trials]
    return plain("\n".join(lines))


def tuning(environment: Environment, measured: Tuning) -> str:
    lines = [plain(f"Measured on {measured.device}:")] if measured.choices else []
    for choice in measured.choices:
        verdict = "offered" if choice.fix else f"not offered, because {choice.why_not}"
        lines.append(plain(f"\n{choice.label}: {verdict}"))
        lines += [f"  {effect_line(effect)}" for effect in choice.effects]
        if choice in measured.offers[1:]:
            lines.append(f"  To take this one: {command('tune', environment.prefix, '--choice', choice.id)}")
    if not measured.offers:
        lines += [*([""] if lines else []), plain(tuning_verdict(measured))]
    return "\n".join(lines)
