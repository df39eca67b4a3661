"""The guard changes nothing about an install but torch, and never loses torch without a word."""

import hashlib

import pytest

from tests.payload.guard.test_guard import BOTH, FAULTS, STOPPED
from tests.support import installers, wheels
from tests.support.running import cli
from torchkeeper import api
from torchkeeper.observe.environments import guard_files


@BOTH
def test_a_range_lifts_it_only_if_this_torch_is_outside(guarded, name):
    installer = guarded(name)
    assert STOPPED in installer.install("torch>=2.1,<3", "needy").err
    assert installer.install("torch<2.9", "easy").status == 0
    assert installer.version("torch") == "2.8.0"


@pytest.mark.parametrize(("name", "variable"), [("pip", "PIP_CONSTRAINT"), ("uv", "UV_CONSTRAINT")])
def test_the_users_constraints_hold_beside_ours(guarded, name, variable, tmp_path):
    installer, files = guarded(name), [tmp_path / "a.txt", tmp_path / "b.txt"]
    for file, text in zip(files, ("flexible<2", "torchvision<0.24"), strict=True):
        file.write_text(text)
    variables = {variable: " ".join(file.as_uri() for file in files)}
    assert installer.install("--no-deps", "flexible", "torchvision", **variables).status == 0
    assert (installer.version("flexible"), installer.version("torchvision")) == ("1.0", "0.23.0")


@pytest.mark.skipif(wheels.WINE, reason="the downloaded uv is Linux's")
def test_an_old_uv_upgrades_although_no_index_has_this_torch(guarded):
    uv = guarded("uv")
    assert uv.install(installers.old_wheel("uv"), "easy").status == 0
    assert uv.run(uv.venv.python, "-m", "uv", "--version").out.split()[1] == "0.5.11"
    ran = uv.install("-U", "flexible", "easy")
    assert (ran.status, uv.version("flexible"), uv.version("torch")) == (0, "1.0", "2.9.0+cpu"), ran.text
    assert STOPPED in uv.install("-U", "needy").err


def test_uv_installs_from_a_lock_file_unless_that_holds_another_torch(guarded, offer):
    uv = guarded("uv")

    def install(name, version):
        wheel = next(offer.glob(f"{name}-{version}-*"))
        place = f'url = "{wheel.as_uri()}", hashes = {{ sha256 = "{hashlib.sha256(wheel.read_bytes()).hexdigest()}" }}'
        package = f'[[packages]]\nname = "{name}"\nversion = "{version}"\nwheels = [{{ {place} }}]\n'
        (uv.venv.prefix.parent / "pylock.toml").write_text(f'lock-version = "1.0"\ncreated-by = "uv"\n{package}')
        return uv.install("-r", "pylock.toml")

    assert (install("easy", "1.0").status, uv.version("easy")) == (0, "1.0")
    assert "The lock file wants torch==2.10.0." in install("torch", "2.10.0").err
    assert uv.version("torch") == "2.9.0+cpu"


@BOTH
def test_a_node_gets_a_newer_companion_that_fits_this_torch(guarded, name, wheel_folder):
    installer, newer = guarded(name), wheel_folder / "newer"
    installer.venv.install(wheels.wheel(wheel_folder, "xformers", "0.0.33", requires=["torch"]))
    wheels.wheel(newer, "xformers", "0.0.35", requires=["torch>=2.9"])
    (installer.venv.prefix.parent / "node.txt").write_text("xformers>=0.0.34\n")
    assert installer.install("-r", "node.txt", "-f", newer.as_uri()).status == 0
    assert (installer.version("xformers"), installer.version("torch")) == ("0.0.35", "2.9.0+cpu")


@BOTH
def test_where_it_stepped_aside_the_next_check_says_that_torch_was_replaced(guarded, name):
    installer = guarded(name, "kohya_gui.py")
    api.check(installer.venv)
    (installer.venv.prefix.parent / "requirements.txt").write_text("needy\n")
    assert "steps aside" in installer.install("-r", "requirements.txt").err
    (finding,) = (item for item in api.check(installer.venv).problems if item.rule == "torch-replaced")
    assert "stepped aside" in finding.evidence[0] and finding.fixes[0].safety != "manual"


def test_the_status_says_that_it_has_stopped_working_and_one_fix_mends_it(guarded):
    pip = guarded()
    cli("watch", pip.venv, expect=0)
    FAULTS["garbage"](pip.venv.site)
    assert cli("check", pip.venv, "--json").rules == ["guard-broken"]
    assert "The guard has stopped working" in cli("status").out
    cli("fix", pip.venv, "guard-broken", "--yes", expect=0)
    assert STOPPED in pip.install("needy").err and (pip.venv.site / guard_files.PACKAGE).is_dir()


def test_it_does_not_claim_to_cover_a_forge_that_installs_with_uv(guarded):
    venv = guarded("pip", "launch.py", "webui.py", "modules_forge/config.py").venv
    assert "own installers" in cli("guard", venv).out.partition("It cannot see")[0]
    (venv.prefix.parent / "webui-user.sh").write_text('export COMMANDLINE_ARGS="--uv"\n')
    (venv.prefix.parent / "webui-user.bat").write_text("set COMMANDLINE_ARGS=--uv\ncall webui.bat\n")
    covered, _, missed = cli("guard", venv).out.partition("It cannot see")
    assert "own installers" not in covered and "--uv makes them run uv" in missed
