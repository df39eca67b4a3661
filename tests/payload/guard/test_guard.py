"""Turning it on and off, what it holds, whom it lets through, and that it fails open."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import installers, wheels
from tests.support.environments import Venv
from tests.support.running import cli
from torchkeeper import api
from torchkeeper.knowledge.own_startup_files import GUARD_NAME
from torchkeeper.observe.environments import guard_files
from torchkeeper.system import paths
from torchkeeper.workflows import status

BOTH = pytest.mark.parametrize("name", ["pip", "uv"])
STOPPED = "guard stopped this install"


def test_it_is_off_until_asked_for_and_goes_on_and_off_like_any_change(guarded):
    pip = guarded("pip", "main.py", "comfy/a.py", is_on=False)
    venv, before = pip.venv, pip.venv.snapshot()
    said = cli("guard", venv, expect=0).out
    assert "The guard of ComfyUI is off" in said
    assert "Comfy Desktop" in said.partition("It cannot see")[2]
    cli("guard", venv, "on", answer="n\n", expect=1)
    cli("guard", venv, "on", "--dry-run", expect=0)
    assert venv.snapshot() == before

    done = cli("guard", venv, "on", "--yes", expect=0).out
    assert "Done: Turn the guard on" in done
    assert "It cannot stop conda or the uv command" in done
    assert "is on. It holds torch 2.9.0+cpu." in cli("guard", venv, expect=0).out
    assert "on already" in cli("guard", venv, "on", "--yes", expect=0).out
    assert STOPPED in pip.install("needy").err
    assert api.history(venv)[-1].changes == ()
    cli("guard", venv, "off", "--yes", expect=0)
    assert venv.snapshot() == before
    api.undo(venv)
    assert api.guard(venv).works
    api.undo(venv)
    assert venv.snapshot() == before
    assert status.details(venv.environment).set_aside == ()
    assert pip.install("needy").status == 0


def test_purge_leaves_no_trace(guarded):
    pip = guarded(is_on=False)
    before = pip.venv.snapshot()
    cli("guard", pip.venv, "on", "--yes", expect=0)
    pip.install("needy")
    subprocess.run([pip.venv.python, "-m", "compileall", "-q", pip.venv.site / guard_files.PACKAGE], check=True)
    cli("purge", "--yes", expect=0)
    assert pip.venv.snapshot() == before
    assert not (pip.venv.prefix / ".torchkeeper").exists()
    assert not paths.home_location().exists()


@BOTH
def test_the_pin_follows_a_deliberate_change(guarded, name, wheel_folder):
    installer = guarded(name)
    assert installer.install("torch==2.8.0").status == 0
    assert "to keep torch 2.8.0." in installer.install("needy").err
    # A pin with no tag must not let in the same version with one.
    wheels.torch(wheel_folder / "tagged", "2.8.0+other", script=False)
    assert installer.install("--force-reinstall", "easy", "-f", (wheel_folder / "tagged").as_uri()).status == 0
    assert installer.version("torch") == "2.8.0"
    assert installer.install("needy", TORCHKEEPER_GUARD="off").status == 0
    assert api.guard(installer.venv).held == {"torch": "2.10.0"}


@BOTH
def test_companions_are_held_and_naming_one_frees_only_that(guarded, name, wheel_folder):
    installer = guarded(name)
    installer.venv.install(wheels.torchvision(wheel_folder, "0.24.0+cpu", "2.9.0"))
    assert "viewer wants torchvision>=0.25." in installer.install("viewer").err
    assert "torchvision wants torch==2.10.0." in installer.install("torchvision==0.25.0").err
    assert installer.install("torchvision===0.24.0").status == 0
    assert (installer.version("torch"), installer.version("torchvision")) == ("2.9.0+cpu", "0.24.0")


def test_a_companion_that_does_not_fit_is_not_held(guarded, wheel_folder):
    pip = guarded()
    pip.venv.install(wheels.torchvision(wheel_folder, "0.23.0", "2.8.0"))
    assert pip.install("torchvision").status == 0
    assert (pip.version("torch"), pip.version("torchvision")) == ("2.9.0+cpu", "0.24.0")


@pytest.mark.parametrize("name", installers.NAMES)
def test_it_does_not_take_the_blame_for_another_conflict(guarded, name):
    installer = guarded(name)
    for words in (["quarrelsome"], ["flexible==1.0", "flexible==2.0"], ["absent"]):
        ran = installer.install(*words)
        assert ran.status
        assert "torchkeeper" not in ran.text.replace(str(paths.home()), "")


@BOTH
def test_an_install_into_another_place_is_left_alone(guarded, name, tmp_path):
    installer, other = guarded(name), Venv(tmp_path / "other")
    assert installer.install("needy", "--target", tmp_path / "target").status == 0
    elsewhere = ["--python", other.python]
    words = [*elsewhere, *installer.arguments("needy")] if name == "pip" else installer.arguments("needy", *elsewhere)
    assert installer.run(installer.venv.python, *installer.module, *words).status == 0
    assert (other.torch_version(), installer.version("torch")) == ("2.10.0", "2.9.0+cpu")


@pytest.mark.parametrize("name", ["old-pip", "pip"])
def test_a_package_that_needs_torch_to_be_built_is_built(guarded, name, tmp_path, wheel_folder):
    installer, built = guarded(name), wheels.wheel(wheel_folder, "homemade", "1", requires=["torch"])
    (source := tmp_path / "source").mkdir()
    system = '[build-system]\nrequires = ["torch"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (source / "pyproject.toml").write_text(system)
    copy = f"shutil.copy({str(built)!a}, folder)"
    (source / "backend.py").write_text(f"import os, shutil\nbuild_wheel = lambda folder, *_: os.path.basename({copy})")
    assert installer.install(source).status == 0
    assert (installer.version("homemade"), installer.version("torch")) == ("1", "2.9.0+cpu")


@pytest.mark.parametrize("name", [pytest.param("pip", marks=pytest.mark.wine), "old-pip", "uv"])
def test_kohyas_launcher_gets_the_torch_that_it_pins(guarded, name):
    installer = guarded(name, "kohya_gui.py")
    app = installer.venv.prefix.parent
    (app / "requirements_linux.txt").write_text("torch==2.8.0\neasy\n")
    command = installer.install_command("-r", "requirements_linux.txt")
    ran = installer.run(installer.venv.python, installer.script(app / "setup/validate_requirements.py", *command))
    assert (ran.status, installer.version("torch")) == (0, "2.8.0"), ran.text
    # kohya reads the error stream last, so much text there would hang it.
    assert "steps aside" in ran.err
    assert len(ran.err) < 1000
    assert not api.check(installer.venv, "quick").replaced


def test_a_launcher_keeps_torch_where_it_can_and_its_extensions_do_not_get_its_rights(guarded):
    pip = guarded("pip", "launch.py", "webui.py")
    app, python = pip.venv.prefix.parent, pip.venv.python

    def launch(*command):
        return pip.run(python, pip.script(app / "launch.py", *command))

    assert launch(*pip.install_command("flexible")).status == 0
    assert STOPPED in launch(python, pip.script(app / "extensions/x/install.py", *pip.install_command("needy"))).err
    (app / "requirements.txt").write_text("torch\n")
    assert STOPPED in pip.install("--force-reinstall", "-r", "requirements.txt").err
    assert "absent" in launch(*pip.install_command("-U", "absent")).err
    assert pip.version("torch") == "2.9.0+cpu"
    assert launch(*pip.install_command("needy")).status == 0
    assert pip.version("torch") == "2.10.0"


def cut_short(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


FAULTS = {
    "no-package": lambda site: shutil.rmtree(site / guard_files.PACKAGE),
    "cut-short": lambda site: cut_short(site / guard_files.PACKAGE / "holding.py"),
    "garbage": lambda site: (site / guard_files.PACKAGE / "pins.py").write_bytes(b"\0\xff" * 99),
    "empty": lambda site: (site / GUARD_NAME).write_bytes(b""),
    "no-data": lambda site: shutil.rmtree(paths.home()),
    "uninstalled": lambda site: (guard_files.notes_folder() / "program").write_text(json.dumps(str(site / "gone"))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails_open_and_in_silence(guarded, fault):
    pip = guarded()
    FAULTS[fault](pip.venv.site)
    ran = pip.install("-q", "needy", PIP_ROOT_USER_ACTION="ignore")
    assert (ran.status, ran.text, pip.version("torch")) == (0, "", "2.10.0")
    # What lies with torchkeeper mends itself.
    assert api.guard(pip.venv).works == (fault in ("no-data", "uninstalled"))


def test_a_damaged_guard_says_so_and_can_be_renewed(guarded):
    pip = guarded()
    FAULTS["cut-short"](pip.venv.site)
    assert "does not work, as its files are missing or damaged" in cli("guard", pip.venv, expect=1).out
    cli("guard", pip.venv, "on", "--yes", expect=0)
    assert STOPPED in pip.install("needy").err


def test_a_guard_that_would_not_take_hold_is_rolled_back(guarded):
    venv = guarded(is_on=False).venv
    (venv.site / "a.pth").write_text("import sys; sys.modules['_torchkeeper_guard'] = None\n")
    assert "did not take hold" in cli("guard", venv, "on", "--yes", expect=1).err
    assert not api.guard(venv).is_on


def test_a_moved_portable_app_is_still_guarded(guarded, equip, tmp_path):
    folder = guarded("pip", "kohya_gui.py").venv.prefix.parent.rename(tmp_path / "moved ü")
    pip = equip(Venv(folder / "venv", create=False))
    assert STOPPED in pip.install("needy").err
    (folder / "requirements.txt").write_text("torch==2.8.0")
    assert pip.install("-r", "requirements.txt").status == 0


def test_other_starts_load_nothing_more(guarded):
    venv, modules = guarded(is_on=False).venv, "import sys; print(sorted(sys.modules))"
    before = venv.run(modules)
    assert installers.guard_on(venv).run(modules) == before


REAL_HOME = Path.home()


@pytest.mark.large
@pytest.mark.parametrize("version", ["3.8", "3.9", "3.13"])
def test_under_other_pythons(version, tmp_path, tagged_torch, offer):
    found = next(REAL_HOME.glob(f".pyenv/versions/{version}.*/bin/python"), None) or shutil.which(f"python{version}")
    subprocess.run([found or pytest.skip(f"needs Python {version}"), "-m", "venv", tmp_path / "é v"], check=True)
    venv = installers.guard_on(Venv(tmp_path / "é v", create=False).install(tagged_torch))
    pip = installers.Installer("pip", os.devnull, venv, offer)
    assert "needy wants torch>=2.10." in pip.install("needy", flags=["-s"]).err


def test_a_companion_that_is_built_from_its_folder_is_let_through(guarded, wheel_folder, tmp_path):
    pip = guarded()
    pip.venv.install(wheels.wheel(wheel_folder, "sageattention", "1.0.6"))
    built = wheels.wheel(wheel_folder, "sageattention", "2.2.0", requires=["torch"])
    (project := tmp_path / "SageAttention").mkdir()
    (project / "pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]')
    backend = f"lambda to, *more, **named: os.path.basename(shutil.copy({str(built)!r}, to))"
    (project / "b.py").write_text(f"import os, shutil\nbuild_wheel = {backend}")
    assert pip.install(str(project)).status == 0
    assert (pip.venv.site / "sageattention-2.2.0.dist-info").exists()
