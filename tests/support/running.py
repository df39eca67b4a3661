"""Runs the product as a user does."""

import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

from tests.support import no_real_cards
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.protocol import client, transport
from torchkeeper.store import history
from torchkeeper.system import paths

shortcut = None  # a ForkServer or an InProcess. Only conftest.py sets it, so the benchmarks time real starts.


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def entry(self):
        """The one environment in the JSON."""
        (entry,) = json.loads(self.out)["environments"]
        return entry

    @property
    def rules(self):
        return [finding["rule"] for finding in self.entry["findings"]]

    def finding(self, rule):
        return next(finding for finding in self.entry["findings"] if finding["rule"] == rule)


def command(*arguments):
    program = [no_real_cards.__file__] if os.environ.get(no_real_cards.SWITCH) else ["-m", "torchkeeper"]
    return [sys.executable, *program, *map(os.fspath, arguments)]


def cli(*arguments, expect=None, answer="", new_python=False, **variables):
    """Keyword arguments in capitals become environment variables. No command may ever print a traceback.

    Under pytest the command starts with the product imported. Pass `new_python` where starting is part of the test.
    """
    env = {**os.environ, "PYTHONIOENCODING": "utf-8", **{name: os.fspath(value) for name, value in variables.items()}}
    done = None
    if shortcut and not new_python:
        done = shortcut.run(list(map(os.fspath, arguments)), answer.encode(), env)
    if done is None:
        done = subprocess.run(command(*arguments), input=answer.encode(), capture_output=True, env=env)
    ran = Ran(
        done.returncode, *(raw.decode(errors="replace").replace("\r\n", "\n") for raw in (done.stdout, done.stderr))
    )
    assert "Traceback (most recent" not in ran.err, ran.err
    assert expect in (None, ran.status), ran.text
    return ran


def wait_until(condition, what="the condition", seconds=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


@contextlib.contextmanager
def idle_python(*python, first="pass"):
    """A process that has run `first`. It lives until the block ends, or until it is sent a line."""
    code = f"{first}; print(flush=True); input()"
    with subprocess.Popen([*python, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        if process.poll() is None:
            process.communicate(b"\n")


def write_settings(**values):
    """Tests never search the machine unless they set scan=True."""
    lines = (
        f"{name} = {json.dumps(value)}\n"
        for name, value in {"scan": False, "benchmark_on_battery": True, "installs_over_s": 0.5, **values}.items()
    )
    paths.settings_file().write_text("".join(lines), encoding="utf-8")


def isolate(home, monkeypatch):
    """Makes a scratch folder the home of this process and its children."""
    home.mkdir()
    places = {"HOME": "", "USERPROFILE": "", "APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"}
    for name, place in {**places, "TORCHKEEPER_HOME": "torchkeeper"}.items():
        monkeypatch.setenv(name, str(home / place))
    # A machine with a real card may need these two to find its driver and the sources.
    unwanted = watched_names() - {"LD_LIBRARY_PATH", "PYTHONPATH"} | {
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "PYTHONDONTWRITEBYTECODE",
    }
    for name in [name for name in os.environ if name in unwanted or name.startswith(("XDG_", "UV_"))]:
        monkeypatch.delenv(name)
    write_settings()
    return home


class Service:
    """A real service process. It inherits the variables as they are when `start` is called."""

    def __init__(self):
        self.process = None

    def start(self):
        with (paths.home() / "service.output").open("ab") as output:
            self.process = subprocess.Popen(command("service"), stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        wait_until(lambda: client.is_running() or self.process.poll() is not None, "the service to start")
        assert self.process.poll() is None, self.log()
        return self

    def stop(self):
        client.stop()
        if self.process:
            self.process.kill()
            self.process.wait()

    def kill(self):
        import psutil

        pid = transport.request("ping")["pid"]  # on Windows our own child is only the venv's launcher
        psutil.Process(pid).kill()
        self.process.wait()

    def log(self):
        return (paths.home() / "service.output").read_text(encoding="utf-8", errors="replace")

    def checks(self, venv):
        return history.results(venv.environment.id)

    def wait_for_checks(self, venv, count):
        """Returns the checks once there are that many and the service is idle."""
        wait_until(lambda: len(self.checks(venv)) >= count and not client.view().activity, f"check {count}")
        return self.checks(venv)

    def take_notices(self):
        notices = client.view().notices
        transport.request("shown", notices=[notice.id for notice in notices])
        return list(notices)

    def next_notice(self):
        notice = wait_until(lambda: client.view().notices, "a notice")[0]
        transport.request("shown", notices=[notice.id])
        return notice
