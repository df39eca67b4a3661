"""For the clients: what the guard covers, what it has stopped, and the installers that are at work."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from torchkeeper.errors import BadInput
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, Event
from torchkeeper.observe.environments import layout, locate
from torchkeeper.observe.installs import naming, notes
from torchkeeper.observe.packages import distributions
from torchkeeper.workflows.launch_settings import app_launch


class Coverage(NamedTuple):
    covered: list[str]
    let_through: list[str]
    unseen: list[str]


def coverage(environment: Environment) -> Coverage:
    app = profile_of(environment.app)
    has_pip = bool(distributions.in_folder(environment.site_packages, "pip".__eq__))
    is_uvs = "uv" in layout.venv_settings(environment.prefix)
    launcher = f"{app.name}'s own requirements" if app.name else "a Python script beside this environment"
    sees, misses = app.guard_sees, app.guard_misses
    if by_uv := sorted(set(app.uv_options) & set(app_launch(environment).app_options)):
        sees, misses = (), (*misses, f"{app.name} and its extensions' installers, as {by_uv[0]} makes them run uv.")
    return Coverage(
        [f"pip{'' if has_pip else ', which is not installed here'}, and uv as python -m uv.", *sees],
        [
            "An install that asks for another torch outright: by a version, a wheel or -U torch.",
            f"An install from {launcher}, if it fails otherwise. The guard must not keep the app from opening.",
        ],
        [
            f"The uv command itself{', which made this environment' * is_uvs}, conda, and pip used as a library.",
            *misses,
        ],
    )


def refuse_if_guard_is(is_on: bool, environment: Environment) -> None:
    from torchkeeper.workflows.change import protecting  # which the idle service does without

    protecting.refuse_if_guard_is(is_on, environment)


def take_stops() -> Iterator[tuple[Environment, Event]]:
    """The installs that a guard has stopped, and that nobody has been notified of."""
    for note in notes.take_untold_stops():
        with suppress(BadInput):  # the environment is gone
            environment = locate.locate(note.site)
            yield environment, naming.stop_event(note, environment)
