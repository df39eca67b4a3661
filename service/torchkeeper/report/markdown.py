"""The report as Markdown, ready to paste in a bug report. `explain` reads it back."""

import re
from collections.abc import Callable, Iterable, Sequence

from torchkeeper import __version__
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.knowledge.tables import dotted
from torchkeeper.model import Check, Details, Finding, Gpu
from torchkeeper.observe.logs import facts_block, redaction
from torchkeeper.wording import app_line, change_line, counted, one_line, rated_speed, sentence, timing_rows

Redact = Callable[[str], str]

_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_SEVERITY = {"error": "Problem", "warning": "Warning", "info": "Note"}
_MOST_CHANGES = 20


def _text(text: str, redact: Redact) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(redact(text)))


def _block(lines: Iterable[str], redact: Redact) -> str:
    """The lines in a code fence, where nothing is markup, a link or a mention."""
    body = "\n".join(one_line(redact(line), 600) for line in lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def _verdict(details: Details) -> str:
    if details.latest is None:
        return "not checked yet"
    problems = details.latest.result.problems
    none = "no problems found" + ", but not everything was checked" * bool(details.latest.result.unchecked)
    return f"{counted(len(problems), 'problem')} found" if problems else none


def _finding(finding: Finding, redact: Redact) -> list[str]:
    label = _SEVERITY[finding.severity] + (" (dismissed)" if finding.dismissed else "")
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
    facts, result, environment = check.facts, check.result, details.environment
    hardware, packages = facts.hardware, facts.fingerprint.packages
    companions = [f"{name} {packages[name]}" for name in ("numpy", *COMPANIONS) if name in packages]
    rows = {
        "torch": result.torch.version if result.torch else "not installed",
        "cuDNN": result.cudnn,
        "Card": ", ".join(map(_card, hardware.gpus)) if hardware else None,
        "Driver": hardware.driver or hardware.amd_driver if hardware else None,
        "System": facts.platform and sentence(facts.platform),
        "Python": f"{facts.python_version or environment.python_version or 'unknown'} ({environment.kind})",
        "App": facts.app,
        "Packages": ", ".join(companions),
        "Variables": " ".join(f"{name}={value}" for name, value in facts.launch.variables.items()),
        "Checked": f"{result.checked_at[:10]}, {'files only' if result.depth == 'quick' else 'by running torch'}",
    }
    return [f"{label}: {value}" for label, value in rows.items() if value]


def _environment(details: Details, redact: Redact) -> list[str]:
    name, check = details.environment.name, details.latest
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
        times = [*filter(None, [rated_speed(check.result)]), *map(": ".join, timing_rows(measurement))]
        paragraphs += [f"**Speed on {_text(measurement.device, redact)}**", _block(times, redact)]
    return [
        *paragraphs,
        "<details><summary>Facts for <code>torchkeeper explain</code></summary>",
        f"```json\n{facts_block.write(name, check.facts, redact)}\n```",
        "</details>",
    ]


def render(details: Sequence[Details]) -> str:
    redact = redaction.for_this_user()
    troubled = [item for item in details if item.latest and item.latest.result.alarms]
    if len(details) == 1:
        verdict = _verdict(details[0])
    elif troubled:
        verdict = f"problems in {len(troubled)} of {len(details)} environments"
    else:
        verdict = "no problems found" if any(item.latest for item in details) else "nothing has been checked yet"
        verdict += ", but not everything was checked" * any(i.latest and i.latest.result.unchecked for i in details)
    paragraphs = [f"## torchkeeper: {verdict}"]
    for item in (*troubled, *(item for item in details if not (item.latest and item.latest.result.alarms))):
        paragraphs += _environment(item, redact)
    paragraphs.append(f"Made by torchkeeper {__version__}. The home folder, user name and secrets are left out.")
    return "\n\n".join(paragraphs) + "\n"
