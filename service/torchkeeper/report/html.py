"""The report as one page that needs no server, no script and no other file."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2

from torchkeeper import __version__, secrets, wording
from torchkeeper.model import AppCheck, CodeVersion, Details, Environment, Finding, Result
from torchkeeper.model.shown import Banner, Moment, Series
from torchkeeper.report import charts, timeline, verdicts

_TONES = ("error", "warning", "unknown", "healthy")  # worst first


@dataclass(frozen=True)
class Section:
    details: Details
    verdict: Banner
    findings: list[Finding]
    summary: list[tuple[str, str]]
    series: list[Series]
    moments: list[Moment]
    parts: list[tuple[str, Banner]]


def render(details: Sequence[Details]) -> str:
    sections = sorted(map(_section, details), key=lambda section: _TONES.index(section.verdict.tone))
    return _filled("html_page.jinja", sections=sections, verdict=_overall(sections))


def render_explanation(results: Sequence[Result], watched: Sequence[Environment]) -> str:
    answers = [(result, verdicts.of_pasted(result)) for result in results]
    return _filled("html_explanation.jinja", answers=answers, watched=watched)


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
    facts = details.latest.facts if details.latest else None
    moments = timeline.changes(details.history, details.events)
    return Section(
        details,
        verdicts.of_check(result),
        verdicts.findings_of(result),
        verdicts.setup_rows(details.environment, details.latest),
        charts.of_speed_test(details.history, moments),
        moments[::-1],
        _parts(facts.app_check, facts.code) if facts and facts.app_check else [],
    )


def _parts(check: AppCheck, code: Sequence[CodeVersion]) -> list[tuple[str, Banner]]:
    """The app, then what fails, then what was not fully tried, then the rest. Its many built-in parts share a row."""
    built_in = [part for part in check.parts if part.kind == "built-in"]
    fine = [part for part in built_in if part.state in ("loads", "untried") and not wording.why_unsure(part)]
    listed = [part for part in check.parts if part not in fine]
    listed.sort(key=lambda part: (part.kind != "app", not part.failure, not wording.why_unsure(part)))
    labels = {version.part: wording.code_label(version) for version in code}
    rows = [(wording.named(part.name, labels.get(part.id)), verdicts.of_part(part)) for part in listed]
    off = Banner("unknown", "Switched off")
    rows += [(wording.named(each.name, labels[each.part]), off) for each in code if not each.is_on]
    if loading := sum(part.state == "loads" for part in fine):
        rows.append((wording.counted(loading, "built-in part"), Banner("healthy", "Load" if loading > 1 else "Loads")))
    return rows


def _overall(sections: Sequence[Section]) -> Banner:
    if not sections:
        return Banner("unknown", "Nothing is watched yet", "Open torchkeeper, and add the folder of your app.")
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
