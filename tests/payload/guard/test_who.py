"""Who installed it, and what is said and offered when torch was replaced."""

import json
import os
import subprocess
import sys
import threading

import pytest

from tests.support import installers, wheels
from tests.support.running import cli, wait_until
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.observe.environments import guard_files
from torchkeeper.observe.installs import notes
from torchkeeper.protocol import client
from torchkeeper.protocol.changes import SetGuard
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper.system import paths

BY_MANAGER = "by ComfyUI-Manager for the node Vidéo"


def as_manager(installer, folder, *words):
    """ComfyUI-Manager runs in ComfyUI's process, and starts pip in the node's folder."""
    (folder / "custom_nodes/comfyui-manager").mkdir(parents=True, exist_ok=True)
    (folder / "custom_nodes/Vidéo").mkdir(exist_ok=True)
    main = installer.script(folder / "elsewhere/main.py", *installer.install_command(*words))
    return installer.run(installer.venv.python, main, cwd=folder / "custom_nodes/Vidéo")


def installed_by(venv, package):
    return next(change.by for change in api.check(venv, "quick").changes if change.name == package)


def test_a_finding_and_the_history_name_the_manager_and_the_node_and_hold_no_secret(healthy_app, equip):
    pip = equip(installers.guard_on(healthy_app.venv))
    index = "https://me:hunter2pass@127.0.0.1/simple"
    assert as_manager(pip, healthy_app.folder, healthy_app.wheel("numpy==1.24.4"), "-i", index).status == 0
    finding = healthy_app.check().finding("app-broken")
    assert f"numpy 1.24.4 was installed {BY_MANAGER}." in finding["effect"]
    assert "numpy-1.24.4-py3-none-any.whl" in finding["evidence"][-1]
    assert f"from 2.2.6 to 1.24.4, installed {BY_MANAGER}" in cli("history", healthy_app).out
    assert BY_MANAGER in healthy_app.check().finding("app-broken")["effect"]
    assert not any(b"hunter2" in file.read_bytes() for file in paths.home().rglob("*.*") if file.is_file())
    cli("fix", healthy_app, "--yes", expect=0)
    assert [change.by for change in api.history(healthy_app)[-1].changes] == ["by torchkeeper"]


@pytest.mark.parametrize("name", ["pip", "uv"])
def test_each_kind_of_caller_is_named(guarded, name):
    installer = guarded(name, "launch.py", "webui.py")
    venv, app = installer.venv, installer.venv.prefix.parent
    api.check(venv, "quick")
    extension = installer.script(app / "extensions/tagger/install.py", *installer.install_command("easy"))
    installer.run(venv.python, installer.script(app / "launch.py", venv.python, extension))
    installer.run(venv.python, installer.script(app / "launch.py", *installer.install_command("flexible")))
    installer.install("--no-deps", "misfit")
    venv.install(next(installer.offer.glob("needy*")))
    changes = api.check(venv, "quick").changes
    found = {change.name: change.by for change in changes if change.kind == "package"}
    expected = {"easy": "by the extension tagger", "flexible": "by A1111's launcher", "misfit": f"with {name}"}
    assert found == {**expected, "needy": None}
    unasked = ["-y"] if name == "pip" else []
    installer.run(venv.python, *installer.module, "uninstall", "easy", *unasked)
    assert installed_by(venv, "easy") == f"with {name}"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_by_you_in_a_terminal(guarded):
    pip = guarded()
    api.check(pip.venv, "quick")
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": subprocess.DEVNULL, "stderr": theirs}
    subprocess.run(pip.install_command("-U", "torch"), env=pip.variables(), check=True, **streams)
    os.close(ours)
    os.close(theirs)
    assert installed_by(pip.venv, "torch") == "by you, in a terminal"
    assert api.check(pip.venv).findings == ()


def test_a_bare_uv_is_caught_afterwards_and_torch_is_put_back_offline(guarded, offer):
    venv = guarded(is_on=False).venv
    cli("guard", venv, "on", "--yes", expect=0)
    venv.uv("install", "needy", "-f", offer)
    for _ in range(2):
        finding = cli("check", venv, "--json", expect=1).finding("torch-replaced")
        assert finding["title"] == "torch 2.9.0+cpu was replaced with 2.10.0"
    assert "needy asks for torch>=2.10" in cli("fix", venv, "torch-replaced", "--yes", expect=0).out
    assert (venv.torch_version(), api.check(venv).findings) == ("2.9.0+cpu", ())
    api.undo(venv)
    assert (venv.torch_version(), api.check(venv).findings) == ("2.10.0", ())


def test_the_note_is_written_though_pip_forbids_imports_once_it_installs(guarded):
    pip = guarded()
    script, new = pip.venv.prefix.parent / "pip", pip.venv.site / "new-1.dist-info"
    script.write_text(f"import os, sys\nos.mkdir({str(new)!a})\nsys.meta_path.clear()\n")
    assert pip.run(pip.venv.python, script, "install", "torch==2.8.0").status == 0
    assert [note.changed for note in notes.of(pip.venv.environment)] == [("new",)]


def test_a_node_that_names_torch_gets_it_and_is_reported_until_that_is_dismissed(guarded):
    pip = guarded("pip", "main.py", "comfy/a.py")
    api.check(pip.venv)
    script = pip.venv.prefix.parent / "custom_nodes/bold/install.py"
    assert pip.run(pip.venv.python, pip.script(script, *pip.install_command("torch==2.8.0"))).status == 0
    (finding,) = api.check(pip.venv).problems
    assert "torch 2.8.0 was installed by the node bold." in finding.effect
    api.dismiss(pip.venv, finding.rule)
    assert api.check(pip.venv).problems == api.check(pip.venv).findings == ()


def test_a_replacement_that_breaks_torch_is_one_problem(guarded, wheel_folder):
    venv = guarded().venv
    api.check(venv)
    venv.uv("install", wheels.torch(wheel_folder, "2.10.0+cpu", on_import="raise OSError('no')"))
    assert [finding.rule for finding in api.check(venv).problems] == ["torch-broken"]


def test_a_stopped_install_is_notified_once_and_kept_in_the_history(guarded, service):
    pip = guarded("pip", "main.py", "comfy/a.py")
    watch_list.watch([pip.venv.environment])
    service.start().wait_for_checks(pip.venv, 1)
    assert client.view().watched[0].is_guarded
    assert pip.install("needy", "--dry-run").status == as_manager(pip, pip.venv.prefix.parent, "needy").status == 1
    notice = service.next_notice()
    assert notice.kind == "stopped"
    assert f"guard stopped an install {BY_MANAGER}, to keep torch 2.9.0+cpu.\nneedy wants torch>=2.10.\n" in notice.body
    assert notes.take_untold_stops() == []
    assert "Stopped by the guard: An install by ComfyUI-Manager" in cli("history", pip.venv).out
    client.send(ApplyChange(pip.venv.environment.id, SetGuard(False)))
    assert service.next_notice().title == "ComfyUI: the guard is off"
    assert pip.install("needy").status == 0


@pytest.mark.parametrize("name", ["pip", "uv"])
def test_with_no_guard_the_service_names_the_installer_that_it_saw_and_offers_the_guard(guarded, service, index, name):
    installer = guarded(name, "main.py", "comfy/a.py", is_on=False)
    venv, may_download = installer.venv, threading.Event()
    wheels.torch(index.folder, "2.10.0+cpu", script=False)
    wheels.wheel(index.folder, "needy", "1.0", requires=["torch>=2.10"])
    index.on_download = lambda name: may_download.wait(60)
    watch_list.watch([venv.environment])
    service.start().wait_for_checks(venv, 1)
    start = [*installer.folder.glob("bin/uv*"), "pip"] if name == "uv" else [venv.python, "-m", "pip"]
    command = [*start, "install", "needy", "-i", index.url]
    if name == "uv":
        command += ["--python", venv.python]
    script = installer.script(venv.prefix.parent / "custom_nodes/Vidéo/install.py", *command)
    variables = installer.variables() | {"UV_OFFLINE": "0"}
    with subprocess.Popen([venv.python, script], env=variables, stdin=subprocess.DEVNULL) as node:
        wait_until(lambda: any(path.endswith(".whl") for path in index.requests), "the download")
        (venv.site / "stir").touch()  # spares the wait for the service's next look at all processes
        threading.Timer(5 if wheels.WINDOWS else 1.5, may_download.set).start()
    assert node.returncode == 0
    notice = service.next_notice()
    assert "torch changed from 2.9.0+cpu to 2.10.0+cpu, installed by the node Vidéo." in notice.body
    assert notice.offers_guard
    client.send(ApplyChange(venv.environment.id, SetGuard(True)))
    assert service.next_notice().title == "ComfyUI: the guard is on"
    assert (client.view().watched[0].is_guarded, client.view().watched[0].problems) == (True, ())


def test_damaged_and_later_notes_are_passed_over_and_old_ones_dropped(guarded):
    pip, folder = guarded(), guard_files.notes_folder()
    api.check(pip.venv, "quick")
    pip.install("easy")
    (note,) = folder.glob("*.json")
    later = json.loads(note.read_text()) | {"format": 2, "in_terminal": True, "began": note.stat().st_mtime - 0.5}
    (folder / "9-1.json").write_text(json.dumps(later))
    for number in range(600):
        (folder / f"1-{number}.json").write_text('{"format": 1' + "}" * (number % 2))
    assert installed_by(pip.venv, "easy") == "with pip"
    assert len(list(folder.glob("*.json"))) == 500
    assert note.exists()
