"""The report as Markdown, ready to paste in a bug report. `explain` reads it back."""

import re
from collections.abc import Callable, Iterable, Sequence

from torchkeeper import __version__
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.knowledge.tables import dotted
from torchkeeper.model import Check, Details, Finding, Gpu
from torchkeeper.observe.logs import facts_block, redaction
from torchkeeper.wording import (
    app_line,
    change_line,
    counted,
    exact_label,
    named,
    no_problem,
    no_problem_in,
    one_line,
    rated_speed,
    sentence,
    timing_rows,
)

Redact = Callable[[str], str]

_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_SEVERITY = {"error": "Problem", "warning": "Warning", "info": "Note"}
_MOST_CHANGES = 20


def _text(text: str, redact: Redact) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(redact(text)))


def _block(lines: Iterable[str], redact: Redact) -> str:
    """The lines in a code fence, where nothing is markup, a link or a mention."""
    body = "\n".join(one_line(redact(line), 600) for line in lines)
    fence = "```"
    while fence in body:
        fence += "`"
    return f"{fence}text\n{body}\n{fence}"


def _verdict(details: Details) -> str:
    if details.latest is None:
        return "not checked yet"
    result = details.latest.result
    if result.problems:
        return f"{counted(len(result.problems), 'problem')} found"
    return no_problem(result)


def _finding(finding: Finding, redact: Redact) -> list[str]:
    label = _SEVERITY[finding.severity]
    if finding.dismissed:
        label += " (dismissed)"
    paragraphs = [f"**{label}: {_text(finding.title, redact)}** (`{finding.rule}`)", _text(finding.effect, redact)]
    if finding.evidence:
        paragraphs.append(_block(finding.evidence, redact))
    if finding.fixes:
        paragraphs.append(f"Suggested: {_text(finding.fixes[0].summary, redact)}.")
    return paragraphs


def _card(gpu: Gpu) -> str:
    chip = f"compute capability {dotted(gpu.capability)}" if gpu.capability else gpu.gfx
    return f"{gpu.name} ({chip})" if chip else gpu.name


def _setup(details: Details, check: Check) -> list[str]:
    facts = check.facts
    result = check.result
    environment = details.environment
    hardware = facts.hardware
    packages = facts.fingerprint.packages
    companions = [f"{name} {packages[name]}" for name in ("numpy", *COMPANIONS) if name in packages]
    rows = {
        "torch": result.torch.version if result.torch else "not installed",
        "cuDNN": result.cudnn,
        "Card": ", ".join(map(_card, hardware.gpus)) if hardware else None,
        "Driver": (hardware.driver or hardware.amd_driver) if hardware else None,
        "System": sentence(facts.platform) if facts.platform else None,
        "Python": f"{facts.python_version or environment.python_version or 'unknown'} ({environment.kind})",
        "App": named(result.app_code.name, exact_label(result.app_code)) if result.app_code else facts.app,
        "Packages": ", ".join(companions),
        "Variables": " ".join(f"{name}={value}" for name, value in facts.launch.variables.items()),
        "Checked": f"{result.checked_at[:10]}, {'files only' if result.depth == 'quick' else 'by running torch'}",
    }
    return [f"{label}: {value}" for label, value in rows.items() if value]


def _environment(details: Details, redact: Redact) -> list[str]:
    name = details.environment.name
    check = details.latest
    paragraphs = [f"### {_text(name, redact)}: {_verdict(details)}"]
    if check is None:
        return paragraphs
    for finding in check.result.listed:
        paragraphs += _finding(finding, redact)
    paragraphs += [_text(line, redact) for line in (app_line(check.result), *check.result.unchecked)]
    paragraphs += ["**Setup**", _block(_setup(details, check), redact)]
    if details.since_last_good:
        changes = map(change_line, details.since_last_good[:_MOST_CHANGES])
        paragraphs += ["**Changed since it last worked**", _block(changes, redact)]
    measurement = check.result.measurement
    if measurement and measurement.kernels and not measurement.inconclusive:
        times = [f"{label}: {time}" for label, time in timing_rows(measurement)]
        if rating := rated_speed(check.result):
            times.insert(0, rating)
        paragraphs += [f"**Speed on {_text(measurement.device, redact)}**", _block(times, redact)]
    return [
        *paragraphs,
        "<details><summary>Facts for <code>torchkeeper explain</code></summary>",
        f"```json\n{facts_block.write(name, check.facts, redact)}\n```",
        "</details>",
    ]


def _is_troubled(details: Details) -> bool:
    return details.latest is not None and bool(details.latest.result.alarms)


def _overall(details: Sequence[Details]) -> str:
    if len(details) == 1:
        return _verdict(details[0])
    if troubled := sum(map(_is_troubled, details)):
        return f"problems in {troubled} of {len(details)} environments"
    results = [item.latest.result for item in details if item.latest]
    if not results:
        return "nothing has been checked yet"
    return no_problem_in(results)


def render(details: Sequence[Details]) -> str:
    redact = redaction.for_this_user()
    paragraphs = [f"## torchkeeper: {_overall(details)}"]
    for item in sorted(details, key=_is_troubled, reverse=True):
        paragraphs += _environment(item, redact)
    paragraphs.append(f"Made by torchkeeper {__version__}. The home folder, user name and secrets are left out.")
    return "\n\n".join(paragraphs) + "\n"
