import io
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support import wheels
from tests.support.environments import Venv, link_or_copy
from tests.support.libraries import cudnn_files
from tests.support.running import cli, command, idle_python

linux_only = pytest.mark.skipif(sys.platform == "win32", reason="Linux's library search")


def test_old_cudnn_on_a_4090_is_found_fixed_and_undone(machine, index, old_cudnn_venv, tmp_path):
    machine.nvidia()
    wheels.cudnn(index.folder, "8.7.0.84")
    shutil.copytree(old_cudnn_venv, tmp_path / "twin", symlinks=True, copy_function=link_or_copy)
    twin, before = Venv(tmp_path / "twin", create=False), old_cudnn_venv.snapshot()

    found = cli("check", old_cudnn_venv, "--json", expect=1)
    assert found.rules == ["cudnn-outdated"]
    assert found.entry["cudnn"] == {"version": "8.5.0"}
    assert found.finding("cudnn-outdated")["fixes"][0]["safety"] == "safe"

    fixed = cli("fix", old_cudnn_venv, "--yes", expect=0)
    assert "3.0x faster" in fixed.out
    assert old_cudnn_venv.cudnn_version() == "8.7.0"
    assert old_cudnn_venv.run("import importlib.metadata as m; print(m.version('nvidia-cudnn-cu11'))") == "8.7.0.84"
    assert {path.name for path in (old_cudnn_venv.site / "nvidia/cudnn/lib").iterdir()} == set(cudnn_files("8.7.0"))
    assert cli("check", old_cudnn_venv, "--json", expect=0).rules == []
    assert twin.snapshot() == before

    cli("undo", old_cudnn_venv, "--yes", expect=0)
    assert old_cudnn_venv.snapshot() == before
    assert not (old_cudnn_venv.prefix / ".torchkeeper").exists()
    assert "nothing to undo" in cli("undo", old_cudnn_venv, "--yes", expect=1).err


@pytest.mark.wine
def test_bundled_cudnn_is_swapped_in_torchs_own_folder_and_pip_can_still_remove_it(make_venv, wheel_folder):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.0.1+cu117", "8.5.0.96", bundled=True))
    swapped = cli("cudnn", venv, "--from", wheels.cudnn(wheel_folder, "8.9.5.29"), "--yes", expect=0)
    assert "Speed on a card was not measured" in swapped.out
    assert venv.cudnn_version() == "8.9.5"
    assert {path.name for path in (venv.site / "torch/lib").glob("*cudnn*")} == set(cudnn_files("8.9.5"))
    assert not (venv.site / "nvidia").exists()
    assert cli("check", venv, "--quick", "--json", expect=0).entry["cudnn"] == {"version": "8.9.5"}
    venv.pip("uninstall", "-y", "torch")
    assert not list(venv.site.rglob("*cudnn*"))


def nvidia_archive(folder, version="8.9.7.29", cuda=11, extra=()):
    files = {**cudnn_files(version), **dict(extra)}
    if sys.platform == "win32":
        path = folder / f"cudnn-windows-x86_64-{version}_cuda{cuda}-archive.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in files.items():
                archive.writestr(f"cudnn-archive/bin/{name}", data)
        return path
    path = folder / f"cudnn-linux-x86_64-{version}_cuda{cuda}-archive.tar.xz"
    with tarfile.open(path, "w:xz") as archive:
        for name, data in files.items():
            member, link = (
                tarfile.TarInfo(f"cudnn-archive/lib/{name}.9.7"),
                tarfile.TarInfo(f"cudnn-archive/lib/{name}"),
            )
            member.size, link.type, link.linkname = len(data), tarfile.SYMTYPE, f"{name}.9.7"
            archive.addfile(link)
            archive.addfile(member, io.BytesIO(data))
    return path


def test_nvidias_archive_leaves_truthful_metadata(old_cudnn_venv, tmp_path):
    cli("cudnn", old_cudnn_venv, "--from", nvidia_archive(tmp_path), "--yes", expect=0)
    assert old_cudnn_venv.cudnn_version() == "8.9.7"
    listed = [path.name for path in old_cudnn_venv.site.glob("nvidia_cudnn*")]
    assert listed == ([] if sys.platform == "win32" else ["nvidia_cudnn_cu11-8.9.7.29.dist-info"])
    assert cli("check", old_cudnn_venv, "--json", expect=0).rules == []


@pytest.mark.parametrize(
    ("version", "cuda", "reason"),
    [
        ("9.1.0.70", 11, "another major version"),
        ("8.4.1.50", 11, "older than the 8.5.0"),
        ("8.9.7.29", 12, "is for CUDA 12"),
    ],
)
def test_a_cudnn_that_does_not_fit_is_refused_with_the_reason(old_cudnn_venv, tmp_path, version, cuda, reason):
    before = old_cudnn_venv.snapshot()
    for source in (wheels.cudnn(tmp_path / "new", version, cuda), nvidia_archive(tmp_path, version, cuda)):
        assert reason in cli("cudnn", old_cudnn_venv, "--from", source, "--yes", expect=1).err
    assert old_cudnn_venv.snapshot() == before


def test_a_bare_major_version_means_its_newest_release(index, old_cudnn_venv):
    wheels.cudnn(index.folder, "8.7.0.84")
    wheels.cudnn(index.folder, "8.9.5.29")
    assert "another major version" in cli("cudnn", old_cudnn_venv, "9", "--yes", expect=1).err
    cli("cudnn", old_cudnn_venv, "8", "--yes", expect=0)
    assert old_cudnn_venv.cudnn_version() == "8.9.5"


def test_candidates_fit_the_card(machine, make_venv, wheel_folder):
    machine.nvidia(name="NVIDIA GeForce GTX 1080 Ti", capability=[6, 1])
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.7.1+cu126", "9.5.1.17", bundled=True, archs="sm_60"))
    assert "9.10.2.21\n" in cli("cudnn", venv, expect=0).out
    assert "no longer supports your card" in cli("cudnn", venv, "9.11", "--yes", expect=1).err


def test_archives_that_point_outside_or_are_damaged_change_nothing(old_cudnn_venv, tmp_path):
    before = old_cudnn_venv.snapshot()
    escaping = wheels.wheel(tmp_path / "a", "nvidia-cudnn-cu11", "8.7.0.84", {"../../../../escaped.txt": "x"})
    archive = nvidia_archive(tmp_path, extra={"../../../../../escaped.txt": b"x"})
    for source in (escaping, archive):
        assert "points outside" in cli("cudnn", old_cudnn_venv, "--from", source, "--yes", expect=1).err
    cut = wheels.cudnn(tmp_path / "b", "8.7.0.84")
    cut.write_bytes(cut.read_bytes()[:900])
    assert "damaged" in cli("cudnn", old_cudnn_venv, "--from", cut, "--yes", expect=1).err
    assert "does not exist" in cli("cudnn", old_cudnn_venv, "--from", tmp_path / "nothing", "--yes", expect=2).err
    assert old_cudnn_venv.snapshot() == before
    assert not list(tmp_path.rglob("escaped.txt*"))


@linux_only
def test_a_swap_that_does_not_get_loaded_is_rolled_back(old_cudnn_venv, tmp_path):
    for name, data in cudnn_files("8.6.0").items():
        (tmp_path / name).write_bytes(data)
    before, new = old_cudnn_venv.snapshot(), wheels.cudnn(tmp_path / "new", "8.7.0.84")
    refused = cli("cudnn", old_cudnn_venv, "--from", new, "--yes", expect=1, LD_LIBRARY_PATH=tmp_path)
    assert "instead of the new cuDNN" in refused.err
    assert old_cudnn_venv.snapshot() == before


@linux_only
def test_a_shadowing_cudnn_is_found_and_the_bundled_one_made_to_win(machine, make_venv, wheel_folder, tmp_path):
    machine.nvidia()
    built = wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56"), wheels.cudnn(wheel_folder, "9.19.0.56", 13)
    venv, system = make_venv("a/venv", *built), tmp_path / "system"
    system.mkdir()
    for name, data in cudnn_files("9.14.0").items():
        (system / name).write_bytes(data)
    shadowed = {"LD_LIBRARY_PATH": f"{system}:{machine.folder}"}
    cli("check", venv, expect=0)

    found = cli("check", venv, "--json", expect=1, **shadowed)
    assert found.rules == ["library-shadowed"]
    assert any("attention" in line and "1.6x slower" in line for line in found.finding("library-shadowed")["evidence"])
    assert "1.6x faster" in cli("fix", venv, "--yes", expect=0, **shadowed).out
    assert venv.run("import torch; print(torch._cudnn)", **shadowed) == "(9, 19, 0)"


def test_files_swapped_by_hand_outrank_the_metadata(make_venv, wheel_folder):
    built = [wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56")]
    if not wheels.WINDOWS:
        built.append(wheels.cudnn(wheel_folder, "9.19.0.56", 13))
    venv = make_venv("a/venv", *built)
    for name, data in cudnn_files("9.14.0").items():
        (venv.site / ("torch/lib" if wheels.WINDOWS else "nvidia/cudnn/lib") / name).write_bytes(data)
    assert cli("check", venv, "--quick", "--json").entry["cudnn"] == {"version": "9.14.0"}
    assert cli("check", venv, "--json", expect=1).rules == ["cudnn-incompatible"]
    cli("fix", venv, "--from", wheels.cudnn(wheel_folder, "9.19.0.56", 13).parent, "--yes", expect=0)
    assert venv.cudnn_version() == "9.19.0"


def test_pip_putting_the_old_cudnn_back_is_noticed_without_a_loop(machine, index, old_cudnn_venv, wheel_folder):
    machine.nvidia()
    wheels.cudnn(index.folder, "8.7.0.84")
    safeties = []
    for _ in range(2):
        cli("fix", old_cudnn_venv, "cudnn-outdated", "--yes", expect=0)
        old_cudnn_venv.pip("install", "--find-links", wheel_folder, "torch")
        safeties.append(cli("check", old_cudnn_venv, "--json", expect=1).finding("fix-reverted")["fixes"][0]["safety"])
    assert safeties == ["safe", "manual"]
    cli("fix", old_cudnn_venv, "--yes", expect=1)
    assert old_cudnn_venv.cudnn_version() == "8.5.0"
    assert "changed since" in cli("undo", old_cudnn_venv, "--yes", expect=1).err


def test_nothing_changes_without_a_yes_or_in_a_dry_run(old_cudnn_venv, tmp_path):
    before, new = old_cudnn_venv.snapshot(), wheels.cudnn(tmp_path / "new", "8.7.0.84")
    assert "Replace cuDNN 8.5.0 with 8.7.0" in cli("cudnn", old_cudnn_venv, "--from", new, "--dry-run", expect=0).out
    cli("cudnn", old_cudnn_venv, "--from", new, answer="n\n", expect=1)
    assert "--yes" in cli("cudnn", old_cudnn_venv, "--from", new, expect=1).err
    assert old_cudnn_venv.snapshot() == before
    assert not (old_cudnn_venv.prefix / ".torchkeeper").exists()
    cli("cudnn", old_cudnn_venv, "--from", new, answer="y\n", expect=0)
    assert old_cudnn_venv.cudnn_version() == "8.7.0"


@pytest.mark.wine
def test_a_running_app_is_named_and_waited_for_but_never_killed(old_cudnn_venv, tmp_path):
    new = wheels.cudnn(tmp_path / "new", "8.7.0.84")
    with idle_python(old_cudnn_venv.python, "-B", first="import torch") as app:
        refused = cli("cudnn", old_cudnn_venv, "--from", new, "--yes", expect=1)
        assert "in use by python" in refused.err
        assert "--wait" in refused.err
        waiting = command("cudnn", old_cudnn_venv, "--from", new, "--yes", "--wait")
        with subprocess.Popen(waiting, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as fix:
            assert fix.stderr.readline().startswith(b"Waiting for python")
            assert app.poll() is None
            app.communicate(b"\n")
            assert fix.wait() == 0
    assert old_cudnn_venv.cudnn_version() == "8.7.0"
