"""Restore points outlast edits, copies, links, the clock and a new Python, and going back spares other packages."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

import pytest

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.interfering import restore
from tests.support.running import cli, write_settings
from torchkeeper import api
from torchkeeper.errors import Refused
from torchkeeper.model import Plan
from torchkeeper.observe.packages import distributions
from torchkeeper.repair.restore_points import choosing, saving
from torchkeeper.repair.transaction import executor, moves

linux_only = pytest.mark.skipif(wheels.WINDOWS, reason="Linux only")
OLD, NEW = "2.13.0+cpu", "2.14.1+cpu"


def points(venv):
    return json.loads(cli("history", venv, "--json", expect=0).out)["restore_points"]


def edit(venv, text, in_place=True):
    path = venv.site / "torch/nested/module.py"
    if not in_place:
        path.unlink()
    path.write_text(text)


def cautions(venv):
    with api.plan_restore(venv) as planned:
        return planned.cautions


@pytest.mark.parametrize("in_place", [True, False])
def test_a_healthy_check_after_an_edit_keeps_the_kept_point(cpu_venv, in_place):
    cli("watch", cpu_venv, expect=0)
    kept = api.keep(cpu_venv)
    edit(cpu_venv, "VALUE = 'edited'\n", in_place)
    api.check(cpu_venv)
    assert [point["saved_at"] for point in points(cpu_venv) if point["by_user"]] == [kept.saved_at]
    if not in_place:
        restore(cpu_venv)
        assert (cpu_venv.site / "torch/nested/module.py").read_text() == "VALUE = 1\n"


def test_a_kept_point_goes_only_when_the_user_removes_it(cpu_venv, wheel_folder):
    versions = [f"2.{minor}.0+cpu" for minor in range(5, 10)]
    for version in versions:
        cpu_venv.replace(wheels.torch(wheel_folder, version))
        api.keep(cpu_venv)
    restore(cpu_venv)
    assert [point["torch"] for point in points(cpu_venv)] == versions[::-1]
    assert "not used, as you went back from it" in cli("history", cpu_venv).out
    api.undo(cpu_venv)
    assert not any(point["passed_over"] for point in points(cpu_venv))
    write_settings(restore_limit_gb=1e-6)
    api.keep(cpu_venv)
    assert [point["torch"] for point in points(cpu_venv)] == versions[::-1]
    cli("keep", cpu_venv, "--remove", "nothing", "--yes", expect=2)
    cli("keep", cpu_venv, "--remove", points(cpu_venv)[1]["id"], answer="n\n", expect=1)
    cli("keep", cpu_venv, "--remove", points(cpu_venv)[-1]["id"], "--yes", expect=0)
    assert [point["torch"] for point in points(cpu_venv)] == versions[:0:-1]
    assert cli("history", cpu_venv).out.count("Deleted: The restore point") == 1


def test_an_edited_file_comes_back_as_edited_and_is_named(cpu_venv, wheel_folder):
    api.keep(cpu_venv)
    edit(cpu_venv, "VALUE = 2\n")
    cpu_venv.reinstall(wheels.torch(wheel_folder, NEW))
    assert "comes back as edited: module.py" in cli("restore", cpu_venv, "--yes", expect=0).out
    assert cpu_venv.torch_version() == OLD


def test_a_point_whose_edit_breaks_torch_gives_way_to_the_one_before(updated, wheel_folder):
    api.keep(updated)
    with (updated.site / "torch/__init__.py").open("a") as stream:
        stream.write("raise ImportError('a bad patch')\n")
    updated.replace(wheels.torch(wheel_folder, "2.12.1+cpu"))
    with pytest.raises(Refused, match="a bad patch"):
        restore(updated)
    restore(updated)
    assert updated.torch_version() == OLD


@pytest.fixture(
    params=["cp -r old venv", "cp -a --no-preserve=links old venv", "mkdir venv && tar -C old -c . | tar -C venv -x"]
)
def copy_to_a_new_disk(request):
    def copy(venv):
        time.sleep(0.02)  # past the file system's tick
        subprocess.run(f"mv venv old && {request.param} && rm -r old", shell=True, cwd=venv.prefix.parent, check=True)

    return copy


@linux_only
def test_points_and_undo_work_in_a_copied_environment(updated, wheel_folder, copy_to_a_new_disk):
    api.keep(updated)
    copy_to_a_new_disk(updated)
    assert cautions(updated) == ()
    restore(updated)
    assert updated.torch_version() == OLD, "the newest point is what was installed, so it is no way back"
    with pytest.raises(Refused, match="no earlier restore point"):
        restore(updated)
    copy_to_a_new_disk(updated)
    api.undo(updated)
    assert updated.torch_version() == NEW
    assert json.loads(cli("history", updated, "--json").out)["set_aside"] == []


@linux_only
def test_an_edit_of_the_same_size_is_still_seen_after_a_copy(cpu_venv, wheel_folder, copy_to_a_new_disk):
    api.keep(cpu_venv)
    edit(cpu_venv, "VALUE = 2\n")
    cpu_venv.replace(wheels.torch(wheel_folder, NEW))
    copy_to_a_new_disk(cpu_venv)
    assert [line.rpartition(": ")[2] for line in cautions(cpu_venv)] == ["module.py"]


@linux_only
@pytest.mark.parametrize("linked", [".", "torch", "torch/nested"])
def test_going_back_works_through_a_link_to_another_folder(cpu_venv, wheel_folder, tmp_path, linked):
    (cpu_venv.site / linked).symlink_to((cpu_venv.site / linked).rename(tmp_path / "big disk"))
    api.keep(cpu_venv)
    cpu_venv.reinstall(wheels.torch(wheel_folder, NEW, files={"torch/nested/module.py": "VALUE = 2\n"}))
    restore(cpu_venv)
    assert cpu_venv.run("import torch.nested.module as m, torch; print(torch.__version__, m.VALUE)") == f"{OLD} 1"


@linux_only
def test_packages_on_another_drive_are_refused_when_the_point_is_saved(cpu_venv):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == cpu_venv.site.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        cpu_venv.site.symlink_to(shutil.move(cpu_venv.site, other))
        assert "is on another drive" in cli("keep", cpu_venv, expect=1).err


def test_points_are_ordered_as_they_were_saved_whatever_the_clock_said(cpu_venv, wheel_folder, monkeypatch):
    with monkeypatch.context() as ahead:
        ahead.setattr(saving, "now", lambda: "2099-01-01T00:00:00.000+00:00")
        ahead.setattr(time, "time_ns", lambda: 4 * 10**18)
        api.keep(cpu_venv)
    for version in (NEW, "2.12.1+cpu"):
        api.keep(cpu_venv)
        cpu_venv.replace(wheels.torch(wheel_folder, version))
    restore(cpu_venv)
    assert cpu_venv.torch_version() == NEW


@linux_only
def test_a_new_python_is_named_and_the_old_ones_points_are_listed(cpu_venv, wheel_folder):
    old, new = (f"3.{sys.version_info.minor - back}" for back in (1, 0))
    library = cpu_venv.site.parent
    library.symlink_to(library.rename(library.with_name(f"python{old}")))  # lets this Python stand in for the old
    cli("keep", cpu_venv, expect=0)
    library.unlink()
    for depth in ([], ["--quick"]):
        found = cli("check", cpu_venv, "--json", *depth, expect=1)
        assert found.rules == ["python-changed"]
        assert f"from {old} to {new}" in found.finding("python-changed")["title"]
    assert f"from {old} to {new}" in cli("restore", cpu_venv, "--yes", expect=1).err

    rebuilt = Venv(cpu_venv.prefix)
    assert cli("check", rebuilt, "--json", expect=1).rules == ["python-changed"]
    shutil.rmtree(library.with_name(f"python{old}"))
    rebuilt.install(wheels.torch(wheel_folder, NEW))
    assert f"are for Python {old}" in cli("restore", rebuilt, "--yes", expect=1).err
    assert f"not used, as it is for Python {old}" in cli("history", rebuilt).out
    api.keep(rebuilt)
    assert [point["python"] for point in points(rebuilt)] == [new, old]


@pytest.mark.parametrize(
    ("name", "files", "requires", "stays"),
    [
        ("torchvision", {"torchvision/_C.so": "", "torchvision/ops.py": "nms = print"}, ["torch==2.13.0"], True),
        ("torchvision", {"torchvision/_C.so": ""}, ["torch==2.14.1"], False),
        ("flash-attn", {"flash_attn_2_cuda.so": ""}, ["torch"], False),
        ("sageattention", None, ["torch"], True),
        ("nvidia-cublas-cu12", None, [], True),
    ],
)
def test_a_later_package_goes_only_if_it_cannot_stay(updated, wheel_folder, name, files, requires, stays):
    updated.install(wheels.wheel(wheel_folder, name, "1.0", files, requires))
    assert cautions(updated) == (() if stays else (f"Remove {name} 1.0",))


def test_a_library_of_the_newer_torch_stays_for_a_package_that_can_use_it(updated, wheel_folder):
    library = wheels.wheel(wheel_folder, "nvidia-cublas-cu12", "1.0")
    updated.replace(wheels.torch(wheel_folder, NEW, requires=["nvidia-cublas-cu12"]), library)
    assert cautions(updated) == ("Remove nvidia-cublas-cu12 1.0",)
    updated.install(wheels.wheel(wheel_folder, "speech", "1.0", requires=['nvidia-cublas-cu12; extra == "cuda"']))
    assert cautions(updated) == ()


def test_the_offer_names_every_removal_and_conflict_and_is_not_safe(make_venv, wheel_folder):
    def wheel(name, version, *requires):
        return wheels.wheel(wheel_folder, name, version, requires=requires)

    venv = make_venv("a/venv", wheels.torch(wheel_folder, requires=["sympy==1.13.1"]), wheel("sympy", "1.13.1"))
    api.keep(venv)
    later = wheel("xformers", "1.0"), wheel("nodes", "1.0", "torch>=2.14", 'xformers; extra == "fast"')
    venv.replace(wheels.torch(wheel_folder, NEW, on_import="1 / 0"), wheel("sympy", "1.14.0"), *later)
    offer = api.check(venv).problems[0].fixes[0]
    assert offer.safety == "ask"
    assert (
        offer.steps[1:]
        == cautions(venv)
        == (
            "Remove xformers 1.0",
            "nodes asks for torch>=2.14, and may stop working",
            "nodes can use xformers, and will be without it",
            f"torch {OLD} asks for sympy==1.13.1, but 1.14.0 stays installed",
        )
    )
    assert "None of these has a safe fix" in cli("fix", venv, "--yes", expect=1).out


def test_an_undo_names_the_later_package_that_it_would_break(updated, wheel_folder):
    restore(updated)
    updated.install(wheels.wheel(wheel_folder, "nodes", "1.0", requires=["torch<2.14"]))
    assert "nodes asks for torch<2.14, and may stop working" in cli("undo", updated, answer="n\n", expect=1).out


def test_an_undo_names_what_the_returning_torch_lacks_and_what_was_built_for_the_other(cpu_venv, wheel_folder):
    api.keep(cpu_venv)
    cpu_venv.replace(wheels.torch(wheel_folder, NEW, requires=["sympy>=1.14"]))
    restore(cpu_venv)
    compiled = wheels.wheel(wheel_folder, "flash-attn", "2.8", {"flash_attn_2_cuda.so": ""}, ["torch"])
    cpu_venv.install(wheels.wheel(wheel_folder, "sympy", "1.13.1"), compiled)
    with api.plan_undo(cpu_venv) as planned:
        assert planned.cautions == (
            f"torch {NEW} asks for sympy>=1.14, but 1.13.1 stays installed",
            f"flash-attn was installed for torch {OLD}, and may stop working",
        )


@pytest.mark.parametrize("name", ["torch/include/a.h", "torch/nested/module.py"])
def test_a_file_that_was_emptied_in_place_does_not_void_the_point(make_venv, wheel_folder, name):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, files={"torch/include/a.h": "// a header"}))
    api.keep(venv)
    (venv.site / name).write_text("")
    venv.replace(wheels.torch(wheel_folder, NEW))
    restore(venv)
    assert venv.torch_version() == OLD


@pytest.mark.parametrize("fault", ["raise MemoryError", "raise OSError('the driver is being updated')"])
def test_a_failure_that_passes_does_not_cost_the_only_point(updated, machine, fault):
    with pytest.raises(Refused, match="rolled back"):
        restore(updated, lambda: machine.set(knobs={"on_import": fault}))
    machine.set(knobs={})
    restore(updated)
    assert updated.torch_version() == OLD


def test_a_point_over_the_limit_takes_no_smaller_one_with_it(cpu_venv, wheel_folder):
    write_settings(restore_limit_gb=0.001)
    cli("watch", cpu_venv, expect=0)
    api.check(cpu_venv)
    for built in (
        wheels.torch(wheel_folder, NEW, files={"torch/large.bin": "x" * 3_000_000}),
        wheels.torch(wheel_folder, "2.9.1+cpu"),
    ):
        cpu_venv.replace(built)
        api.check(cpu_venv)
    assert [point["torch"] for point in points(cpu_venv)] == ["2.9.1+cpu", OLD]


@linux_only
def test_after_a_copy_the_installed_point_is_linked_again_and_stays_kept(updated, copy_to_a_new_disk):
    cli("watch", updated, expect=0)
    kept = api.keep(updated)
    copy_to_a_new_disk(updated)
    api.check(updated)
    newest, _ = points(updated)
    assert (newest["saved_at"], newest["by_user"], newest["size_bytes"]) == (kept.saved_at, True, 0)
    restore(updated)
    assert updated.torch_version() == OLD


def test_a_state_that_was_undone_is_not_the_way_back(cpu_venv, wheel_folder):
    cli("watch", cpu_venv, expect=0)
    cpu_venv.install(wheels.wheel(wheel_folder, "numpy", "1.0"))
    api.keep(cpu_venv)
    with executor.transaction(cpu_venv.environment) as transaction:
        transaction.apply(
            Plan(
                "any",
                (),
                moves.plan_moves(
                    cpu_venv.environment, transaction.staging_for("env"), distributions.in_folder(cpu_venv.site)[:1]
                ),
            )
        )
        transaction.commit()
    api.check(cpu_venv)
    assert len(points(cpu_venv)) == 2
    api.undo(cpu_venv)
    cpu_venv.replace(wheels.torch(wheel_folder, NEW))
    assert choosing.last_good_torch(cpu_venv.environment).saved.point.packages.keys() == {"numpy", "torch"}
