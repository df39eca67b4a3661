"""What the service has to say. A notice is stored until a client has shown it, and then never comes back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from torchkeeper import codec
from torchkeeper.daemon import offers
from torchkeeper.model import Environment, Event, Finding, Result
from torchkeeper.protocol.changes import Change, OfferedFix, Restore, SetGuard, UndoChange, Upgrade
from torchkeeper.protocol.messages import Notice
from torchkeeper.store import database, finding_status, history
from torchkeeper.store.database import Statement
from torchkeeper.wording import app_line, counted, listing, rated_speed, titled, to_download

_KEPT = 20  # with no desktop, nobody collects them


def post(notice: Notice, *also: Statement) -> None:
    database.run(
        ("INSERT INTO notices (notice) VALUES (?)", (database.encoded(notice),)),
        ("DELETE FROM notices WHERE id <= (SELECT max(id) FROM notices) - ?", (_KEPT,)),
        *also,
    )


def _from_packed_id(packed: str) -> dict[str, Any]:
    """Version 0.1 stored an offer's change and plan as one text, such as restore:POINT+HASH."""
    name, _, confirmed_plan = packed.partition("+")
    change: Change
    match name.partition(":"):
        case ("restore", _, point):
            change = Restore(point or None)
        case ("undo", _, change_id):
            change = UndoChange(change_id)
        case ("guard", _, state):
            change = SetGuard(state == "on")
        case ("upgrade", _, upgrade_id):
            change = Upgrade(upgrade_id)
        case _:
            change = OfferedFix(name)
    return {"change": codec.to_plain(change), "confirmed_plan": confirmed_plan or None}


def _read(number: int, text: str) -> Notice:
    stored = json.loads(text)
    offer = stored.get("offer")
    if offer and "change" not in offer:
        offer.update(_from_packed_id(offer["id"]))
    return replace(codec.from_plain(Notice, stored), id=number)


def pending() -> list[Notice]:
    rows = database.run(("SELECT id, notice FROM notices ORDER BY id", ()))
    return [_read(number, text) for number, text in rows]


def forget(ids: Iterable[int]) -> None:
    database.run(*(("DELETE FROM notices WHERE id = ?", (number,)) for number in ids))


def about_problem(environment: Environment, findings: Sequence[Finding]) -> Notice:
    finding = findings[0]
    offer = offers.first_of(finding)
    parts = [finding.effect]
    if offer:
        lead = "What to do" if offer.safety == "manual" else "Fix"
        parts.append(f"{lead}: {offer.summary}{to_download(offer.download_bytes)}.")
    if len(findings) > 1:
        parts.append(f"And {counted(len(findings) - 1, 'more problem')}.")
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
    torch = f"torch {result.torch.version}" if result.torch else "torch"
    if result.has_old_failure:
        state = " ".join(["That is not new.", *result.unchecked])
    elif result.unchecked:
        state = " ".join(["No problem was found.", *result.unchecked])
    elif result.measurement:
        state = f"{torch} works and was timed. Nothing needs fixing."
    else:
        state = f"{torch} works. Nothing needs fixing."
    reminders = (f"{item.title}." for item in result.reminders if item.is_reminder)
    body = " ".join(
        filter(None, [result.replaced, *reminders, rated_speed(result), result.speedup, app_line(result), state])
    )
    if result.has_old_failure:
        verdict = "not everything loads"
    elif result.unchecked:
        verdict = "not fully checked"
    else:
        verdict = "all is well"
    title = f"{environment.name}: {verdict}"
    return offering_guard(Notice("healthy", title, body, environment.id, about=((environment.id, ""),)), result)


def about_found(environments: Sequence[Environment]) -> Notice:
    if not environments:
        hint = "If you use ComfyUI, Forge or the like, add its folder."
        return Notice("none-found", "torchkeeper found no PyTorch install", hint)
    names = listing([environment.name for environment in environments])
    if len(environments) == 1:
        names += f" in {environments[0].app_dir or environments[0].prefix}"
    body = f"{names}. Once watched, each is tested whenever a package or a node changes."
    return Notice("found", f"Found {counted(len(environments), 'PyTorch install')}", body)


def is_about_a_problem(notice: Notice) -> bool:
    """False too for a question about a change that the user asked for outright."""
    return notice.kind == "problem" and (notice.offer is None or isinstance(notice.offer.change, OfferedFix))


def _still_holds(notice: Notice, results: Mapping[str, Result]) -> bool:
    for key, rule in notice.about:
        if key not in results:
            return False
        rules = [finding.rule for finding in results[key].problems]
        is_true = rule in rules if rule else not rules  # no rule stands for "all is well"
        if not is_true:
            return False
    if not (is_about_a_problem(notice) and notice.environment):
        return True
    result = results.get(notice.environment)
    if result is None:
        return False
    if notice.offer is None:
        return bool(result.problems)
    shown = [finding for finding in result.findings if not finding.dismissed]
    return notice.offer.change in offers.by_change(shown)


def withdraw_outdated(watched: Mapping[str, Environment]) -> None:
    """Deletes the unshown notices that are no longer true. What is left of one is told afresh."""
    waiting = pending()
    named = {key for notice in waiting for key in (notice.environment, *dict(notice.about))}
    results = history.latest_results(key for key in watched if key in named)
    for notice in waiting:
        if _still_holds(notice, results):
            continue
        forget([notice.id])
        for key, result in results.items():
            if left := [finding for finding in result.problems if (key, finding.rule) in notice.about]:
                post(about_problem(watched[key], left))


class _News(NamedTuple):
    environment: Environment
    result: Result
    problems: list[Finding]
    marking: Statement  # stores that they have been announced


def _news_of(environment: Environment) -> _News | None:
    result = history.latest_result(environment.id)
    if result is None:
        return None
    marks = finding_status.load(environment.id)
    problems = [finding for finding in finding_status.unannounced(marks, result) if finding in result.problems]
    if not problems:
        return None
    marking = finding_status.saving(environment.id, finding_status.announcing(marks, result))
    return _News(environment, result, problems, marking)


def _about_one_cause(group: Sequence[_News]) -> Notice:
    first = group[0]
    if len(group) == 1:
        return offering_guard(about_problem(first.environment, first.problems), first.result)
    cause = first.problems[0]
    names = listing([news.environment.name for news in group])
    body = f"{cause.effect}\nThis affects {names}. Each has its own fix."
    about = tuple((news.environment.id, finding.rule) for news in group for finding in news.problems)
    return Notice("problem", f"{len(group)} installs: {cause.title}", body, about=about)


def announce_problems(environments: Iterable[Environment]) -> bool:
    """Posts the problems that the user has not been told of.

    One notice for each environment, or one for all that share a cause. Posting and marking are one transaction.
    """
    by_rule: dict[str, list[_News]] = {}
    for environment in environments:
        if news := _news_of(environment):
            by_rule.setdefault(news.problems[0].rule, []).append(news)
    for group in by_rule.values():
        post(_about_one_cause(group), *(news.marking for news in group))
    return bool(by_rule)
