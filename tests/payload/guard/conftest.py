import pytest

from tests.support import installers, wheels

PACKAGES = {
    "easy": {"1.0": ["torch"]},
    "needy": {"1.0": ["torch>=2.10"]},
    "flexible": {"1.0": ["torch>=2.8"], "2.0": ["torch>=2.10"]},
    "viewer": {"1.0": ["torchvision>=0.25"]},
    "misfit": {"1.0": ["torch==2.8.0"]},
    "quarrelsome": {"1.0": ["easy>=2", "torch"]},
    "torchvision": {"0.23.0": ["torch==2.8.0"], "0.24.0": ["torch==2.9.0"], "0.25.0": ["torch==2.10.0"]},
}


@pytest.fixture(scope="session")
def offer(tmp_path_factory):
    """No wheel here has a build tag."""
    folder = tmp_path_factory.mktemp("offer")
    for version in ("2.8.0", "2.9.0", "2.10.0"):
        wheels.torch(folder, version, script=False)
    for name, releases in PACKAGES.items():
        for version, requires in releases.items():
            wheels.wheel(folder, name, version, requires=requires)
    return folder


@pytest.fixture(scope="session")
def installer_folders(tmp_path_factory):
    folders = {}

    def folder_of(name):
        if name not in folders:
            installers.unpack(name, folder := tmp_path_factory.mktemp(name))
            folders[name] = folder
        return folders[name]

    return folder_of


@pytest.fixture
def equip(installer_folders, offer):
    """equip(venv, "uv") gives that environment an installer."""
    return lambda venv, name="pip": installers.Installer(name, installer_folders(name), venv, offer)


@pytest.fixture
def tagged_torch(wheel_folder):
    return wheels.torch(wheel_folder, "2.9.0+cpu", script=False)


@pytest.fixture
def guarded(make_venv, tagged_torch, equip):
    """guarded("uv", "kohya_gui.py") is an installer for a guarded venv, in an app's folder that has those files."""

    def make(name="pip", *app_files, is_on=True):
        folder = make_venv("app/venv").prefix.parent
        for file in app_files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).touch()
        venv = make_venv("app/venv", tagged_torch)
        return equip(installers.guard_on(venv) if is_on else venv, name)

    return make
