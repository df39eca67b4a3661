"""An update of code breaks something: it is named, and the first offer takes back no more than it must."""

import json
import shutil

import pytest

from tests.support import updates
from tests.support.environments import snapshot
from tests.support.running import cli
from tests.support.small_app import SmallApp
from tests.support.updates import NEXT_APP, NEXT_VIDEO, QUANT, Clone, code, project, unpack_as_manager, write
from tests.workflows.apps.test_other_apps import TREES
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.workflows.check import app_trying

pytestmark = updates.needs_git


def the_problem(app):
    (finding,) = api.check_beside_app(app).problems
    return finding


def summaries(finding):
    return [fix.summary for fix in finding.fixes]


def fix(app, finding):
    done = cli("fix", app, finding.rule, "--yes", expect=0)
    assert app.truth() == (True, set())
    return done.out


def test_a_node_goes_back_alone_and_other_updates_stay(cloned_app):
    app = cloned_app
    app.clone.pull({"comfy/extra.py": code("")})
    unpack_as_manager(app.folder / "custom_nodes/Quant", {**QUANT, "pyproject.toml": project("1.0.1")})
    app.install("gguf==0.10")
    app.video.pull(NEXT_VIDEO)
    newer = app.clone.head(), app.video.head()
    finding = the_problem(app)
    assert finding.title == "The node Video no longer loads: its update needs another version of ComfyUI"
    assert "Video was updated: 1.1 -> 1.2." in finding.evidence
    assert summaries(finding) == ["Go back to Video 1.1", "Update ComfyUI", "Switch Video off"]

    said = cli("fix", app, "--yes", expect=0).out
    assert "Replace Video 1.2 with 1.1" in said and "frames.py" not in said and "Speed" not in said
    assert app.truth() == (True, set()) and app.video.is_at(app.video.first) and app.clone.is_at(newer[0])
    assert app.version("gguf") == "0.10"
    history = cli("history", app).out
    for line in ("Quant was updated: 1.0.0 -> 1.0.1", "Video was updated: 1.1 -> 1.2", "Video went back: 1.2 -> 1.1"):
        assert line in history

    cli("undo", app, "--yes", expect=0)
    assert app.video.is_at(newer[1]) and app.truth() == (True, {"Video"})
    cli("fix", app, "--yes", expect=0)
    app.video.pull()
    assert api.check_beside_app(app).alarms[0].title.startswith("A fix was undone: The node Video no longer loads")


def test_the_app_goes_back_with_the_packages_that_it_pins(cloned_app, tmp_path):
    app = cloned_app
    app.clone.pull(NEXT_APP)
    app.install("frontend==2.0", "gguf==0.10")
    app.video.pull({"pyproject.toml": project("1.2")})  # which is not to blame
    finding = the_problem(app)
    assert finding.title == "The node Video no longer loads: ComfyUI 0.3.64 -> 0.33.0 removed something that it needs"
    assert summaries(finding) == ["Go back to ComfyUI 0.3.64, with 1 package", "Update Video", "Switch Video off"]
    cli("report", app, "--html", tmp_path / "page.html")
    assert "<li>ComfyUI 0.3.64 -&gt; 0.33.0</li>" in (tmp_path / "page.html").read_text("utf-8")
    assert "ComfyUI 0.3.64 -> 0.33.0" in cli("report", app, "--markdown").out
    entry = cli("status", "--json").entry
    assert (entry["app"]["version"], entry["app"]["commit"]) == ("0.33.0", app.clone.head())

    assert finding.fixes[0].safety == "safe" and "may stop working" not in fix(app, finding)
    assert (app.version("frontend"), app.version("gguf")) == ("1.0", "0.10")
    assert app.video.head() != app.video.first
    assert app.clone.is_at(app.clone.first) and not (app.folder / "comfy/new").exists()
    assert api.check(app).findings == ()


def test_a_pull_without_its_packages_is_taken_back_first(cloned_app):
    app = cloned_app
    app.clone.pull(
        {**NEXT_APP, "comfy/utils.py": code("import aimdo\ndef upscale(): pass"), "requirements.txt": "aimdo"}
    )
    finding = the_problem(app)
    assert finding.title == "ComfyUI will not start: after ComfyUI 0.3.64 -> 0.33.0, aimdo is not installed"
    assert summaries(finding)[:2] == ["Go back to ComfyUI 0.3.64", "Install what is missing"]
    fix(app, finding)


def test_packages_alone_go_back_where_they_did_it(cloned_app):
    app = cloned_app
    app.video.pull({"pyproject.toml": project("1.2"), "more.py": code("")})
    app.install("opencv-python==4.8.1.78")
    finding = the_problem(app)
    assert finding.fixes[0].summary == "Put back opencv-python 4.12"
    fix(app, finding)
    assert app.video.head() != app.video.first


def test_what_needs_the_newer_app_goes_back_too_or_is_named(cloned_app):
    app = cloned_app
    app.clone.pull(NEXT_APP)
    app.install("frontend==2.0")
    needs_it = code("from comfy.utils import enlarge")
    unpack_as_manager(app.folder / "custom_nodes/Quant", {"__init__.py": needs_it, "pyproject.toml": project("2.0")})
    write(app.folder, {"custom_nodes/Later/__init__.py": needs_it})
    finding = the_problem(app)
    first = finding.fixes[0]
    assert (first.summary, first.safety) == ("Go back to ComfyUI 0.3.64 and Quant 1.0.0, with 1 package", "ask")
    assert "Later will no longer load" in first.steps and "Later will no longer load" in finding.evidence[-1]
    cli("fix", app, finding.rule, "--yes", expect=0)
    assert app.truth() == (True, {"Later"}) and not api.check(app).alarms


def test_a_later_break_does_not_take_back_an_earlier_update(cloned_app):
    app = cloned_app
    app.clone.pull({name: text for name, text in NEXT_APP.items() if name != "requirements.txt"})
    api.check(app)
    unpack_as_manager(app.folder / "custom_nodes/Quant", {"__init__.py": "(", "pyproject.toml": project("2.0")})
    assert summaries(the_problem(app))[:2] == ["Go back to Quant 1.0.0", "Go back to ComfyUI 0.3.64"]


def test_no_way_back_is_offered_that_a_trial_has_ruled_out_and_none_is_tried_twice(cloned_app, monkeypatch):
    app = cloned_app
    write(app.folder, {"custom_nodes/Video/ckpts/__init__.py": code("")})
    app.video.pull({"frames.py": code("from .ckpts import *\ncv2 = None")})
    api.check(app)
    shutil.rmtree(app.folder / "custom_nodes/Video/ckpts")
    app.clone.pull({"comfy/extra.py": code("")})
    app.install("gguf==0.10")
    assert summaries(the_problem(app)) == ["Update Video", "Switch Video off"]
    monkeypatch.setattr(app_trying, "try_with", None)
    assert summaries(the_problem(app)) == ["Update Video", "Switch Video off"]


@pytest.mark.parametrize("how", ["merge", "autostash"])
def test_a_pull_that_left_conflict_markers_is_named_and_taken_back(cloned_app, how):
    app = cloned_app
    mine = code("import cv2  # mine")
    write(app.video.folder, {"frames.py": mine})
    if how == "merge":
        app.video.git("commit", "-qam", "mine")
    before = app.video.head()
    api.check(app)
    app.video.release({"frames.py": code("import cv2  # theirs"), "added.py": code("")})
    app.video.git("pull", "--no-rebase", *(["--autostash"] if how == "autostash" else []), check=False)
    finding = the_problem(app)
    assert finding.title == "The node Video no longer loads: a git pull left conflict markers in its files"
    assert "set aside in" in fix(app, finding)
    assert (app.video.folder / "frames.py").read_text() == mine and not (app.video.folder / ".git/MERGE_HEAD").exists()
    assert app.video.is_at(before, dirty=["frames.py"] if how == "autostash" else [])


def test_an_edit_that_breaks_a_node_is_taken_back_only_when_asked(cloned_app):
    app = cloned_app
    write(app.video.folder, {"frames.py": "import cv2 as"})
    finding = the_problem(app)
    assert (finding.fixes[0].summary, finding.fixes[0].safety) == ("Go back to the earlier Video", "ask")
    fix(app, finding)
    (aside,) = app.folder.glob(".torchkeeper/set-aside/*/custom_nodes/Video/frames.py")
    assert aside.read_text() == "import cv2 as" and app.video.is_at(app.video.first)


@pytest.mark.parametrize("name", ["Plain/__init__.py", "single.py"])
def test_code_that_was_put_there_by_hand_goes_back_and_the_newer_is_kept(cloned_app, name):
    app = cloned_app
    write(app.folder / "custom_nodes", {name: code("import av")})
    api.check(app)
    write(app.folder / "custom_nodes", {name: code("from comfy.utils import enlarge")})
    fix(app, the_problem(app))
    (aside,) = app.folder.glob(f".torchkeeper/set-aside/*/custom_nodes/{name}")
    assert (
        "enlarge" in aside.read_text()
        and f"{name.split('/')[0].removesuffix('.py')} was updated\n" in cli("history", app).out
    )


@pytest.mark.parametrize("updater", ["pull", "rebase", "portable", "seen loading"])
def test_with_no_point_what_git_has_kept_is_the_way_back(small_app, updater):
    app = updates.as_installed(small_app)
    clone, branch = app.clone, "master"
    update = {name: text for name, text in NEXT_APP.items() if name != "requirements.txt"}
    if updater == "portable":  # it passes two other commits on its way from one tag to the next
        clone.git("checkout", "-q", "--detach")
        clone.git("branch", "backup_branch_2026-12-01_10_00_00")
        tag = clone.release(update)
        clone.release({"comfy/later.py": code("")})
        clone.git("checkout", "-q", "master")
        clone.pull()
        clone.git("checkout", "-q", tag)
        branch = ""
    elif updater == "seen loading":
        api.check(app)
        clone.pull(update)
        clone.pull({"comfy/later.py": code("")})
    elif updater == "rebase":
        write(app.folder, {"notes.txt": "mine"})
        clone.git("add", "notes.txt")
        clone.git("commit", "-qm", "mine")
        clone.first = clone.head()
        clone.release(update)
        clone.git("pull", "-q", "--rebase")
    else:
        clone.pull(update)
    (finding,) = api.check(app).findings
    assert "ComfyUI 0.3.64 -> 0.33.0 removed" in finding.title
    assert finding.fixes[0].summary == "Go back to ComfyUI 0.3.64"
    fix(app, finding)
    assert clone.is_at(clone.first, branch)


def test_a_node_that_was_just_added_does_not_take_the_app_back(cloned_app):
    app = cloned_app
    app.clone.pull({"comfy/text.py": code("Qwen2Tokenizer = None"), "comfy/old.py": code("")})
    app.clone.pull({"comfy/old.py": None})
    api.check(app)
    write(app.folder, {"custom_nodes/Old/__init__.py": code("import comfy.old")})
    assert summaries(the_problem(app)) == ["Update ComfyUI and Old together", "Switch Old off"]


def test_restore_covers_code_switches_off_what_was_added_and_brings_back_what_was_removed(cloned_app):
    app = cloned_app
    nodes = app.folder / "custom_nodes"
    point = api.keep(app)
    app.clone.pull(NEXT_APP)
    app.install("frontend==2.0")
    app.video.pull(NEXT_VIDEO)
    cli("node", app, "off", "video", "--yes", expect=0)
    write(nodes, {"Later/__init__.py": code("from comfy.utils import enlarge"), "Later/ckpts/big.bin": "a model"})
    shutil.rmtree(nodes / "Quant")
    api.check(app)
    listed = cli("history", app, "--json").json["restore_points"][-1]
    assert listed["differences"] == ["ComfyUI 0.3.64", "Quant", "Video 1.1", "no Later", "frontend 1.0"]
    updated = snapshot(app.folder)

    dry = cli("restore", app, "--to", point.id, "--dry-run", expect=0).out
    assert "Later to Later.disabled" in dry and "utils.py" in dry and snapshot(app.folder) == updated
    said = cli("restore", app, "--to", point.id, "--yes", expect=0).out
    assert "Switch off, and keep, what was added since: Later" in said and "Quant was removed since" in said
    assert app.truth() == (True, set()) and app.version("frontend") == "1.0"
    assert (nodes / "Later.disabled/ckpts/big.bin").exists() and (nodes / "Quant/wildcards/cats.txt").exists()
    assert "those of that restore point already" in cli("restore", app, "--to", point.id, "--yes", expect=1).err
    cli("undo", app, "--yes", expect=0)
    assert snapshot(app.folder) == updated


def test_restore_all_takes_back_an_update_of_code_alone_and_ten_points_share_their_packages(cloned_app):
    app = cloned_app
    commits = []
    for number in range(11):
        app.video.pull({"pyproject.toml": project(f"2.{number}")})
        commits.append(app.video.head())
        api.check_beside_app(app)
    points = app.venv.prefix / ".torchkeeper/restore"
    assert (len(list(points.glob("*/point.json"))), len(list(points.glob("*/files")))) == (10, 1)
    app.install("gguf==0.10")
    for commit in (commits[-1], commits[-2], commits[-3]):
        cli("restore", app, "--all", "--yes", expect=0)
        assert app.video.is_at(commit) and app.version("gguf") == "0.17"


@pytest.mark.parametrize("name", TREES)
def test_the_other_apps_go_back_and_switch_by_their_settings(name, tmp_path, wheel_folder, monkeypatch):
    monkeypatch.setenv("WITNESS", str(tmp_path / "witness"))
    files, requirements = TREES[name]
    app = SmallApp(tmp_path / "app", wheel_folder, files)
    settings = {"sd_model_checkpoint": "é.safetensors", "disabled_extensions": ["off"]}
    write(app.folder, {requirements: "transformers==5.0\n", "config.json": json.dumps(settings)})
    if name == "kohya_ss":  # its training scripts are a submodule
        inner = Clone(app.folder / "sd-scripts", tmp_path / "scripts")
        clone = Clone(app.folder, tmp_path / "remote", {".release": "v25.2.0"})
        write(app.folder, {".gitmodules": f'[submodule "sd-scripts"]\npath = sd-scripts\nurl = {inner.remote}\n'})
        clone.git("add", ".gitmodules")
        clone.git("commit", "-qm", "scripts")
        clone.git("submodule", "absorbgitdirs")
        broken, goes_back_to = "train_network.py", "the earlier kohya_ss"
    else:
        inner = Clone(app.folder / "extensions/tagger", tmp_path / "tagger")
        broken, goes_back_to = "scripts/ui.py", f"tagger {inner.first[:7]}"
    watch_list.watch([app.venv.environment])
    assert api.check(app).findings == ()
    inner.pull({broken: code("from .absent import this") if name != "kohya_ss" else "("})
    finding = the_problem(app)
    assert finding.fixes[0].summary == f"Go back to {goes_back_to}"
    if name != "kohya_ss":
        assert "Done: Switch tagger off" in cli("fix", app, finding.rule, "--choice", "3", "--yes", expect=0).out
        written = json.loads((app.folder / "config.json").read_bytes())
        assert written == {**settings, "disabled_extensions": ["off", "tagger"]} and not api.check(app).findings
        assert "was undone" not in cli("node", app, "on", "tagger", "--yes", expect=0).out
        assert json.loads((app.folder / "config.json").read_bytes()) == settings
    cli("fix", app, finding.rule, "--yes", expect=0)
    assert inner.is_at(inner.first) and not api.check(app).findings and not (tmp_path / "witness").exists()


def test_the_finding_says_why_an_update_cannot_go_back_until_it_can(cloned_app):
    app = cloned_app
    app.video.pull(NEXT_VIDEO)
    write(app.video.folder, {".git/index.lock": ""})
    finding = the_problem(app)
    assert summaries(finding) == ["Update ComfyUI", "Switch Video off"]
    assert "Video cannot go back: git is at work" in finding.evidence[-1]
    assert "git is at work" in cli("restore", app, "--all", "--yes", expect=1).err
    write(app.video.folder, {".git/index.lock": None})
    assert summaries(the_problem(app))[0] == "Go back to Video 1.1"


def test_restore_takes_back_an_edit_only_where_something_fails_by_it(cloned_app):
    app = cloned_app
    app.video.pull({"pyproject.toml": project("1.2")})
    api.check(app)
    write(app.folder, {"comfy/text.py": None, "custom_nodes/Video/frames.py": code("import cv2  # mine")})
    cli("restore", app, "--all", "--yes", expect=0)
    assert app.truth() == (True, set()) and app.video.is_at(app.video.git("rev-parse", "@{u}"), dirty=["frames.py"])


def test_restore_never_goes_forward_to_what_was_mended_or_leaves_the_app_behind(cloned_app):
    app = cloned_app
    app.video.pull(NEXT_VIDEO)
    fix(app, the_problem(app))
    assert "no earlier restore point" in cli("restore", app, "--all", "--yes", expect=1).err
    app.clone.pull({"comfy/extra.py": code("")})
    app.install("frontend==2.0")
    write(app.folder, {".git/index.lock": ""})
    assert "ComfyUI cannot go back" in cli("restore", app, "--all", "--yes", expect=1).err
    assert app.version("frontend") == "2.0"


def test_a_node_whose_name_has_changed_its_case_is_the_same_node(cloned_app):
    nodes = cloned_app.folder / "custom_nodes"
    shutil.rmtree(nodes / "Quant")
    unpack_as_manager(nodes / "quant", {"__init__.py": "(", "pyproject.toml": project("2.0")})
    finding = the_problem(cloned_app)
    assert (finding.rule, finding.fixes[0].summary) == ("node-broken", "Go back to quant 1.0.0")


def test_a_moved_install_uses_its_points_until_the_user_gives_the_node_up(cloned_app, tmp_path):
    unpack_as_manager(cloned_app.folder / "custom_nodes/Quant", {"__init__.py": "(", "pyproject.toml": project("2.0")})
    moved = shutil.move(cloned_app.folder, tmp_path / "ComfyUI")
    (finding,) = api.check(moved).findings
    assert finding.fixes[0].summary == "Go back to Quant 1.0.0"
    api.dismiss(moved, finding.rule)
    api.check(moved)
    assert summaries(api.check(moved).findings[0])[0] == "Switch Quant off"


def test_requirements_that_a_pull_has_left_unmet_name_it(cloned_app):
    cloned_app.clone.pull({name: NEXT_APP[name] for name in ("comfyui_version.py", "requirements.txt")})
    for _ in range(2):
        assert the_problem(cloned_app).evidence[0] == "ComfyUI 0.3.64 -> 0.33.0."
