"""A portable build has no git.exe, and neither has Wine here."""

import shutil
import subprocess
import threading
from contextlib import closing

import pytest
from dulwich import porcelain, web
from dulwich.repo import Repo
from dulwich.server import DictBackend

from tests.desktop.test_windows import BUILD_VARIABLES, CHECKOUT, on_windows
from tests.support.git_server import GitServer
from tests.support.running import cli
from tests.support.updates import Clone, code, git, project, write


def release(repo, files):
    write(repo.path, files)
    porcelain.add(repo, list(files))
    return porcelain.commit(repo, "release", author=b"A <a@example.invalid>", committer=b"A <a@example.invalid>")


@pytest.mark.wine
def test_a_clone_is_updated_from_a_server_of_dulwichs_and_comes_back(small_app, tmp_path, monkeypatch):
    folder = small_app.folder / "custom_nodes/Mask"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Repo.init(tmp_path / "remote", mkdir=True) as remote:
        first = release(remote, {"__init__.py": code(""), "pyproject.toml": project("1")})
        handlers = {"handler_class": web.WSGIRequestHandlerLogger, "server_class": web.WSGIServerLogger}
        with web.make_server("127.0.0.1", 0, web.make_wsgi_chain(DictBackend({"/": remote})), **handlers) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            porcelain.clone(f"http://127.0.0.1:{server.server_port}/", folder).close()
            files = {"pyproject.toml": project("2"), "é/new.py": code(""), "requirements.txt": "color\n"}
            newest = release(remote, files)
            wheel = small_app.wheel("color==1.0", "color", "")
            said = cli("update", small_app, "--from", wheel, "--yes").text
            server.shutdown()
    assert "Done: Update Mask 1 -> 2 and 1 package" in said and (folder / "é/new.py").exists()
    with Repo(folder) as clone:
        assert clone.head() == newest and not porcelain.status(clone).unstaged
    cli("undo", small_app, "--yes", expect=0)
    with Repo(folder) as clone:
        assert clone.head() == first and not (folder / "é").exists() and small_app.version("color") is None


MAKE_APP = """
import shutil, sys
from pathlib import Path
from tests.support.small_app import SmallApp
assert not shutil.which("git")
SmallApp(Path(sys.argv[1], "ComfyUI"), Path(sys.argv[1]))
"""


@pytest.mark.large
@pytest.mark.skipif(not (shutil.which("wine") and shutil.which("micromamba")), reason="needs wine and micromamba")
def test_real_git_agrees_with_an_update_of_a_shallow_clone_by_a_windows_python(tmp_path):
    def under_wine(*words):
        variables = {**BUILD_VARIABLES, "TORCHKEEPER_HOME": on_windows(tmp_path / "home")}
        subprocess.run([CHECKOUT / ".ci/wine", *words], env=variables, cwd=CHECKOUT, check=True)

    under_wine("-c", MAKE_APP, on_windows(tmp_path))
    venv = on_windows(tmp_path / "ComfyUI/venv")
    clone = Clone(tmp_path / "ComfyUI/custom_nodes/Video", tmp_path / "remotes/video")
    first = clone.release({"pyproject.toml": project("1")})
    shutil.rmtree(clone.folder)
    with closing(GitServer(clone.remote.parent)) as server:
        git(
            tmp_path, "clone", "-q", "--depth=1", "-c", "core.autocrlf=true", server.address(clone.remote), clone.folder
        )
        newest = clone.release({"pyproject.toml": project("2"), "é/new.py": code("")})
        under_wine("-m", "torchkeeper", "update", venv, "--yes")
    assert clone.is_at(newest)
    under_wine("-m", "torchkeeper", "undo", venv, "--yes")
    assert clone.is_at(first)
