import shutil

import pytest

from tests.support.environments import snapshot
from tests.support.git_server import GitServer
from tests.support.updates import Clone, code, project


@pytest.fixture
def app(cloned_app, index):
    """The small app, with pip kept to `index`."""

    def publish(pin, *definition):
        shutil.copy(cloned_app.wheel(pin, *definition), index.folder)

    def add_node(name, text="", requirements=""):
        files = {"__init__.py": code(text), "requirements.txt": requirements, "pyproject.toml": project("1")}
        return Clone(cloned_app.folder / "custom_nodes" / name, cloned_app.clone.remote.with_name(name), files)

    def but_for_fetching():
        """Every file, less those that a `git fetch` adds."""
        found = snapshot(cloned_app.folder).items()
        return {path: held for path, held in found if not any(f".git/{i}" in path for i in ("objects", "refs/remotes"))}

    cloned_app.publish, cloned_app.add_node, cloned_app.but_for_fetching = publish, add_node, but_for_fetching
    return cloned_app


@pytest.fixture
def server(app):
    served = GitServer(app.clone.remote.parent)
    yield served
    served.close()
