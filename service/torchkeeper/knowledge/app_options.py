"""The command-line options that are kept of a launch, over all apps: a script is read before its app is known."""

import re
from collections.abc import Sequence
from itertools import takewhile

from torchkeeper.knowledge.apps import APPS

OTHER_DEVICE = frozenset(option for app in APPS for option in app.other_device_options)
SLOW_SWITCHES = frozenset(option for app in APPS for option in app.slow_switches)
READERS = {option: read for app in APPS for option, read in app.option_readers.items()}
ZLUDA = "--use-zluda"
_IDLE = frozenset(option for app in APPS if app.runs for option in app.runs.idle_options)
_OF_LOADING = frozenset(option for app in APPS if app.code for option in app.code.options)
_NAME = re.compile(r"--[a-z][a-z0-9_-]{1,40}")
_OF_MANY = frozenset(app.code.paths_option for app in APPS if app.code)
OF_PATHS = frozenset(option for app in APPS if app.code for option in app.code.path_options)


def read_options(words: Sequence[str]) -> tuple[str, ...]:
    """The names of those that bear on a job. A value is kept only if a rule reads it, as it may be a password."""
    options: list[str] = []
    for index, word in enumerate(words, 1):
        name, has_value, value = word.partition("=")
        following = [value] if has_value else words[index : index + 16]
        if name in READERS:
            options += READERS[name](following)
        elif name in OF_PATHS:  # the bare name stays even where a launcher's variable hides the path
            if name not in _OF_MANY:
                following = following[:1]
            paths = takewhile(lambda word: word and not word.startswith("-"), following)
            options += [name, *(f"{name}={path}" for path in paths)]
        elif name in _OF_LOADING or (_NAME.fullmatch(name) and name not in _IDLE):
            options.append(name)
    return tuple(dict.fromkeys(options))
