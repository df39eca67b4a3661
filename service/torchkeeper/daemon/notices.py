"""What the service has to say. A notice is stored until a client has shown it, and then never comes back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torchkeeper import codec, secrets
from torchkeeper.model import Environment, Event, Finding, Fix, Result, digest
from torchkeeper.protocol.messages import UPGRADE, Notice, Offer, Problem
from torchkeeper.store import database, finding_status, history
from torchkeeper.store.database import Statement
from torchkeeper.wording import app_line, counted, listing, rated_speed, titled, to_download

Findings = Mapping[str, Sequence[Finding]]
_KEPT = 20  # with no desktop, nobody collects them
GO_BACK, UNDO = "restore", "undo:"  # how the ids start of offers that no finding makes


def offer_id(finding: Finding, fix: Fix) -> str:
    confirmed = map(secrets.hide, fix.steps) if fix.safety == "ask" else ()  # a yes holds only for what was shown
    return digest(finding.rule, finding.basis, fix.kind, fix.summary, *confirmed)


def _offers(finding: Finding) -> tuple[Offer, ...]:
    return tuple(Offer(offer_id(finding, i), i.summary, i.safety, i.steps, i.download_bytes) for i in finding.fixes)


def as_offer(finding: Finding) -> Offer | None:
    return next(iter(_offers(finding)), None)


def as_problem(finding: Finding) -> Problem:
    return Problem(
        finding.rule, finding.severity, finding.title, finding.effect, as_offer(finding), _offers(finding)[1:]
    )


def post(notice: Notice, *also: Statement) -> None:
    database.run(
        ("INSERT INTO notices (notice) VALUES (?)", (database.encoded(notice),)),
        ("DELETE FROM notices WHERE id <= (SELECT max(id) FROM notices) - ?", (_KEPT,)),
        *also,
    )


def pending() -> list[Notice]:
    rows = database.run(("SELECT id, notice FROM notices ORDER BY id", ()))
    return [replace(codec.loads(Notice, text), id=number) for number, text in rows]


def forget(ids: Iterable[int]) -> None:
    database.run(*(("DELETE FROM notices WHERE id = ?", (number,)) for number in ids))


def about_problem(environment: Environment, findings: Sequence[Finding]) -> Notice:
    finding, offer = findings[0], as_offer(findings[0])
    parts = [finding.effect]
    if offer:
        lead = "What to do" if offer.safety == "manual" else "Fix"
        parts.append(f"{lead}: {offer.summary}{to_download(offer.download_bytes)}.")
    if len(findings) > 1:
        parts.append(f"The menu has {counted(len(findings) - 1, 'more problem')}.")
    about = tuple((environment.id, item.rule) for item in findings)
    title = titled(environment.name, finding.title)
    return Notice("problem", title, "\n".join(parts), environment.id, offer, about=about)


def offering_guard(notice: Notice, result: Result | None) -> Notice:
    if not (result and result.replaced):
        return notice
    return replace(
        notice, body=f"{notice.body}\nThe guard can keep other installs from replacing torch.", offers_guard=True
    )


def about_stop(environment: Environment, stop: Event) -> Notice:
    body = (
        f"torchkeeper's guard stopped {stop.summary[0].lower()}{stop.summary[1:]}.",
        *stop.lines[:-1],
        "To let it through, update torch or turn the guard off, and then install it again.",
    )
    return Notice("stopped", f"{environment.name}: install stopped", "\n".join(body), environment.id)


def about_health(environment: Environment, result: Result) -> Notice:
    measurement, torch = result.measurement, f"torch {result.torch.version}" if result.torch else "torch"
    if result.has_old_failure:
        state = " ".join(["That is not new. The menu has the details.", *result.unchecked])
    elif result.unchecked:
        state = " ".join(["No problem was found.", *result.unchecked])
    else:
        state = f"{torch} works{' and was timed' if measurement else ''}. Nothing needs fixing."
    reminders = (f"{item.title}." for item in result.reminders if item.is_reminder)
    body = " ".join(
        filter(None, [result.replaced, *reminders, rated_speed(result), result.speedup, app_line(result), state])
    )
    verdict = "not fully checked" if result.unchecked else "all is well"
    title = f"{environment.name}: {'not everything loads' if result.has_old_failure else verdict}"
    return offering_guard(Notice("healthy", title, body, environment.id, about=((environment.id, ""),)), result)


def about_found(environments: Sequence[Environment]) -> Notice:
    if not environments:
        hint = (
            'If you use ComfyUI, Forge or the like, choose "Add a folder" in the torchkeeper menu and pick its folder.'
        )
        return Notice("none-found", "torchkeeper found no PyTorch install", hint)
    names = listing([environment.name for environment in environments])
    place = "" if environments[1:] else f" in {environments[0].app_dir or environments[0].prefix}"
    body = f"{names}{place}. Once watched, each is tested whenever a package or a node changes."
    return Notice("found", f"Found {counted(len(environments), 'PyTorch install')}", body)


def is_about_a_problem(notice: Notice) -> bool:
    """False too for a question about a change that the user asked for outright."""
    return notice.kind == "problem" and not (
        notice.offer and notice.offer.id.startswith((f"{GO_BACK}+", f"{GO_BACK}:", UNDO, UPGRADE))
    )


def _still_holds(notice: Notice, problems: Findings, listed: Findings) -> bool:
    for key, rule in notice.about:
        if key not in problems or rule not in ([item.rule for item in problems[key]] or [""]):
            return False
    if not (is_about_a_problem(notice) and notice.environment):
        return True
    offered = [offer_id(item, fix) for item in listed.get(notice.environment, ()) for fix in item.fixes]
    return notice.offer.id.partition("+")[0] in offered if notice.offer else bool(problems.get(notice.environment))


def withdraw_outdated(watched: Mapping[str, Environment]) -> None:
    """Deletes the unshown notices that are no longer true. What is left of one is told afresh."""
    waiting = pending()
    keys = {key for notice in waiting for key in (notice.environment, *dict(notice.about)) if key and key in watched}
    results = history.latest_results(keys)
    problems = {key: result.problems for key, result in results.items()}
    listed = {key: [item for item in result.findings if not item.dismissed] for key, result in results.items()}
    for notice in (notice for notice in waiting if not _still_holds(notice, problems, listed)):
        forget([notice.id])
        for key in dict(notice.about):
            if left := [item for item in problems.get(key, ()) if (key, item.rule) in notice.about]:
                post(about_problem(watched[key], left))


def announce_problems(environments: Iterable[Environment]) -> bool:
    """Posts the problems that the user has not been told of.

    One notice for each environment, or one for all that share a cause. Posting and marking are one transaction.
    """
    by_rule: dict[str, list[tuple[Environment, Result, list[Finding], Statement]]] = {}
    for environment in environments:
        result, known = history.latest_result(environment.id), finding_status.load(environment.id)
        news = [item for item in finding_status.unannounced(known, result) if item in result.problems] if result else []
        if result and news:
            marking = finding_status.saving(environment.id, finding_status.announcing(known, result))
            by_rule.setdefault(news[0].rule, []).append((environment, result, news, marking))
    for group in by_rule.values():
        first, result, news, _ = group[0]
        notice = offering_guard(about_problem(first, news), result)
        if len(group) > 1:
            names = listing([environment.name for environment, *_ in group])
            body = f"{news[0].effect}\nThis affects {names}. The torchkeeper menu has a fix for each."
            about = tuple((environment.id, item.rule) for environment, _, found, _ in group for item in found)
            notice = Notice("problem", f"{len(group)} installs: {news[0].title}", body, about=about)
        post(notice, *(marking for *_, marking in group))
    return bool(by_rule)
