"""A fresh Wine prefix with no Python, on a desktop with a taskbar."""

import re
import subprocess
import sys

import psutil
from PIL import Image, ImageColor

from tests.desktop.screen import Screen
from tests.installers.clones import REAL_VARIABLES, run
from tests.support.running import wait_until
from torchkeeper_tray.icons import COLOURS

USER = "Zoë & Łukasz"
SIZE, TRAY_CORNER = "1024x600", (990, 578, 1024, 600)
OVERRIDES = "mscoree=;mshtml=;winemenubuilder.exe=d;winedbg.exe=d;ucrtbase=n,b"  # see .ci/wine
UV_PIP = (sys.executable, "-m", "uv", "pip")
FOR_WINDOWS = ("--python", sys.executable, "--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11")


class Wine:
    def __init__(self, folder):
        self.screen, self.drive = Screen(folder / "desktop", SIZE), folder / "prefix/drive_c"
        self.variables = {**self.screen.variables, "WINEPREFIX": str(self.drive.parent), "USER": USER}
        self.variables |= {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": OVERRIDES, "KMP_AFFINITY": "disabled"}
        # With random addresses, about one start of Wine 8 in a thousand fails. Some containers forbid setarch.
        may_fix_addresses = subprocess.run("setarch -R true", shell=True, capture_output=True).returncode == 0
        self._wine = ["setarch", "-R", "wine"] if may_fix_addresses else ["wine"]
        self.local = self.drive / "users" / USER / "AppData/Local"
        self.program, self.data = self.local / "Programs/torchkeeper", self.local / "torchkeeper"

    def log_in(self):
        self.call("wineboot", "-i")
        self.call("winecfg", "-v", "win10")
        self.call("reg", "add", r"HKCU\Software\Wine\Explorer", "/v", "Desktop", "/d", "shell")
        self.call("reg", "add", r"HKCU\Software\Wine\Explorer\Desktops", "/v", "shell", "/d", SIZE)
        self._stand_in_for_the_browser()
        self._server("-w")
        (self.drive.parent / "dosdevices/z:").unlink()  # so that a scan sees nothing of this machine
        self.start("cmd", "/k", stdin=subprocess.PIPE)  # keeps the desktop open
        self.call("cmd", "/c", "exit")

    def _stand_in_for_the_browser(self):
        """Wine hands a web page to the desktop's xdg-open."""
        self.call("reg", "add", r"HKCR\.html", "/ve", "/d", "htmlfile", "/f")
        opener, given = self.drive / "bin/xdg-open", self.drive / "given"
        opener.parent.mkdir()
        opener.write_text(f'#!/bin/sh\nprintf %s "$1" > {given}.part && mv {given}.part {given}\n')
        opener.chmod(0o755)
        self.variables["PATH"] = f"{opener.parent}:{self.variables['PATH']}"

    def page_for_the_browser(self):
        given = self.drive / "given"
        wait_until(given.exists, "a browser to be started")
        return self.data / re.split(r"[\\/]", given.read_text(errors="replace"))[-1]

    def close(self):
        self._server("-k")
        self._server("-w")
        self.screen.close()

    def _server(self, option):
        subprocess.run(["wineserver", option], env=self.variables, timeout=120)

    def path(self, path):
        return "C:\\" + str(path.relative_to(self.drive)).replace("/", "\\")

    def _words(self, command):
        return [*self._wine, *(word if isinstance(word, str) else self.path(word) for word in command)]

    def start(self, *command, **options):
        folder = self.drive if self.drive.exists() else None
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return self.screen.start(*self._words(command), variables=self.variables, cwd=folder, **quiet, **options)

    def call(self, *command):
        """For a program whose children outlive it, and so must inherit no pipe. Returns its exit status."""
        return self.start(*command).wait(600)

    def run(self, *command, expect=0, **variables):
        env = {**self.variables, **variables}
        return run(*self._words(command), env=env, cwd=self.drive, expect=expect, input=b"", stdin=None)

    def registry(self):
        """All of the user's."""
        self.run("reg", "export", "HKEY_CURRENT_USER", r"C:\user.reg", "/y")
        return (self.drive / "user.reg").read_text(encoding="utf-16")

    def user_path(self):
        """Its type and its text, unexpanded."""
        self.run("reg", "export", r"HKEY_CURRENT_USER\Environment", r"C:\path.reg", "/y")
        text = (self.drive / "path.reg").read_text(encoding="utf-16").replace("\\\n", "")
        kind, data = re.search(r'^"Path"=(hex\(2\):)?(.*)', text, re.MULTILINE | re.IGNORECASE).groups()
        return (
            ("REG_EXPAND_SZ", bytes.fromhex(data.replace(",", "")).decode("utf-16-le")[:-1])
            if kind
            else ("REG_SZ", data)
        )

    def ours(self):
        """The command lines of this prefix's torchkeeper processes, by pid."""
        found = {}
        for process in psutil.process_iter(["cmdline", "environ"]):
            line = " ".join(process.info["cmdline"] or ()).strip()
            if (process.info["environ"] or {}).get("WINEPREFIX") == str(self.drive.parent) and "torchkeeper" in line:
                found[process.pid] = line
        return found

    def shows_tray_icon(self):
        self.screen.screenshot(self.screen.folder / "screen.png")
        with Image.open(self.screen.folder / "screen.png") as picture:
            seen = [colour for _, colour in picture.convert("RGB").crop(TRAY_CORNER).getcolors(10**6)]
        wanted = [ImageColor.getrgb(colour) for state, colour in COLOURS.items() if state != "paused"]
        return any(max(abs(a - b) for a, b in zip(x, y, strict=True)) < 12 for x in seen for y in wanted)

    def add_python(self, folder, *packages):
        """A Windows Python that is registered nowhere, as a portable app has."""
        conda = ["micromamba", "create", "-q", "-y", "--platform", "win-64", "-c", "conda-forge", "--always-copy"]
        source = self.drive.parent.parent / "conda"
        if not source.exists():
            run(*conda, "-p", source, "python=3.11", env=REAL_VARIABLES)
        folder.parent.mkdir(parents=True, exist_ok=True)
        run("cp", "-al", source, folder)
        run("rm", "-r", folder / "conda-meta", folder / "lib", folder / "bin")
        if packages:
            self.uv_install(folder / "Lib/site-packages", *packages)
        return folder / "python.exe"

    def uv_install(self, target, *packages):
        run(*UV_PIP, "install", *FOR_WINDOWS, "--link-mode", "copy", "--target", target, *packages, env=REAL_VARIABLES)

    def download_wheels(self, folder, pyproject):
        """All that pip needs to install the project with no network. uv chooses them: pip would choose for Linux."""
        pins = folder.with_suffix(".txt")
        run(
            *UV_PIP,
            "compile",
            *FOR_WINDOWS,
            "-o",
            pins,
            pyproject,
            "-",
            input=b"hatchling",
            stdin=None,
            env=REAL_VARIABLES,
        )
        target = ("--platform", "win_amd64", "--python-version", "3.11", "--no-deps")
        run(sys.executable, "-m", "pip", "download", *target, "-r", pins, "-d", folder, env=REAL_VARIABLES)
