"""What a page says of a check, a pasted text or a node, in a sentence and a colour."""

from torchkeeper import wording
from torchkeeper.model import Check, Environment, Finding, Part, Result
from torchkeeper.model.shown import Banner, Tone


def _others(result: Result) -> str:
    more = len(result.problems) - 1
    return f"There {'is' if more == 1 else 'are'} {wording.counted(more, 'more problem')}." if more else ""


def of_check(result: Result | None) -> Banner:
    if result is None:
        return Banner("unknown", "Not checked yet")
    if result.problems:
        worst = result.problems[0]
        return Banner(_tone(worst), worst.title, " ".join(wording.nonempty(worst.effect, _others(result))))
    if result.torch is None:
        return Banner("unknown", "PyTorch is not installed here", "A watched environment is checked when it arrives.")
    headline = wording.sentence(wording.no_problem(result))
    if result.has_old_failure:
        return Banner("unknown", headline, wording.app_line(result))
    if result.unchecked:
        return Banner("unknown", headline, " ".join(result.unchecked))
    if result.depth == "quick":
        return Banner("unknown", headline, f"PyTorch itself was not run in this check. {wording.app_line(result)}")
    speed = " ".join(wording.nonempty(wording.app_line(result), wording.rated_speed(result)))
    if any(finding.dismissed for finding in result.findings):
        return Banner("healthy", "All is well, apart from what you dismissed", speed)
    return Banner("healthy", headline, speed)


def of_pasted(result: Result) -> Banner:
    if result.problems:
        return Banner(_tone(result.problems[0]), result.problems[0].title, _others(result))
    if wording.holds_error(result):
        return Banner("unknown", wording.pasted_verdict(result, subject="The text"))
    return Banner("healthy", "No problem shows in this text", "If the app fails, copy all that it prints, to the end.")


def _tone(problem: Finding) -> Tone:
    return "error" if problem.severity == "error" else "warning"


def _failure_tone(part: Part) -> Tone:
    if part.stops_the_app:
        return "error"
    return "warning" if part.worked or part.is_new else "unknown"


def of_part(part: Part) -> Banner:
    if part.state == "fails" and part.failure:
        headline = "Will not start" if part.kind == "app" else "Does not load"
        return Banner(_failure_tone(part), headline, part.failure.message)
    if part.state != "loads":
        return Banner("unknown", "Installs packages at the next start" if part.state == "installs" else "Not tried")
    if part.kind == "app":
        return Banner("healthy", "Will start")
    if why := wording.why_unsure(part):
        return Banner("unknown", "Not fully tried", why)
    return Banner("healthy", "Loads")


def findings_of(result: Result | None) -> list[Finding]:
    """Worst first, and without those that only follow from another."""
    if result is None:
        return []
    shown = [item for item in result.findings if item in result.listed or not item.follows_from]
    return sorted(shown, key=lambda item: (item.dismissed, ("error", "warning", "info").index(item.severity)))


def setup_rows(environment: Environment, latest: Check | None) -> list[tuple[str, str]]:
    """A label and a value for each of the main things that are installed."""
    rows: dict[str, str | None] = {}
    if latest:
        result = latest.result
        hardware = latest.facts.hardware
        if result.app_code:
            rows[result.app_code.name] = wording.exact_label(result.app_code)
        rows["PyTorch"] = result.torch.version if result.torch else None
        rows["cuDNN"] = result.cudnn
        if hardware:
            rows["Graphics card"] = ", ".join(gpu.name for gpu in hardware.gpus)
            rows["Driver"] = hardware.driver or hardware.amd_driver
        rows["Last check"] = wording.local_time(result.checked_at)
    rows["Python"] = environment.python_version
    rows["Folder"] = str(environment.prefix)
    return [(label, value) for label, value in rows.items() if value]
