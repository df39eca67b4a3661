"""For the clients: what the guard covers, what it has stopped, and keeping it at work."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from torchkeeper.errors import BadInput
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, Event
from torchkeeper.observe.environments import guard_files, layout, locate
from torchkeeper.observe.installs import guard_state, naming, notes
from torchkeeper.observe.packages import distributions
from torchkeeper.payload.guard import holding
from torchkeeper.workflows.launch_settings import app_launch


class Coverage(NamedTuple):
    covered: list[str]
    let_through: list[str]
    unseen: list[str]


def coverage(environment: Environment) -> Coverage:
    app = profile_of(environment.app)
    pip = "pip"
    if not distributions.in_folder(environment.site_packages, lambda name: name == "pip"):
        pip += ", which is not installed here"
    uv = "The uv command itself"
    if "uv" in layout.venv_settings(environment.prefix):
        uv += ", which made this environment"
    launcher = f"{app.name}'s own requirements" if app.name else "a Python script beside this environment"
    seen = list(app.guard_sees)
    unseen = list(app.guard_misses)
    if uv_options := sorted(set(app.uv_options) & set(app_launch(environment).app_options)):
        seen = []
        unseen.append(f"{app.name} and its extensions' installers, as {uv_options[0]} makes them run uv.")
    return Coverage(
        [f"{pip}, and uv as python -m uv.", *seen],
        [
            "An install that asks for another torch outright: by a version, a wheel or -U torch.",
            f"An install from {launcher}, if it fails otherwise. The guard must not keep the app from opening.",
        ],
        [f"{uv}, conda, and pip used as a library.", *unseen],
    )


def renew_program_note() -> None:
    """Keeps the guards at work after an upgrade.

    They stand down once the place in this note is gone, and an upgrade can move that place.
    """
    with suppress(OSError, BadInput):  # whatever needs the data folder will say what is wrong with it
        if (guard_files.notes_folder() / holding.PROGRAM).exists():
            guard_state.announce_program()


def take_stops() -> Iterator[tuple[Environment, Event]]:
    """The installs that a guard has stopped, and that nobody has been notified of."""
    for note in notes.take_untold_stops():
        with suppress(BadInput):  # the environment is gone
            environment = locate.locate(note.site)
            yield environment, naming.stop_event(note, environment)
