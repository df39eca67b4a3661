"""The apps' command-line options that change which device torch should use."""

OTHER_DEVICE = frozenset({"--cpu", "--use-cpu", "--always-cpu", "--directml", "--use-directml"})
ZLUDA = "--use-zluda"
