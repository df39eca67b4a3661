"""The command-line options that a rule reads, over all apps: a script is read before its app is known."""

from collections.abc import Sequence

from torchkeeper.knowledge._apps import APPS

OTHER_DEVICE = frozenset(option for app in APPS for option in app.other_device_options)
SLOW_SWITCHES = frozenset(option for app in APPS for option in app.slow_switches)
READERS = {option: read for app in APPS for option, read in app.option_readers.items()}
ZLUDA = "--use-zluda"
_OF_LOADING = frozenset(option for app in APPS if app.code for option in app.code.options)
_OF_ALLOCATOR = frozenset(option for app in APPS for option in app.allocator_options)


def read_options(words: Sequence[str]) -> tuple[str, ...]:
    """The options among these words that a rule reads."""
    options: list[str] = []
    for index, word in enumerate(words, 1):
        name, has_value, value = word.partition("=")
        if name in READERS:
            options += READERS[name]([value] if has_value else words[index : index + 16])
        elif name in _OF_LOADING or name in _OF_ALLOCATOR:
            options.append(name)
        elif word in OTHER_DEVICE or word in SLOW_SWITCHES or word == ZLUDA:
            options.append(word)
    return tuple(dict.fromkeys(options))
