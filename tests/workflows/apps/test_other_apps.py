"""The profiles of the apps whose launchers install requirements, on small trees with their layouts."""

import json

import pytest

from tests.support.small_app import SmallApp
from torchkeeper import api

WEB_UI = {
    "launch.py": "",
    "webui.py": "from modules import paths\nimport ldm, sgm",
    "modules/paths.py": "import transformers",
    "repositories/stable-diffusion/ldm/__init__.py": "",
    "repositories/generative-models/sgm/__init__.py": "",
    "repositories/generative-models/scripts/__init__.py": "",
    "extensions/tagger/scripts/tag.py": "from modules import paths\nfrom scripts.ui import model",
    "extensions/tagger/scripts/ui.py": "from tagger_lib import model",
    "extensions/tagger/tagger_lib/model.py": "import cv2",
    "extensions/off/scripts/off.py": "import absent",
}
TREES = {
    "A1111": (WEB_UI, "requirements_versions.txt"),
    "Forge": ({**WEB_UI, "modules_forge/config.py": ""}, "requirements_versions.txt"),
    "SD.Next": ({**WEB_UI, "installer.py": ""}, "requirements.txt"),
    "kohya_ss": (
        {"kohya_gui.py": "import transformers", "sd-scripts/train_network.py": "import cv2"},
        "requirements.txt",
    ),
}


@pytest.fixture
def make_app(tmp_path, wheel_folder, monkeypatch):
    def make(name):
        app = SmallApp(tmp_path / "app", wheel_folder, TREES[name][0])
        for file in (TREES[name][1], "requirements_windows.txt"):
            (app.folder / file).write_text("transformers==5.0\n")
        (app.folder / "config.json").write_text(json.dumps({"disabled_extensions": ["off"]}))
        result = api.check(app)
        assert (result.findings, result.app.name, result.app.starts) == ((), name, True)
        return app

    monkeypatch.setenv("WITNESS", str(tmp_path / "witness"))
    yield make
    assert not (tmp_path / "witness").exists()


def titles(app):
    return [(finding.severity, finding.title) for finding in api.check_beside_app(app).findings]


@pytest.mark.parametrize("name", TREES)
def test_only_what_the_launcher_will_not_mend_is_an_alarm(make_app, name):
    app = make_app(name)
    app.install("opencv-python==4.8.1.78")
    ((severity, title),) = titles(app)
    assert severity == "warning" and "no longer loads: opencv-python went from 4.12 to 4.8.1.78" in title
    app.install("opencv-python==4.12", "huggingface-hub==0.25.2")
    assert titles(app) == [("error", f"{name} will not start: huggingface-hub went from 1.3 to 0.25.2")]
    app.uninstall("transformers")
    assert titles(app) == [("info", f"{name} will install transformers at its next start")]
    assert api.check_beside_app(app).tested["app"] is False


@pytest.mark.parametrize(
    ("name", "launcher", "line"),
    [("A1111", "webui-user", "python launch.py --skip-install"), ("kohya_ss", "gui", "python kohya_gui.py --noverify")],
)
def test_a_launcher_that_is_told_not_to_install_mends_nothing(make_app, name, launcher, line):
    app = make_app(name)
    for ending in ("sh", "bat"):
        (app.folder / f"{launcher}.{ending}").write_text(f"{line}\n")
    app.uninstall("transformers")
    assert titles(app) == [("error", f"{name} will not start: transformers was removed")]


def test_forge_neos_own_packages_are_followed(make_app):
    app = make_app("Forge")
    app.write("modules/paths.py", "import k_diffusion")
    app.write("modules_forge/packages/k_diffusion/__init__.py", "import av")
    assert api.check_beside_app(app).app.starts
    app.uninstall("av")
    assert titles(app) == [("error", "Forge will not start: av was removed")]


def test_a_training_script_that_crashes_does_not_stop_the_window_from_opening(make_app):
    app = make_app("kohya_ss")
    app.venv.reinstall(app.wheel("opencv-python==5", "cv2", "import os; os.abort()"))
    assert [severity for severity, _ in titles(app)] == ["warning"]


def test_an_extension_with_an_installer_is_left_to_it(make_app):
    app = make_app("Forge")
    app.write("extensions/new/scripts/new.py", "import absent")
    assert titles(app) == [("warning", "The extension new does not load: absent is not installed")]
    app.write("extensions/new/install.py", "")
    assert titles(app) == []
