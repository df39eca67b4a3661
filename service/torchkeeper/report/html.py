"""The report as one page that needs no server, no script and no other file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import resources

import jinja2

from torchkeeper import __version__, secrets, wording
from torchkeeper.model import AppCheck, CodeVersion, Details, Environment, Finding, Part, Result
from torchkeeper.report import html_chart

_TONES = ("error", "warning", "unknown", "healthy")  # worst first


@dataclass(frozen=True)
class Banner:
    """The coloured box at the top of a page or a section."""

    tone: str
    headline: str
    advice: str = ""


@dataclass(frozen=True)
class Section:
    details: Details
    verdict: Banner
    findings: list[Finding]
    summary: list[tuple[str, str]]
    series: list[html_chart.Series]
    moments: list[html_chart.Moment]
    parts: list[tuple[str, str, str]] = field(default_factory=list)  # a name, a tone and a state


def render(details: Sequence[Details]) -> str:
    sections = sorted(map(_section, details), key=lambda section: _TONES.index(section.verdict.tone))
    return _filled("html_page.jinja", sections=sections, verdict=_overall(sections), frame=html_chart)


def render_explanation(results: Sequence[Result], watched: Sequence[Environment]) -> str:
    answers = [(result, _pasted_verdict(result)) for result in results]
    return _filled("html_explanation.jinja", answers=answers, watched=watched)


def _pasted_verdict(result: Result) -> Banner:
    if problems := result.problems:
        others = (
            f"There is more below: {wording.counted(len(problems), 'problem')} in all." if len(problems) > 1 else ""
        )
        return Banner(problems[0].severity, problems[0].title, others)
    if wording.holds_error(result):
        return Banner("unknown", wording.pasted_verdict(result, subject="The text"))
    return Banner("healthy", "No problem shows in this text", "If the app fails, copy all that it prints, to the end.")


def _without_secrets(value: object) -> object:
    """For each value that a template prints. Markup comes from macros, whose own values have been through here."""
    return secrets.hide(value) if type(value) is str else value


def _filled(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (resources.files("torchkeeper.report") / name).read_text("utf-8")),
        autoescape=True,
        finalize=_without_secrets,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(template).render(**values, wording=wording, version=__version__)
    # A file name that is not valid UTF-8 reaches Python as lone surrogates, which no page can hold.
    return page.encode("utf-8", "replace").decode()


def _section(details: Details) -> Section:
    result = details.latest.result if details.latest else None
    findings = [item for item in result.findings if item in result.listed or not item.follows_from] if result else []
    findings.sort(key=lambda finding: (finding.dismissed, ("error", "warning", "info").index(finding.severity)))
    moments = html_chart.moments(details)[::-1]
    facts = details.latest.facts if details.latest else None
    parts = _parts(facts.app_check, facts.code) if facts and facts.app_check else []
    return Section(
        details, _verdict(details, findings), findings, _summary(details), html_chart.series(details), moments, parts
    )


def _failure_tone(part: Part) -> str:
    if part.stops_the_app:
        return "error"
    return "warning" if part.worked or part.is_new else "unknown"


def _part(part: Part) -> tuple[str, str, str]:
    if part.state == "fails" and part.failure:
        tone = _failure_tone(part)
        return part.name, tone, f"{'Will not start' if part.kind == 'app' else 'Does not load'}: {part.failure.message}"
    if part.state != "loads":
        return part.name, "unknown", "Installs packages at the next start" if part.state == "installs" else "Not tried"
    if part.kind == "app":
        return part.name, "healthy", "Will start"
    if why := wording.why_unsure(part):
        return part.name, "unknown", f"Not fully tried. {why}"
    return part.name, "healthy", "Loads"


def _parts(check: AppCheck, code: Sequence[CodeVersion]) -> list[tuple[str, str, str]]:
    """The app, then what fails, then what was not fully tried, then the rest. Its many built-in parts share a row."""
    built_in = [part for part in check.parts if part.kind == "built-in"]
    fine = [part for part in built_in if part.state in ("loads", "untried") and not wording.why_unsure(part)]
    listed = [part for part in check.parts if part not in fine]
    listed.sort(key=lambda part: (part.kind != "app", not part.failure, not wording.why_unsure(part)))
    labels = {version.part: wording.code_label(version) for version in code}
    rows = [_part(replace(part, name=wording.named(part.name, labels.get(part.id)))) for part in listed]
    rows += [
        (wording.named(each.name, labels[each.part]), "unknown", "Switched off") for each in code if not each.is_on
    ]
    if loading := sum(part.state == "loads" for part in fine):
        rows.append((wording.counted(loading, "built-in part"), "healthy", "Load" if loading > 1 else "Loads"))
    return rows


def _verdict(details: Details, findings: Sequence[Finding]) -> Banner:
    if details.latest is None:
        return Banner("unknown", "Not checked yet", "Choose Check now in the tray menu.")
    result = details.latest.result
    if alarms := [finding for finding in findings if finding in result.problems]:
        others = f" There is more below: {wording.counted(len(alarms), 'problem')} in all." if len(alarms) > 1 else ""
        return Banner(alarms[0].severity, alarms[0].title, alarms[0].effect + others)
    if result.torch is None:
        return Banner("unknown", "PyTorch is not installed here", "A watched environment is checked when it arrives.")
    headline = wording.sentence(wording.no_problem(result))
    if result.has_old_failure:
        return Banner("unknown", headline, wording.app_line(result))
    if result.unchecked:
        return Banner("unknown", headline, " ".join(result.unchecked))
    if result.depth == "quick":
        return Banner("unknown", headline, f"PyTorch itself was not run in this check. {wording.app_line(result)}")
    speed = " ".join(filter(None, (wording.app_line(result), wording.rated_speed(result))))
    if any(finding.dismissed for finding in findings):
        return Banner("healthy", "All is well, apart from what you dismissed", speed)
    return Banner("healthy", headline, speed)


def _overall(sections: Sequence[Section]) -> Banner:
    if not sections:
        return Banner("unknown", "Nothing is watched yet", "Choose Add a folder in the tray menu.")
    if len(sections) == 1:
        return sections[0].verdict
    tones = [section.verdict.tone for section in sections]
    if troubled := tones.count("error") + tones.count("warning"):
        verb = "needs" if troubled == 1 else "need"
        return Banner(tones[0], f"{troubled} of {len(sections)} environments {verb} attention")
    results = [section.details.latest.result for section in sections if section.details.latest]
    if not all(map(wording.is_all_well, results)):
        return Banner("unknown", wording.sentence(wording.no_problem_in(results)))
    if healthy := tones.count("healthy"):
        return Banner("healthy", f"All is well in {wording.counted(healthy, 'environment')}")
    return Banner("unknown", "Nothing to report yet")


def _summary(details: Details) -> list[tuple[str, str]]:
    rows: dict[str, str | None] = {}
    if details.latest:
        result = details.latest.result
        hardware = details.latest.facts.hardware
        if result.app_code:
            rows[result.app_code.name] = wording.exact_label(result.app_code)
        rows["PyTorch"] = result.torch.version if result.torch else None
        rows["cuDNN"] = result.cudnn
        if hardware:
            rows["Graphics card"] = ", ".join(gpu.name for gpu in hardware.gpus)
            rows["Driver"] = hardware.driver or hardware.amd_driver
        rows["Last check"] = wording.local_time(result.checked_at)
    rows["Python"] = details.environment.python_version
    return [(label, value) for label, value in rows.items() if value]
