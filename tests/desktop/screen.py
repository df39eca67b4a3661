"""A private X display, the processes on it, and a mouse."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Widget:
    role: str
    text: str
    x: int  # of its middle
    y: int


def missing(*programs):
    return [program for program in programs if not shutil.which(program)]


def eventually(condition, what, seconds=90):
    """Returns the condition's first true value. `what` is called on failure, so it can tell what was there instead."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what()}"
        time.sleep(0.1)
    return value


class Screen:
    def __init__(self, folder, size):
        self.folder, self._processes = folder, []
        for name in ("home", "run"):
            (folder / name).mkdir(mode=0o700, parents=True)
        self.variables = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.variables |= {"HOME": str(folder / "home"), "XDG_RUNTIME_DIR": str(folder / "run")}
        # Xvfb picks a free display itself, so any number of screens can run at once.
        server = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", f"{size}x24"]
        self.variables["DISPLAY"] = ":" + self.start_and_read_line(*server)

    def start(self, *command, variables=None, **options):
        with open(self.folder / f"{os.path.basename(command[0])}.log", "ab") as log:
            options = {"stdout": log, "stderr": log, "stdin": subprocess.DEVNULL, "start_new_session": True, **options}
            self._processes.append(subprocess.Popen(command, env=variables or self.variables, **options))
        return self._processes[-1]

    def start_and_read_line(self, *command):
        with self.start(*command, stdout=subprocess.PIPE).stdout as output:
            return output.readline().decode().strip()

    def stop(self, process):
        for number in (signal.SIGTERM, signal.SIGKILL):
            if process.poll() is None:
                os.killpg(process.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)

    @contextlib.contextmanager
    def frozen(self, process):
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def close(self):
        if not missing("import"):
            self.screenshot(self.folder / "last.png")  # pytest keeps the folder of a test that failed
        for process in reversed(self._processes):
            self.stop(process)

    def xdotool(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        return subprocess.run(command, env=self.variables, capture_output=True, text=True, timeout=60).stdout

    def point_at(self, widget):
        # In two moves, because toolkits highlight what the pointer moves in, not what it lands on.
        self.xdotool("mousemove", widget.x - 2, widget.y, "sleep", 0.05, "mousemove", widget.x, widget.y, "sleep", 0.1)

    def click(self, widget, button=1):
        self.point_at(widget)
        self.xdotool("click", button)

    def screenshot(self, path):
        subprocess.run(["import", "-window", "root", path], env=self.variables, timeout=60)


class MenuUser:
    """Finds and clicks rows of the tray's menu, on a screen that can open, read and close it."""

    _rows = ()

    def reach(self, start):
        """Opens the menu until it has a row that starts so, and points at that."""
        eventually(lambda: self._try_to_reach(start), lambda: f"{start!r} in {[row.text for row in self._rows]}")
        return [row.text.strip() for row in self._rows if row.text]

    def choose(self, start):
        self.reach(start)
        self.xdotool("click", 1)

    def menu_with(self, start):
        labels = self.reach(start)
        self.close_menu()
        return labels

    def _try_to_reach(self, start):
        self._rows = self.open_menu()
        row = next((row for row in self._rows if row.text.strip().startswith(start)), None)
        if row is None:
            return False
        self.point_at(row)
        return row in self.read_menu()  # not if the menu has changed meanwhile
