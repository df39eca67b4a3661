"""A restore point is there on the day that it is needed, with what no download brings back."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import wheels
from tests.support.running import cli
from torchkeeper import api
from torchkeeper.api import watch_list


def points(app):
    return cli("history", app, "--json").json["restore_points"]


def test_a_home_built_wheel_outlasts_a_reinstall_of_its_version_and_many_later_changes(healthy_app):
    app = healthy_app
    app.venv.install(app.wheel("whisper-cpp==1.0", "whisper_cpp", "BUILD = 'vulkan'"))
    api.check(app)
    app.venv.reinstall(app.wheel("whisper-cpp==1.0", "whisper_cpp", "BUILD = 'common'"))
    for number in range(5):
        app.venv.install(app.wheel(f"extra{number}==1"))
        assert api.check(app).findings == ()
    (point,) = (point for point in points(app) if "another build of whisper-cpp 1.0" in point["differences"])
    cli("restore", app, "--to", point["id"], "--yes", expect=0)
    assert app.venv.run("import whisper_cpp; print(whisper_cpp.BUILD)") == "vulkan"


def test_a_reinstall_of_the_same_wheel_adds_no_point(healthy_app):
    healthy_app.install("av==15.0")
    api.check(healthy_app)
    assert len(points(healthy_app)) == 1


def install_as_egg(app, name, code, has_list=True):
    """As pip before 23.1 leaves a source package. A bare setup.py leaves no list of files."""
    info = app.venv.site / f"{name}-0.1-py3.10.egg-info"
    for folder in (info, app.venv.site / name):
        folder.mkdir()
    (app.venv.site / name / "__init__.py").write_text(code)
    (info / "PKG-INFO").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.1\n")
    (info / "top_level.txt").write_text(f"{name}\n")
    if has_list:
        (info / "installed-files.txt").write_text(f"../{name}/__init__.py\nPKG-INFO\ntop_level.txt\n")


def test_an_egg_info_install_is_put_back_offline(healthy_app):
    app = healthy_app
    install_as_egg(app, "lmdb", "def open_db(): pass\n")
    app.node("Data", "from lmdb import open_db")
    api.check(app)
    app.venv.reinstall(app.wheel("lmdb==2.0"))
    assert app.agreed_check().rules == ["node-broken"]
    cli("fix", app, "node-broken", "--yes", expect=0, PIP_NO_INDEX="1")
    assert (app.truth(), app.version("lmdb")) == ((True, set()), None)


def test_a_package_that_no_point_could_hold_is_not_removed_by_going_back(healthy_app):
    app = healthy_app
    install_as_egg(app, "lmdb", "", has_list=False)
    api.keep(app)
    shutil.rmtree(next(app.venv.site.glob("lmdb-*")))
    app.install("lmdb==2.0", "gguf==0.10")
    cli("restore", app, "--all", "--yes", expect=0)
    assert (app.version("lmdb"), app.version("gguf")) == ("2.0", "0.17")


def test_a_package_that_another_wrote_over_in_place_comes_back_from_its_wheel(healthy_app):
    app = healthy_app
    app.venv.install(app.wheel("faiss-gpu==1.2", "faiss", "def cuda(): pass\n"))
    app.node("Pose", "from faiss import cuda")
    api.check(app)
    app.venv.install(app.wheel("faiss-cpu==1.3", "faiss", "cpu = True\n"))  # in place, as uv's copy mode did
    assert app.agreed_check().rules == ["node-broken"]
    said = cli("fix", app, "node-broken", "--yes", "--from", app.wheel_folder, expect=0).out
    assert "faiss-gpu were overwritten in place" in said and "by hand" not in said
    assert app.truth() == (True, set())


def test_a_bad_patch_in_place_is_named_and_the_package_installed_again(healthy_app):
    app = healthy_app
    (app.venv.site / "gguf/__init__.py").write_text("import typo\n")
    finding = app.agreed_check().finding("node-broken")
    assert finding["title"] == "The node Quant no longer loads: a file of gguf was changed"
    cli("fix", app, "node-broken", "--yes", "--from", app.wheel_folder, expect=0)
    assert app.truth() == (True, set())


def test_a_model_inside_a_package_stays_through_a_fix_and_its_undo(healthy_app):
    app, model = healthy_app, healthy_app.venv.site / "cv2/data/face é.onnx"
    app.install("opencv-python==4.8.1.78")
    model.parent.mkdir()
    model.write_bytes(b"weights")
    for command in (("fix", app, "node-broken"), ("undo", app)):
        cli(*command, "--yes", expect=0)
        assert model.read_bytes() == b"weights"


def test_a_point_is_saved_on_a_card_that_is_always_busy(machine, make_venv, wheel_folder):
    machine.nvidia(utilization=95)
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.13.0+cu130", "9.20.0.48", bundled=True))
    watch_list.watch([venv.environment])
    assert not api.check(venv).tested["speed"]
    assert len(points(venv)) == 1


def test_a_node_that_new_code_broke_does_not_keep_later_packages_from_being_saved(healthy_app):
    app = healthy_app
    app.write("comfy/utils.py", "import av, torch")
    assert app.agreed_check().rules == ["node-broken"]
    app.install("cowsay==1")
    api.check(app)
    assert points(app)[0]["differences"] == []


def test_packages_that_broke_a_node_are_not_saved(healthy_app):
    healthy_app.install("opencv-python==4.8.1.78")
    for _ in range(2):
        api.check(healthy_app)
    assert [point["differences"] for point in points(healthy_app)] == [["opencv-python 4.12"]]


def test_the_status_says_so_for_as_long_as_no_point_can_be_saved(cpu_venv, tmp_path):
    if wheels.WINDOWS or not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        moved = Path(shutil.move(cpu_venv.site, elsewhere))
        cpu_venv.site.symlink_to(moved)
        watch_list.watch([cpu_venv.environment])
        assert "another drive" in api.check(cpu_venv).problems[0].evidence[0]
        assert "No restore point can be saved" in cli("status").out
        cpu_venv.site.unlink()
        shutil.move(moved, cpu_venv.site)
    assert (api.check(cpu_venv).findings, len(points(cpu_venv))) == ((), 1)


def test_a_description_that_was_edited_to_loosen_a_pin_counts_as_the_users(healthy_app):
    healthy_app.install("opencv-python==4.8.1.78")
    with next(healthy_app.venv.site.glob("opencv_python-*/METADATA")).open("a") as metadata:
        metadata.write("Summary: mine\n")
    assert "edited by hand: METADATA" in cli("fix", healthy_app, "node-broken", "--yes", expect=0).out
