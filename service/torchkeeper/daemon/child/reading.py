"""Answers what the window's pages ask, for as long as a window is open.

Each page reads only what it shows. What comes from the history was redacted on its way in.
"""

import time
from dataclasses import fields
from pathlib import Path

import msgspec

from torchkeeper import api, codec, secrets, wording
from torchkeeper.daemon import offers, orders
from torchkeeper.daemon.child.link import Link
from torchkeeper.errors import BadInput
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, FlagList
from torchkeeper.model.shown import Banner
from torchkeeper.observe.installs import guard_state
from torchkeeper.observe.launch import app_flags
from torchkeeper.progress import Progress
from torchkeeper.protocol import pages, requests, transport
from torchkeeper.repair.transaction import untracked
from torchkeeper.report import charts, markdown, timeline, verdicts
from torchkeeper.store import history, memos, settings, watchlist
from torchkeeper.system import autostart, files, paths, volumes
from torchkeeper.workflows import status
from torchkeeper.workflows.change.flags import flag_list
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.launch_settings import app_launch
from torchkeeper.workflows.runs.listing import job_list

_LATEST_JOBS = 15


def _overview(environment: Environment) -> pages.Overview:
    check = history.latest_check(environment.id)
    result = check.result if check else None
    return pages.Overview(
        tuple((finding, offers.all_of(finding)) for finding in verdicts.findings_of(result)),
        tuple(verdicts.setup_rows(environment, check)),
        result.notes if result else (),
        tuple(map(wording.change_line, status.since_last_good(environment, check))),
    )


def _timeline(environment: Environment) -> pages.Timeline:
    results = history.results(environment.id)
    moments = timeline.in_order(
        [
            *timeline.changes(results, status.events(environment)),
            *timeline.problems(results),
            *timeline.failed_jobs(history.jobs(environment.id, "error")),
            *map(timeline.saved, status.last_seen_points(environment)),
        ]
    )
    return pages.Timeline(tuple(reversed(moments)), untracked.all_set_aside(environment))


def _speed(environment: Environment) -> pages.Speed:
    results = history.results(environment.id)
    moments = timeline.changes(results, history.events(environment.id))
    listed = job_list(environment, settings.load()[0])
    return pages.Speed(
        tuple(charts.of_workflows(listed.jobs, moments)),
        listed.jobs[::-1][:_LATEST_JOBS],
        listed.not_covered,
        tuple(charts.of_speed_test(results, moments)),
        wording.speed_notes(results[-1] if results else None),
    )


def _nodes(environment: Environment) -> pages.Nodes:
    facts = history.latest_facts(environment.id)
    states = {part.id: verdicts.of_part(part) for part in facts.parts} if facts else {}
    log = memos.RUN_LOG.load(environment.id)
    seconds = log.start.seconds if log and log.start else {}
    rows = []
    for node in status.last_seen_nodes(environment):
        if node.is_on:
            state = states.get(node.part, Banner("unknown", "Not tried"))
            rows.append(pages.NodeRow(node.name, wording.code_label(node), state, True, seconds.get(node.part)))
        else:
            rows.append(pages.NodeRow(node.name, wording.code_label(node), Banner("unknown", "Off"), False, None))
    return pages.Nodes(tuple(sorted(rows, key=lambda row: not row.state.advice)))


def _tools(environment: Environment) -> pages.Tools:
    past = memos.TUNING.load(environment.id)
    job = Job(environment, app_launch(environment), settings.load()[0], Progress())
    return pages.Tools(
        status.has_clones(environment),
        past.tuning if past else None,
        codec.from_plain(FlagList, secrets.hide_within(flag_list(job))),
        tuple(sorted(app_flags.declared(environment))),
        profile_of(environment.app).runs is not None,
        guard_state.state(environment),
    )


def _explanation(name: str) -> pages.Explanation:
    with (paths.subfolder("scratch") / Path(name).name).open("rb") as text:
        results, watched = api.explain_among(text, watchlist.load().watched.values())
    answers = (
        pages.Answer(verdicts.of_pasted(each), each.torch.version if each.torch else None, each.notes, each.listed)
        for each in results
    )
    return pages.Explanation(tuple(answers), tuple(environment.id for environment in watched))


def _bug_report(environments: list[Environment]) -> pages.BugReport:
    details = [status.details(environment) for environment, _ in status.latest(environments)]
    if not any(each.latest for each in details):
        raise BadInput("There is no check to report on yet.")
    return pages.BugReport(markdown.render(details))


def _folder(path: str | None) -> pages.Folder:
    folder = Path(path).expanduser() if path else Path.home()
    if not (folder.is_absolute() and folder.is_dir()):
        raise BadInput(f"{folder} is not a folder.")
    inside = [
        (entry.name, entry.path)
        for entry in files.entries(folder)
        if entry.name.isprintable() and entry.name[0] not in ".$" and entry.is_dir()
    ]
    parent = str(folder.parent) if folder.parent != folder else None
    places = tuple(map(str, (Path.home(), *volumes.data_drives())))
    return pages.Folder(str(folder), parent, tuple(sorted(inside, key=lambda pair: pair[0].casefold())), places)


def _settings() -> pages.SettingsForm:
    present, mistake = settings.load()
    rows = (
        pages.Setting(
            each.name,
            each.metadata["comment"],
            getattr(present, each.name),
            each.metadata["least"],
            each.type is int,
            each.metadata["unit"],
            each.metadata["is_common"],
        )
        for each in fields(present)
    )
    return pages.SettingsForm(tuple(rows), mistake, autostart.is_enabled())


def _watched(key: str) -> Environment:
    environment = watchlist.load().watched.get(key)
    if environment is None:
        raise BadInput("That environment is not being watched.")
    return environment


_PAGES = {"overview": _overview, "timeline": _timeline, "speed": _speed, "nodes": _nodes, "tools": _tools}


def _reply(request: requests.ForReader) -> object:
    match request:
        case requests.ReadPage(key, page):
            return _PAGES[page](_watched(key))
        case requests.Explain(name):
            return secrets.hide_within(_explanation(name))
        case requests.ReadBugReport(key):
            return _bug_report([_watched(key)] if key else list(watchlist.load().watched.values()))
        case requests.ReadFolder(path):
            return _folder(path)
        case requests.ReadSettings():
            return secrets.hide_within(_settings())
        case requests.SaveSettings(texts):
            settings.save(texts)
        case requests.StartAtLogin(on=True):
            autostart.enable()
        case requests.StartAtLogin():
            autostart.disable()
    return {}


def _answer(message: transport.Message) -> transport.Message:
    try:
        reply: transport.Message = codec.to_plain(_reply(msgspec.convert(message, requests.ForReader)))
    except OSError as error:
        raise BadInput(f"{error.filename or 'Error'}: {error.strerror or error}.") from error
    return reply


def serve(link: Link) -> None:
    """Until the service says stop, or is gone."""
    server = transport.Server(_answer, orders.READER)
    try:
        while True:
            time.sleep(0.2)
            link.ask(orders.Tick())
    finally:
        server.close()
