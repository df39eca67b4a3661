"""The command-line options that a rule reads, over all apps: a script is read before its app is known."""

from torchkeeper.knowledge._apps import APPS

OTHER_DEVICE = frozenset(option for app in APPS for option in app.other_device_options)
SLOW_SWITCHES = frozenset(option for app in APPS for option in app.slow_switches)
READERS = {option: read for app in APPS for option, read in app.option_readers.items()}
ZLUDA = "--use-zluda"
