"""Lists an app's nodes or extensions, and switches one off or on."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager

from torchkeeper.diagnose.offers.switch import switch_off, switch_on
from torchkeeper.errors import BadInput
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import CodeVersion, Environment, Launch, Node, NodeState, Part
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.store import history
from torchkeeper.wording import listing, one_line, why_unsure
from torchkeeper.workflows.change import planning
from torchkeeper.workflows.change.planned import Intent, PlannedChange, PlanOptions
from torchkeeper.workflows.check.gathering import present_code
from torchkeeper.workflows.errors import AlreadySo
from torchkeeper.workflows.job import Job


def noun_of(environment: Environment) -> str:
    code = profile_of(environment.app).code
    return code.noun if code and not all(group.is_built_in for group in code.nodes) else "node"


def _state(version: CodeVersion, part: Part | None) -> NodeState:
    if not version.is_on:
        return "off"
    if part is None or part.state == "untried":
        return "untried"
    if part.state == "fails":
        return "fails"
    return "unsure" if why_unsure(part) else "loads"


def nodes(environment: Environment, launch: Launch) -> tuple[Node, ...]:
    """As they are now. What the last check found counts while nothing has changed since."""
    facts = history.latest_facts(environment.id)
    is_current = facts and facts.app_check and facts.app_check.stamp == app_stamp(environment, launch)
    parts = {part.id: part for part in facts.parts} if facts and is_current else {}
    found = [version for version in present_code(environment, launch) if not version.is_app]
    found.sort(key=lambda version: version.key)
    return tuple(
        Node(each.name, each.kind, each.version, each.commit, _state(each, parts.get(each.part))) for each in found
    )


def named(job: Job, name: str, with_app: bool = False) -> CodeVersion:
    """The node that the user means. Neither case nor the app's name in front matters."""
    environment = job.environment
    known = [version for version in present_code(environment, job.launch) if with_app or not version.is_app]
    wanted, app = name.lower(), profile_of(environment.app).name.lower()
    forms = ({wanted}, {f"{app}-{wanted}", f"{app}_{wanted}", wanted.removesuffix(".py")})
    matches = next(filter(None, ([each for each in known if each.name.lower() in names] for names in forms)), [])
    if len(matches) != 1:
        by_name = {each.name.lower(): each.name for each in known}
        close = [key for key in by_name if wanted in key] or difflib.get_close_matches(wanted, by_name)
        hint = (
            f"Similar: {listing([by_name[key] for key in close], 5)}."
            if close
            else "`torchkeeper node ENV` lists them."
        )
        raise BadInput(f"{environment.name} has no {noun_of(environment)} called {one_line(name, 80)}. {hint}")
    return matches[0]


def to_switch(job: Job, name: str, on: bool) -> str:
    """Its id."""
    node = named(job, name)
    if node.is_on == on:
        raise AlreadySo(f"{node.name} is {'on' if on else 'off'} already.")
    return node.part


@contextmanager
def plan_switch(job: Job, name: str, on: bool, options: PlanOptions) -> Iterator[PlannedChange]:
    with planning.locked(job, options):
        parts = [to_switch(job, name, on)]
        before = planning.recheck(job, options, only_code=True)
        with planning.plan(
            Intent(job, before, switch_on(parts) if on else switch_off(parts), may_slow=True), options
        ) as planned:
            yield planned
