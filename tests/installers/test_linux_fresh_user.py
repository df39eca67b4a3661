"""A real, new account with no rights, whose home has a space in its name."""

import contextlib
import json
import os
import pwd
import secrets
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.installers.clones import REAL_VARIABLES, copy_checkout, need, run
from tests.support import wheels
from tests.support.running import wait_until

pytestmark = pytest.mark.large
NETWORK_SETTINGS = ("PIP_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class User:
    def __init__(self, name, home):
        self.name, self.home = name, home

    def type(self, line, expect=0):
        """Into a new login shell."""
        variables = {name: value for name, value in REAL_VARIABLES.items() if name.upper().startswith(NETWORK_SETTINGS)}
        variables |= {"HOME": str(self.home), "SHELL": "/bin/bash", "LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
        identity = {"user": self.name, "group": pwd.getpwnam(self.name).pw_gid, "extra_groups": []}
        return run("bash", "-lc", line, env=variables, cwd=self.home, expect=expect, **identity)

    def processes(self):
        everyone = psutil.process_iter(["username", "status"])
        return [each for each in everyone if each.info["username"] == self.name and each.info["status"] != "zombie"]


@pytest.fixture
def user():
    if os.geteuid():
        pytest.skip("needs root, to add a user and remove it again")
    need("useradd", "userdel", "systemd-analyze", "/usr/bin/python3")
    with tempfile.TemporaryDirectory() as scratch:  # pytest's own folders are closed to other users
        os.chmod(scratch, 0o755)
        user = User(f"keeper{secrets.token_hex(4)}", Path(scratch, "Zoë van Dijk"))
        run("useradd", "--no-log-init", "--create-home", "--home-dir", user.home, "--shell", "/bin/bash", user.name)
        try:
            yield user
        finally:
            for process in user.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()
            run("userdel", "--force", user.name)


def test_a_new_user_installs_uses_and_uninstalls(user, tmp_path):
    copy_checkout(user.home / "clone")
    shutil.copy(wheels.torch(tmp_path), user.home)
    run("chown", "-R", f"{user.name}:", user.home)
    user.type("python3 -m venv ComfyUI/venv && ComfyUI/venv/bin/python -m pip install --no-index torch-*.whl")
    profile = (user.home / ".bashrc").read_bytes()

    said = user.type("cd clone && installers/install.sh")
    assert "torchkeeper is running." in said
    assert str(user.home / "ComfyUI/venv") in said
    user.type("torchkeeper-tray --help && torchkeeper watch ComfyUI")

    def statuses():
        return json.loads(user.type("torchkeeper status --json", expect=None))["environments"]

    wait_until(lambda: any(entry["depth"] not in (None, "quick") for entry in statuses()), "the first check")

    # A new account has no user systemd running. A stand-in systemctl has the unit written all the same.
    user.type("mkdir -m 700 stand-ins run && ln -s /bin/true stand-ins/systemctl")
    assert "Upgraded" in user.type('PATH="$HOME/stand-ins:$PATH" clone/installers/install.sh')
    verify = 'XDG_RUNTIME_DIR="$HOME/run" systemd-analyze --user verify ~/.config/systemd/user/torchkeeper.service'
    assert user.type(verify) == ""
    assert len(statuses()) == 1

    user.type("~/.local/lib/torchkeeper/uninstall.sh --purge")
    assert user.processes() == []
    assert [path for path in user.home.rglob("*torchkeeper*") if user.home / "clone" not in path.parents] == []
    assert (user.home / ".bashrc").read_bytes() == profile
    assert user.type("ComfyUI/venv/bin/python -c 'import torch; print(torch.__version__)'") == "2.13.0+cpu\n"
