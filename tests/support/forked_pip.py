"""For a forked command: its pips are forks too. An upgrade starts ten, and each spends most of its time importing."""

import os
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager

import psutil

from torchkeeper.system import children

real_child = children.child


def load():
    from pip._internal.commands import create_command

    for name in ("download", "index", "install"):
        create_command(name)


def become_pip(arguments, output, env, cwd):
    from pip._internal.cli.main import main

    status = 1
    try:
        for number in (1, 2):
            os.dup2(output.fileno(), number)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env, PATH=os.devnull)  # or it runs rustc to name that in its user agent
        tempfile.tempdir = None
        sys.argv[1:] = arguments
        status = main(arguments)
    except SystemExit as end:
        status = end.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status or 0)


class Fork:
    """As much of subprocess.Popen as the product needs."""

    def __init__(self, pid):
        self.pid = pid
        self.returncode = None

    def wait(self, timeout=None):
        try:
            self.returncode = int(psutil.Process(self.pid).wait(timeout))
        except psutil.TimeoutExpired:
            raise subprocess.TimeoutExpired("pip", timeout) from None
        return self.returncode


@contextmanager
def child(command, **options):
    # pip chose its cache folder as it was imported, so only one that uses none can be a fork. See the `index` fixture.
    if command[1:3] != ["-m", "pip"] or "PIP_NO_CACHE_DIR" not in options["env"]:
        with real_child(command, **options) as process:
            yield process
        return
    sys.stdout.flush()
    fork = Fork(os.fork())
    if fork.pid == 0:
        become_pip(command[3:], **options)
    try:
        yield fork
    finally:
        if fork.returncode is None:
            os.kill(fork.pid, signal.SIGKILL)
            fork.wait()


def use():
    children.child = child
