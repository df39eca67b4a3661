"""Runs the torchkeeper command in a fork of a process that has imported it and done nothing else.

Importing takes longer than most commands do. A fork skips that, and is still a process of its own: it shares no
caches, locks or patches with the test, nor with the command before it.

As a script this is the process that forks.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.support import forked_pip, no_real_cards
from torchkeeper import secrets, workflows
from torchkeeper.cli.commands import torchkeeper
from torchkeeper.knowledge import tables

# Python reads these as it starts, so a fork cannot be given other values.
READ_AT_START = ("PYTHONPATH", "PYTHONHOME", "PYTHONIOENCODING", "PYTHONUTF8", "LANG", "LC_ALL", "LC_CTYPE", "TZ")
STREAMS = ("stdin", "stdout", "stderr")


class ForkServer:
    """It starts when it is first needed."""

    def __init__(self):
        self._variables = {**os.environ, "PYTHONIOENCODING": "utf-8"}
        self._variables.pop("PYTHONDONTWRITEBYTECODE", None)
        self._process = None
        self._lock = threading.Lock()

    def run(self, arguments, stdin, variables):
        """Like subprocess.run, or None if the command needs a new interpreter or another one is running."""
        if any(variables.get(name) != self._variables.get(name) for name in READ_AT_START):
            return None
        if not self._lock.acquire(blocking=False):
            return None
        try:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "stdin").write_bytes(stdin)
                status = self._ask(
                    {"arguments": arguments, "variables": variables, "cwd": os.getcwd(), "folder": folder}
                )
                printed = (Path(folder, name).read_bytes() for name in ("stdout", "stderr"))
                return subprocess.CompletedProcess(arguments, status, *printed)
        finally:
            self._lock.release()

    def _ask(self, request):
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                cwd=Path(__file__).parents[2],
                env=self._variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        print(json.dumps(request), file=self._process.stdin, flush=True)
        pid = int(self._process.stdout.readline())
        try:
            return int(self._process.stdout.readline())
        except BaseException:  # the test timed out
            os.kill(pid, signal.SIGKILL)
            self._process.stdout.readline()
            raise

    def close(self):
        if self._process:
            self._process.communicate()


def load_the_product():
    for name in torchkeeper.list_commands(None):
        torchkeeper.get_command(None, name)
    for module in pkgutil.walk_packages(workflows.__path__, f"{workflows.__name__}."):
        importlib.import_module(module.name)
    for file in Path(tables.__file__).parent.glob("*.toml"):
        tables.table(file.stem)
    secrets.hide("compiles the patterns")
    forked_pip.load()
    gc.freeze()  # or each fork's first collection copies every page


def wait_for_a_request():
    """Returns it in a fork. The server itself never returns."""
    with open(os.dup(0), encoding="ascii") as requests, open(os.dup(1), "w", encoding="ascii") as answers:
        for line in requests:
            pid = os.fork()
            if pid == 0:
                return json.loads(line)
            print(pid, file=answers, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=answers, flush=True)
    sys.exit()


def become_the_command(arguments, variables, cwd, folder):
    for number, name in enumerate(STREAMS):
        with open(Path(folder, name), "rb" if name == "stdin" else "wb") as stream:
            os.dup2(stream.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    no_real_cards.hide()
    forked_pip.use()
    try:
        runpy.run_module("torchkeeper", run_name="__main__")
    except SystemExit as end:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(end.code)  # unloading all the modules would copy every page


if __name__ == "__main__":
    load_the_product()
    become_the_command(**wait_for_a_request())
