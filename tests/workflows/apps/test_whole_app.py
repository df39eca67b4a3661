"""The app check and its fixes, on a small app. Each verdict is compared with a real start."""

import json

import pytest

from tests.support import wheels
from tests.support.running import cli, write_settings
from tests.support.small_app import FILES, package
from torchkeeper import api

OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
WELL = (True, set())
NEEDY_VERSION = "from helper import TypeIs\n__version__ = '2.13.0+cpu'\ncuda = None\nhip = None\n"


def first_problem(ran):
    return next(item for item in ran.entry["findings"] if not item["follows_from"])


def take_first_fix(app, ran, **variables):
    return cli("fix", app, first_problem(ran)["rule"], "--choice", "1", "--yes", expect=0, **variables)


def points(app):
    return json.loads(cli("history", app, "--json").out)["restore_points"]


def wrong_torchvision(app):
    app.venv.replace(wheels.torchvision(app.wheel_folder, "0.27.0", "2.12.0", works=False))


def twin_takes_cv2(app):
    app.venv.reinstall(app.wheel("opencv-python-headless==4.12", "cv2", ""))
    app.venv.pip("uninstall", "--yes", "opencv-python-headless")


DEAD = "ComfyUI will not start: "
BREAKAGES = {
    "old-hub": (["huggingface-hub==0.25.2"], DEAD + "huggingface-hub went from 1.3 to 0.25.2"),
    "old-transformers": (["transformers==4.30.2"], DEAD + "transformers went from 5.0 to 4.30.2"),
    "no-av": (["av"], DEAD + "av was removed"),
    "no-frontend": (["frontend"], DEAD + "frontend was removed"),
    "old-numpy": (["numpy==1.24.4"], DEAD + "numpy went from 2.2.6 to 1.24.4"),
    "no-torchvision": (["torchvision"], DEAD + "torchvision was removed"),
    "no-opencv": (["opencv-python"], "The node Video no longer loads: opencv-python was removed"),
    "no-torchaudio": (["torchaudio"], "ComfyUI's own nodes_audio no longer loads: torchaudio was removed"),
    "opencv-for-numpy-1": (["opencv-python==4.8.1.78"], "Video no longer loads: opencv-python went from 4.12 to"),
    "three-at-once": (["numpy==1.26.4", "opencv-python==4.8.1.78", "huggingface-hub==0.25.2"], DEAD + "huggingface"),
    "other-torchvision": (wrong_torchvision, "torchvision"),
    "twin-took-cv2": (twin_takes_cv2, "The node Video no longer loads: the files of opencv-python are gone"),
}


@pytest.mark.parametrize("name", BREAKAGES)
def test_the_verdict_is_right_and_the_first_fix_mends_it_offline(healthy_app, name):
    app, (change, title) = healthy_app, BREAKAGES[name]
    app.venv.install(app.wheel("mine==1.0"))
    if callable(change):
        change(app)
    elif "==" in change[0]:
        app.install(*change)
    else:
        app.uninstall(*change)
    ran = app.agreed_check()
    problem = first_problem(ran)
    assert title in problem["title"] and ran.status == 1
    assert problem["severity"] == ("warning" if ran.entry["app"]["starts"] else "error")
    assert len(points(app)) == 1, "a broken state was saved"
    assert "ComfyUI will start. 2 nodes load." in take_first_fix(app, ran, **OFFLINE).out
    assert (app.truth(), app.version("mine")) == (WELL, "1.0")
    if name == "three-at-once":
        assert (app.version("numpy"), app.version("opencv-python")) == ("1.26.4", "4.8.1.78")


@pytest.mark.parametrize(
    ("name", "culprit"), [("old-hub", "huggingface-hub"), ("old-transformers", "transformers"), ("old-numpy", "numpy")]
)
def test_the_apps_own_crash_log_leads_to_the_same_culprit(small_app, name, culprit):
    small_app.install(*BREAKAGES[name][0])
    with small_app.open() as failing:
        (finding,) = api.explain(failing.communicate()[1])[0].findings
    assert finding.title.startswith(f"{DEAD}{culprit} is too old") and culprit in BREAKAGES[name][1]


def test_a_known_boundary_tells_the_check_which_package_to_update(small_app):
    small_app.venv.install(
        small_app.wheel("diffusers==0.28.2", "diffusers", "from huggingface_hub import cached_download")
    )
    small_app.node("Flux", "import diffusers")
    fix = small_app.agreed_check().finding("node-not-loading")["fixes"][0]
    assert fix["steps"][0].startswith("Download and install diffusers>=0.29.0,")


def test_a_fix_names_the_node_that_wanted_the_version_and_can_be_undone(healthy_app):
    app = healthy_app
    app.node("Legacy", "import huggingface_hub", "huggingface_hub<0.26\n")
    app.install("huggingface-hub==0.25.2")
    before, ran = app.venv.snapshot(), app.check()
    for_both, back = first_problem(ran)["fixes"][:2]
    assert for_both["summary"] == "Find versions that suit ComfyUI and Legacy"
    assert (back["summary"], back["safety"]) == ("Put back huggingface-hub 1.3", "ask")
    assert "Legacy asks for huggingface-hub<0.26, and may stop working" in back["steps"]
    cli("fix", app, first_problem(ran)["rule"], "--choice", "2", "--yes", expect=0, **OFFLINE)
    assert app.truth() == WELL
    cli("undo", app, "--yes", expect=0)
    assert app.venv.snapshot() == before


def test_a_fault_that_points_to_no_changed_package_is_found_by_trial(healthy_app):
    app = healthy_app
    spoiler = wheels.wheel(app.wheel_folder, "spoiler", "1", {"av/__init__.py": "raise ImportError('no codec')"})
    app.venv.reinstall(spoiler, app.wheel("mine==1.0"))
    app.install("gguf==0.10")
    take_first_fix(app, app.agreed_check(), **OFFLINE)
    assert (app.truth(), app.version("mine"), app.version("gguf")) == (WELL, "1.0", "0.10")


def test_a_state_without_torchvision_is_no_way_back(healthy_app):
    healthy_app.uninstall("torchvision")
    assert "No restore point was saved, because ComfyUI will not start" in cli("keep", healthy_app).err
    wrong_torchvision(healthy_app)
    take_first_fix(healthy_app, healthy_app.check(), **OFFLINE)
    assert healthy_app.truth() == WELL


def test_plain_restore_says_when_torchs_stack_was_not_enough(healthy_app):
    app = healthy_app
    app.install(*BREAKAGES["three-at-once"][0])
    ran = cli("restore", app, "--yes", **OFFLINE)
    assert "but ComfyUI will not start" in ran.out and "--all" in ran.out and not app.truth()[0]
    cli("restore", app, "--all", "--yes", expect=0, **OFFLINE)
    assert app.truth() == WELL


@pytest.mark.wine
def test_any_point_comes_back_whole_with_its_scripts(healthy_app):
    app, first = healthy_app, healthy_app.venv.snapshot()
    app.venv.reinstall(app.wheel("gguf==0.10"), app.wheel("mine==1.0"))
    cli("keep", app, expect=0)
    kept = app.venv.snapshot()
    app.venv.pip("uninstall", "--yes", "gguf", "mine")
    refusal = cli("restore", app, "--yes").err
    assert "torch is already as it was" in refusal and "gguf 0.10" in refusal and "--all" in refusal
    cli("restore", app, "--all", "--yes", expect=0, **OFFLINE)
    assert app.venv.snapshot() == kept
    older = next(point for point in points(app) if not point["by_user"])
    assert older["differences"] == ["gguf 0.17", "no mine"]
    cli("restore", app, "--to", older["id"], "--yes", expect=0, **OFFLINE)
    assert app.venv.snapshot() == first
    assert any(point["by_user"] for point in points(app))
    assert "has no restore point nonsense" in cli("restore", app, "--to", "nonsense", expect=2).err


def test_harmless_changes_raise_no_alarm(healthy_app):
    app, needs = healthy_app, healthy_app.folder / "requirements.txt"
    for change in (
        lambda: app.install("mine==1.0"),
        lambda: app.uninstall("mine"),
        lambda: app.venv.uv("install", app.wheel("gguf==0.10")),
        lambda: app.venv.reinstall(app.wheel("av==15.0")),
        lambda: app.venv.install(app.wheel("picky==1", "picky", "", "gguf>=9")),
        lambda: app.venv.install(app.wheel("unused==1", "unused", "raise ImportError")),
        lambda: app.node("Optional", "import av\ndef run():\n    import absent\n", "absent\n"),
        lambda: (app.folder / "custom_nodes/Quant").rename(app.folder / "custom_nodes/Quant.disabled"),
        lambda: app.uninstall("gguf"),
        lambda: needs.write_text(needs.read_text() + "# pulled\nopencv-python-headless\n"),
    ):
        change()
        result = api.check(app)
        assert (result.findings, result.app.starts, result.unchecked, app.truth()) == ((), True, (), WELL)


def test_a_node_that_is_newer_than_the_app(healthy_app):
    healthy_app.node("Video", "from comfy.utils import upscale_v2")
    finding = healthy_app.agreed_check().finding("node-broken")
    assert finding["title"] == "The node Video no longer loads: its update needs another version of ComfyUI"
    assert finding["fixes"][0]["summary"] == "Go back to the earlier Video"
    cli("dismiss", healthy_app, "node-broken", expect=0)
    healthy_app.install("mine==1.0")
    assert healthy_app.check().status == 0
    assert "mine" in points(healthy_app)[0]["other_packages"]


def test_newer_requirements_are_installed(healthy_app, index):
    app, needs = healthy_app, healthy_app.folder / "requirements.txt"
    needs.write_text(needs.read_text().replace("frontend==1.0", "frontend==2.0\nalembic"))
    package(index.folder, "frontend==2.0")
    wheels.wheel(index.folder, "alembic", "1.0", requires=["mako"])
    wheels.wheel(index.folder, "mako", "1.0")
    ran = app.agreed_check()
    assert ran.rules == ["requirements-unmet"]
    assert first_problem(ran)["fixes"][0]["summary"] == "Install the versions that are asked for"
    take_first_fix(app, ran)
    assert (app.version("frontend"), app.version("mako"), app.check().rules) == ("2.0", "1.0", [])


def test_a_new_nodes_install_is_never_redirected_or_replaces_torch(healthy_app, index):
    app, elsewhere = healthy_app, f"{index.url.rstrip('/')}/elsewhere"
    app.node("Greedy", "import greedy", "greedy\n")
    wheels.wheel(index.folder, "greedy", "1.0", requires=["torch==2.14.1"])
    wheels.torch(index.folder, "2.14.1")
    before, ran = app.venv.snapshot(), app.agreed_check()
    assert (ran.status, first_problem(ran)["severity"], ran.rules) == (1, "warning", ["node-not-loading"])
    assert "torch stays as it is" in cli("fix", app, "node-not-loading", "--yes").err
    assert app.venv.snapshot() == before

    app.node("Greedy", "import modest", f"--index-url {elsewhere}\nmodest --global-option=x\ntorch==2.14.1\n")
    wheels.wheel(index.folder, "modest", "1.0", requires=["torch"])
    assert f"which is not used: --index-url {elsewhere}" in take_first_fix(app, app.check()).text
    assert (app.truth(), app.venv.torch_version()) == (WELL, "2.13.0+cpu")


def test_a_fix_that_would_break_another_node_is_rolled_back(healthy_app, index):
    app = healthy_app
    app.node("Old", "import relic", "relic\n")
    wheels.wheel(index.folder, "relic", "1.0", requires=["numpy<2"])
    index.folder.joinpath(app.wheel("numpy==1.26.4").name).write_bytes(app.wheel("numpy==1.26.4").read_bytes())
    before, ran = app.venv.snapshot(), cli("fix", app, "node-not-loading", "--yes")
    assert "rolled back, because it broke Video" in ran.err and app.venv.snapshot() == before


@pytest.mark.wine
def test_a_crash_and_a_hang_are_pinned_on_their_imports_and_the_rest_go_on(small_app):
    app = small_app
    write_settings(probe_timeout_s=8 if wheels.WINE else 4)
    app.venv.install(app.wheel("crashy==1", "crashy", "import os; os.abort()"))
    app.venv.install(app.wheel("sleepy==1", "sleepy", "import time; time.sleep(600)"))
    for name, code in (
        ("A", "try:\n import crashy\nexcept Exception:\n pass"),
        ("B", "import sleepy"),
        ("C", "import x"),
    ):
        app.node(name, code)
    ran = app.check()
    assert (ran.entry["app"]["failing"], ran.entry["app"]["loading"]) == (["A", "B", "C"], 2)
    finding = ran.finding("app-broken")
    assert finding["title"] == "ComfyUI will not start: crashy crashes Python"
    assert "A: import crashy" in finding["evidence"][0] and "B: import sleepy" in finding["evidence"][1]


def test_no_line_of_the_app_runs_even_if_a_package_imports_it(small_app):
    """The fixture fails the test if one does. The witness itself is proven by the real start."""
    app = small_app
    reaching = f"import sys; sys.path.append({str(app.folder)!r}); import nodes"
    app.venv.install(app.wheel("plugin==1", "plugin", reaching))
    app.node("Plugged", "import plugin")
    for name in ("prestartup_script.py", "install.py"):
        app.write(f"custom_nodes/Plugged/{name}", "")
    ran = app.check("--deep")
    assert (ran.rules, ran.entry["app"]["not_fully_tried"]) == ([], ["Plugged"])
    assert app.truth() == WELL
    assert "Plugged" in (app.witness.parent / "real starts").read_text(encoding="utf-8")


def test_the_card_is_hidden_and_nothing_is_tried_twice(small_app, tmp_path):
    app, log = small_app, tmp_path / "imports"
    counting = f"import os; print(os.environ['CUDA_VISIBLE_DEVICES'], file=open({str(log)!r}, 'a'))"
    # As torch did up to 2.7.
    counting += "\nimport sys, tempfile; sys.path.append(tempfile.mkdtemp()); open(sys.path[-1] + '/made.py', 'w')"
    counting += "\nimport made"
    app.venv.install(app.wheel("counted==1", "counted", counting))
    app.node("Counted", "import counted")
    for _ in range(2):
        assert api.check(app).app.loading == 3
    assert log.read_text().split() == ["-1"]
    (app.venv.site / "av/__init__.py").write_text("raise ImportError('edited by hand')")
    assert api.check(app).app.starts is False


def test_with_no_known_app_the_changed_packages_and_their_users_are_tried(cpu_venv, wheel_folder):
    cpu_venv.install(package(wheel_folder, "transformers==5.0"), package(wheel_folder, "huggingface-hub==1.3"))
    cpu_venv.install(package(wheel_folder, "plugin==1", "plugin", "import never_there", "huggingface-hub"))
    cli("watch", cpu_venv, expect=0)
    assert "all is well (the app was not tested)" in cli("check", cpu_venv, expect=0).out
    cpu_venv.reinstall(package(wheel_folder, "huggingface-hub==0.25.2"))
    ran = cli("check", cpu_venv, "--json", expect=1)
    assert ran.entry["tested"] == {"torch": True, "app": False, "speed": True}
    assert first_problem(ran)["title"] == "transformers no longer loads: huggingface-hub went from 1.3 to 0.25.2"
    assert "was not tested" in take_first_fix(cpu_venv, ran, **OFFLINE).out
    assert cpu_venv.run("import transformers") == ""


def test_nobody_is_told_to_close_the_app_when_there_is_nothing_to_fix(healthy_app):
    with healthy_app.open() as running:
        assert running.stdout.readline() == "ready\n"
        ran = cli("fix", healthy_app, expect=0)
        running.communicate("\n")
    assert ran.out.startswith("Nothing to fix. ComfyUI will start.")


def test_status_does_not_vouch_for_packages_that_changed_since(healthy_app):
    healthy_app.uninstall("av")
    (entry,) = json.loads(cli("status", "--json").out)["environments"]
    assert entry["unchecked"] == ["Packages or nodes have changed since this check."]


@pytest.mark.parametrize("of_the_app", ["helper", "other"])
def test_a_package_that_breaks_torch_is_put_back_though_the_app_fails_before_it_imports_torch(small_app, of_the_app):
    app = small_app
    app.venv.install(*(app.wheel(f"{name}==2", name, "TypeIs = 1") for name in ("helper", "other")))
    app.venv.replace(wheels.torch(app.wheel_folder / "needy", files={"torch/version.py": NEEDY_VERSION}))
    app.write("main.py", f"from {of_the_app} import TypeIs\n{FILES['main.py']}")
    cli("watch", app, expect=0)
    assert app.agreed_check().rules == []
    app.venv.replace(*(app.wheel(f"{name}==1", name, "") for name in sorted({"helper", of_the_app})))
    ran = app.agreed_check()
    assert [item["rule"] for item in ran.entry["findings"] if not item["follows_from"]] == ["torch-broken"]
    take_first_fix(app, ran, **OFFLINE)
    assert app.version("helper") == "2"
