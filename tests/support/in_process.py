"""Runs the torchkeeper command inside the test's process. For Wine, which cannot fork and takes seconds to import."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from tests.support.forking import READ_AT_START, STREAMS
from torchkeeper.cli.main import main


def forget_the_last_command():
    """The commands read some things only once, such as the settings."""
    for name, module in list(sys.modules.items()):
        if name.startswith("torchkeeper.cli."):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()


class InProcess:
    def __init__(self):
        self._variables = {**os.environ, "PYTHONIOENCODING": "utf-8"}

    def run(self, arguments, stdin, variables):
        """Like subprocess.run, or None if the command needs a process of its own."""
        if any(variables.get(name) != self._variables.get(name) for name in READ_AT_START):
            return None
        if arguments[:1] == ["service"] or threading.current_thread() is not threading.main_thread():
            return None
        forget_the_last_command()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "stdin").write_bytes(stdin)
            with ExitStack() as stack:
                stack.enter_context(mock.patch.dict(os.environ, variables))
                stack.enter_context(mock.patch.object(sys, "argv", ["torchkeeper", *arguments]))
                # pytest's handlers would take the warnings that a command prints for want of any.
                stack.enter_context(mock.patch.object(logging.root, "handlers", []))
                for name in STREAMS:
                    mode = "r" if name == "stdin" else "w"
                    stream = stack.enter_context(Path(folder, name).open(mode, encoding="utf-8"))
                    stack.enter_context(mock.patch.object(sys, name, stream))
                try:
                    main()
                except SystemExit as end:
                    status = end.code
            printed = (Path(folder, name).read_bytes() for name in ("stdout", "stderr"))
            return subprocess.CompletedProcess(arguments, status, *printed)
