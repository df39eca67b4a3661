"""A check from end to end, with the stand-in torch."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.support import wheels
from tests.support.running import cli, command, write_settings


def test_the_json_has_the_published_shape(cpu_venv):
    ran = cli("check", cpu_venv, "--json", expect=0)
    assert json.loads(ran.out)["schema"] == 1
    assert (
        ran.entry.items() >= {"prefix": str(cpu_venv.prefix), "name": "studio", "cudnn": None, "findings": []}.items()
    )
    assert ran.entry["torch"].items() >= {"version": "2.13.0+cpu", "backend": "cpu"}.items()
    assert ran.entry["benchmark"]["kernels"]["conv2d-vae"]["median_s"] == pytest.approx(300e-6, rel=0.02)
    assert ran.entry["checked_at"].endswith("+00:00")


def test_a_prefix_an_interpreter_an_app_folder_and_the_active_venv_are_one_environment(cpu_venv):
    for named in (cpu_venv.prefix, cpu_venv.python, cpu_venv.prefix.parent, cpu_venv.site):
        assert cli("check", named, "--quick", "--json", expect=0).entry["prefix"] == str(cpu_venv.prefix)
    assert cli("check", "--quick", "--json", VIRTUAL_ENV=cpu_venv).entry["prefix"] == str(cpu_venv.prefix)
    assert len(json.loads(cli("history", cpu_venv, "--json").out)["checks"]) == 5


def test_a_check_writes_nothing_into_the_environment_and_quick_runs_nothing(make_venv, wheel_folder, tmp_path):
    ran = tmp_path / "ran"
    venv = make_venv("a/venv", wheels.torch(wheel_folder, on_import=f"open({str(ran)!r}, 'w').close()"))
    shutil.rmtree(venv.site / "torch/__pycache__")  # as after uv
    before = venv.snapshot()
    assert cli("check", venv, "--quick", "--json", expect=0).entry["benchmark"] is None
    assert not ran.exists()
    cli("check", venv, expect=0)
    assert ran.exists()
    assert venv.snapshot() == before
    assert not (venv.prefix / ".torchkeeper").exists()


@pytest.mark.wine
def test_bad_paths_give_one_line(make_venv, tmp_path):
    (tmp_path / "notes.txt").touch()
    (tmp_path / "empty").mkdir()
    causes = {
        tmp_path / "missing": "does not exist",
        tmp_path / "notes.txt": "is not a Python environment",
        tmp_path / "empty": "is not a Python environment",
        make_venv().prefix: "There is no torch",
    }
    for path, cause in causes.items():
        ran = cli("check", path, "--json", expect=2)
        assert cause in ran.err
        assert (ran.out, len(ran.err.splitlines())) == ("", 1)
    assert "torchkeeper scan" in cli("check", expect=2).err


@pytest.mark.parametrize(
    ("on_import", "title", "evidence"),
    [
        ("raise ImportError('libfoo is missing')", "torch fails while loading", "libfoo is missing"),
        ("sys.exit(0)", "torch fails while loading", "SystemExit"),
        ("print('dying', flush=True); os.abort()", "torch crashes while loading", "dying"),
        ("os._exit(0)", "torch crashes while loading", "exit code 0"),
        ("_knobs['crash'] = 'conv'", "torch crashes at UNet convolution", "Python ended"),
    ],
)
def test_a_probe_that_dies_names_the_step(make_venv, wheel_folder, on_import, title, evidence):
    ran = cli("check", make_venv("a/venv", wheels.torch(wheel_folder, on_import=on_import)), "--json", expect=1)
    assert ran.rules == ["torch-broken"]
    assert ran.finding("torch-broken")["title"] == title
    assert evidence in ran.finding("torch-broken")["evidence"][0]


@pytest.mark.wine
def test_a_probe_that_hangs_is_ended_with_all_it_started(make_venv, wheel_folder, tmp_path):
    write_settings(probe_timeout_s=20 if wheels.WINDOWS else 5)
    child = "import subprocess; child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)'])"
    note = f"print(os.getpid(), child.pid, file=open({str(tmp_path / 'pids')!r}, 'w'), flush=True)"
    venv = make_venv("a/venv", wheels.torch(wheel_folder, on_import=f"{child}; {note}; time.sleep(300)"))
    assert cli("check", venv, "--json", expect=1).finding("torch-broken")["title"] == "torch hangs while loading"
    for pid in map(int, (tmp_path / "pids").read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_probe_that_was_killed_from_outside_is_run_again(make_venv, wheel_folder, tmp_path):
    mark = repr(str(tmp_path / "once"))
    once = f"if not os.path.exists({mark}): os.mkdir({mark}); os.kill(os.getpid(), 15)"
    assert cli("check", make_venv("a/venv", wheels.torch(wheel_folder, on_import=once)), "--json", expect=0).rules == []


def test_noise_from_packages_does_no_harm(make_venv, wheel_folder):
    noise = "os.write(1, b'{\"end\": true}\\xff\\n' * 20000); os.write(2, b'\\x1b[31mnoise')"
    ran = cli("check", make_venv("a/venv", wheels.torch(wheel_folder, on_import=noise)), "--json", expect=0)
    assert (ran.rules, ran.err) == ([], "")


def test_a_dead_interpreter_is_named(cpu_venv):
    cpu_venv.python.unlink()
    if wheels.WINDOWS:
        cpu_venv.python.write_bytes(b"no program")
    else:
        cpu_venv.python.symlink_to("/removed/python3")
    assert "Python does not start" in cli("check", cpu_venv, expect=1).out


def test_a_companion_that_kills_the_process_hides_no_other_and_working_ones_are_tried_once(
    cpu_venv, wheel_folder, tmp_path
):
    files = {"torchvision/__init__.py": "import os; os.abort()", "torchvision/ops.py": "nms = print"}
    cpu_venv.install(wheels.wheel(wheel_folder, "torchvision", "0.28.0", files))
    cpu_venv.install(wheels.wheel(wheel_folder, "torchaudio", "2.11.0", {"torchaudio/__init__.py": "1 / 0"}))
    ran = cli("check", cpu_venv, "--json", expect=1)
    assert ran.finding("companion-mismatch")["title"] == "torchvision and torchaudio do not fit this torch"
    assert ran.entry["benchmark"]["kernels"]
    for name in ("torchvision", "torchaudio"):
        (cpu_venv.site / name / "__init__.py").write_text(f"open({str(tmp_path / name)!a}, 'a').write('tried')")
    for _ in range(2):
        assert cli("check", cpu_venv, "--json", expect=0).rules == []
    assert (tmp_path / "torchvision").read_text() == "tried"


def test_another_torch_on_pythonpath_is_the_one_cause(cpu_venv, tmp_path):
    shutil.copytree(cpu_venv.site / "torch", tmp_path / "elsewhere/torch")
    path = os.pathsep.join(filter(None, [str(tmp_path / "elsewhere"), os.environ.get("PYTHONPATH")]))
    assert cli("check", cpu_venv, "--json", expect=1, PYTHONPATH=path).rules == ["torch-shadowed"]


def test_a_torch_borrowed_through_a_pth_file_is_checked_but_never_changed(cpu_venv, make_venv):
    borrower = make_venv("b/venv")
    (borrower.site / "shared.pth").write_text(f"{os.path.relpath(cpu_venv.site, borrower.site)}\n", encoding="utf-8")
    assert cli("check", borrower, "--json", expect=0).entry["torch"]["version"] == "2.13.0+cpu"
    (cpu_venv.site / "torch/nested/module.py").unlink()
    assert cli("check", borrower, "--json", expect=1).finding("install-damaged")["fixes"][0]["safety"] == "manual"


def test_a_dismissal_holds_until_the_facts_change(machine, old_cudnn_venv, wheel_folder):
    machine.nvidia()
    cli("check", old_cudnn_venv, expect=1)
    assert "did not report" in cli("dismiss", old_cudnn_venv, "slowdown", expect=2).err
    assert "no rule called" in cli("dismiss", old_cudnn_venv, "nonsense", expect=2).err
    cli("dismiss", old_cudnn_venv, "cudnn-outdated", expect=0)
    assert cli("check", old_cudnn_venv, "--json", expect=0).finding("cudnn-outdated")["dismissed"]
    old_cudnn_venv.reinstall(wheels.cudnn(wheel_folder, "8.6.0.163"))
    assert not cli("check", old_cudnn_venv, "--json", expect=1).finding("cudnn-outdated")["dismissed"]


def test_a_quick_check_does_not_forget_what_running_torch_showed(make_venv, wheel_folder):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, nan="conv"))
    assert cli("check", venv, "--json", expect=1).rules == ["wrong-results"]
    assert cli("check", venv, "--quick", "--json", expect=1).rules == ["wrong-results"]


@pytest.mark.parametrize(
    ("state", "rules"),
    [
        ({"nvml_error": 18, "unusable": 1}, ["driver-mismatch"]),
        ({"unusable": 1}, ["gpu-unavailable"]),
        ({"nvml_crash": 1}, []),
        ({"reasons": 0x20, "temperature_c": 88}, ["gpu-throttled"]),
        ({"reasons": 0x20, "temperature_c": 55}, []),
        ({"link_width": 1}, ["gpu-throttled"]),
        ({"reasons": 0x4, "power_limit_w": 250, "link_width": 8}, []),
        ({"knobs": {"slow": {"launch": 8}}}, ["launch-bound"]),
    ],
)
def test_what_the_driver_reports(machine, make_venv, wheel_folder, state, rules):
    machine.nvidia(**state)
    built = wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True, real_seconds=0.002)
    assert cli("check", make_venv("a/venv", built), "--json").rules == rules


@pytest.mark.wine
def test_output_survives_a_cp1252_console_and_odd_names(make_venv, wheel_folder):
    name = "模型 [bold] & co" + ("" if sys.platform == "win32" else " \x1b[2J")
    venv = make_venv(f"{name}/venv", wheels.torch(wheel_folder))
    shown = cli("check", venv, expect=0, PYTHONIOENCODING="cp1252").out
    assert "[bold] & co" in shown.splitlines()[0]
    assert shown.splitlines()[0].endswith("all is well (the app was not tested)")
    assert "\x1b" not in shown
    assert cli("check", venv, "--quick", "--json", PYTHONIOENCODING="cp1252").entry["name"] == name


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour_unless_no_color_is_set(cpu_venv, monkeypatch, no_color):
    import pty

    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    subprocess.run(command("check", cpu_venv), stdout=theirs, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):
        while True:
            shown += terminal.read(65536)
    assert b"running torch" in shown
    assert (b"\x1b[32m" in shown) == (not no_color)


def test_reports_are_written_and_read_back(machine, old_cudnn_venv, home, tmp_path):
    machine.nvidia()
    cli("watch", old_cudnn_venv, expect=0)
    cli("check", expect=1)
    assert cli("status", "--json", expect=1).rules == ["cudnn-outdated"]
    cli("report", "--html", tmp_path / "page.html", expect=0)
    assert "too old for your" in (tmp_path / "page.html").read_text(encoding="utf-8")
    pasted = cli("report", "webui", "--markdown", expect=0).out
    assert cli("explain", "-", "--json", answer=pasted, expect=1).rules == ["cudnn-outdated"]
    assert "Cannot write" in cli("report", "--html", tmp_path / "missing/page.html", expect=2).err
