"""Breaks a real ComfyUI, and compares each verdict with a real start: pytest --comfyui=CHECKOUT

Each test works on a clone of the checkout, and pip needs the network. The checkout is ComfyUI 0.3.64 or 0.33, with:

- in custom_nodes, as of 2025-10-13 or 2026-08-25: KJNodes, VideoHelperSuite, GGUF, IPAdapter_plus, rgthree-comfy,
  Advanced-ControlNet, Inspire-Pack, Custom-Scripts, Inpaint-CropAndStitch and ComfyMath. Add no node that goes online
  as it loads.
- a `venv` with pip, torch 2.14.1, torchvision 0.29.1, transformers<5, numpy>=2, and the requirements of the app and the
  packs, without those from git.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.environments import Venv
from tests.support.running import cli, wait_until
from torchkeeper import api
from torchkeeper.protocol import client

pytestmark = pytest.mark.timeout(1800)
START = ("main.py", "--cpu", "--disable-api-nodes")
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
NEWER_NODE = "ComfyUI-KJNodes"


class Clone:
    def __init__(self, checkout, folder):
        self.folder, self.nodes = folder, folder / "custom_nodes"
        shutil.copytree(checkout, folder, symlinks=True, ignore=lambda at, _: ["venv"] if at == str(checkout) else [])
        subprocess.run(["cp", "-al", checkout / "venv", folder / "venv"], check=True)
        (folder / "venv/.lock").unlink(missing_ok=True)  # or all clones would share uv's lock
        self.venv = Venv(folder / "venv", create=False)

    def run(self, line):
        """A pip or uv command, as a user would type it."""
        program, *words = line.split()
        if program == "uv":
            from uv import find_uv_bin

            command = [find_uv_bin(), *words, "--python", self.venv.python]
        else:
            command = [self.venv.python, "-m", program, *words]
        done = subprocess.run(command, capture_output=True, text=True, input="y\n" * 9, cwd=self.folder)
        assert done.returncode == 0, done.stderr

    def check(self):
        return cli("check", self.venv, "--json")


class ComfyUI(Clone):
    failed_at_first = frozenset()  # such as the nodes that are too old for this ComfyUI

    def truth(self):
        """Whether it starts, and the nodes that it newly reports as failed. No node can install or download."""
        command = [self.venv.python, *START, "--quick-test-for-ci"]
        variables = {**os.environ, **OFFLINE, "HF_HUB_OFFLINE": "1"}
        variables.pop("PYTEST_CURRENT_TEST", None)  # one pack does not load while that is set
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.folder, env=variables, **output)
        self.log = done.stdout
        failed = re.findall(r"IMPORT FAILED\)?: (.*?)(?:\.py)?$", done.stdout, re.MULTILINE)
        return done.returncode == 0, {os.path.basename(name) for name in failed} - self.failed_at_first

    def agreed_check(self):
        """No node that loads is said to fail, and none that fails is counted as loading."""
        ran, (starts, failed) = self.check(), self.truth()
        app = ran.entry["app"]
        print(starts, sorted(failed), [(f["title"], f["fixes"][0]["summary"]) for f in ran.entry["findings"]])
        assert app["starts"] == starts
        accused = {name for name in app["failing"] if name in self.loaded_names()} - self.failed_at_first
        assert not starts or accused <= failed <= {*accused, *app["not_fully_tried"]}
        return ran

    def loaded_names(self):
        """Without the API nodes, which the real start leaves out as they could go online."""
        return {path.name.removesuffix(".py") for path in (*self.nodes.iterdir(), *self.folder.glob("comfy_extras/*"))}

    def take_first_fix(self, ran, **variables):
        first = next(item for item in ran.entry["findings"] if not item["follows_from"])
        assert first["severity"] != "info"
        fixed = cli("fix", self.venv, first["rule"], "--choice", "1", "--yes", **variables)
        print(fixed.out)
        assert fixed.status == 0 and "ComfyUI will start" in fixed.out, fixed.text
        assert self.truth() == (True, set())


def news(ran):
    """The findings, without the note on nodes that never loaded."""
    found = ran.entry["findings"]
    return [item["rule"] for item in found if (item["rule"], item["severity"]) != ("node-not-loading", "info")]


@pytest.fixture
def comfyui(request, tmp_path):
    """Watched, checked once and healthy."""
    checkout = request.config.getoption("--comfyui")
    if not checkout:
        pytest.skip("needs --comfyui=CHECKOUT")
    app = ComfyUI(Path(checkout).resolve(), tmp_path / "mes é" / "ComfyUI")
    cli("watch", app.venv, expect=0)
    ran = app.check()
    assert (ran.status, news(ran), ran.entry["tested"]["app"]) == (0, [], True), ran.text
    if ran.rules:
        app.failed_at_first = frozenset(app.truth()[1])
        assert set(ran.entry["app"]["failing"]) == app.failed_at_first
    yield app
    shutil.rmtree(app.folder)


BREAKAGES = {
    "other-torchvision": "pip install --no-deps torchvision==0.28.0",
    "old-hub": "pip install huggingface_hub==0.25.2",
    "old-transformers": "pip install transformers==4.30.2",
    "no-av": "pip uninstall av",
    "old-numpy": "pip install numpy==1.24.4",
    "no-torchvision": "pip uninstall torchvision",
    "no-opencv": "pip uninstall opencv-python opencv-python-headless opencv-contrib-python",
    "no-torchaudio": "pip uninstall torchaudio",
    "opencv-for-numpy-1": "pip install --no-deps opencv-python==4.8.1.78",
    "three-at-once": "pip install numpy==1.26.4 opencv-python==4.8.1.78 huggingface_hub==0.25.2",
    "old-yarl-by-uv": "uv pip install yarl==1.9.4",
    "old-typing-extensions": "pip install typing_extensions==4.5.0",
    "old-tokenizers": "pip install --no-deps tokenizers==0.13.3",
    "scipy-for-numpy-1": "pip install --no-deps scipy==1.9.3",
    "no-frontend": "pip uninstall comfyui-frontend-package",
    "no-kornia": "pip uninstall kornia",
}
CULPRITS = {
    **dict.fromkeys(("other-torchvision", "no-torchvision"), "torchvision"),
    **dict.fromkeys(("old-hub", "three-at-once"), "huggingface-hub"),
    **dict.fromkeys(("no-opencv", "opencv-for-numpy-1"), "opencv-python"),
    **{f"old-{name}": name for name in ("transformers", "numpy", "typing-extensions", "tokenizers")},
    **{f"no-{name}": name for name in ("av", "torchaudio", "kornia")},
    "old-yarl-by-uv": "yarl",
    "scipy-for-numpy-1": "scipy",
    "no-frontend": "comfyui-frontend-package",
}


def assert_explain_agrees(log, ran, culprit):
    """The log alone must lead to the package that the live check blames, and to nothing else."""
    (result,) = api.explain(log)
    (finding,) = result.problems
    print(f"From the log: {finding.title}")
    assert any(culprit in item["title"] for item in ran.entry["findings"])
    assert finding.is_alarm and culprit in finding.title


@pytest.mark.parametrize("name", BREAKAGES)
def test_the_verdict_is_right_and_the_first_fix_mends_it_offline(comfyui, name):
    for line in ("pip install cowsay==6.1", BREAKAGES[name]):
        comfyui.run(line)
    ran = comfyui.agreed_check()
    assert ran.status == 1
    assert_explain_agrees(comfyui.log, ran, CULPRITS[name])
    comfyui.take_first_fix(ran, **OFFLINE)
    assert (comfyui.venv.site / "cowsay").is_dir()


def test_a_node_that_is_newer_than_comfyui(comfyui):
    with (comfyui.nodes / NEWER_NODE / "__init__.py").open("a") as code:
        code.write("\nfrom comfy_extras.nodes_lt import comes_with_the_next_release\n")
    finding = comfyui.agreed_check().finding("node-broken")
    assert finding["title"] == f"The node {NEWER_NODE} no longer loads: its update needs another version of ComfyUI"
    assert finding["fixes"][0]["summary"] == f"Go back to the earlier {NEWER_NODE}"
    (result,) = api.explain(comfyui.log)
    assert any(NEWER_NODE in " ".join((note.title, *note.evidence)) for note in result.findings) and not result.alarms


def test_a_pull_brings_newer_requirements(comfyui):
    needs, before = comfyui.folder / "requirements.txt", comfyui.venv.torch_version()
    comfyui.run("pip install comfyui-frontend-package==1.25.11")
    needs.write_text(f"{needs.read_text()}\ncowsay>=6.1\n")
    pinned = re.search("frontend-package==(.*)", needs.read_text())[1]
    ran = comfyui.agreed_check()
    assert (ran.status, news(ran)) == (1, ["requirements-unmet"])
    assert_explain_agrees(comfyui.log, ran, "comfyui-frontend-package")
    comfyui.take_first_fix(ran)
    assert list(comfyui.venv.site.glob(f"comfyui_frontend_package-{pinned}.*"))
    assert comfyui.venv.torch_version() == before


def test_a_broken_state_never_becomes_the_way_back(comfyui):
    comfyui.run("pip uninstall torchvision")
    assert comfyui.check().status == 1
    comfyui.run("pip install --no-deps torchvision==0.28.0")
    comfyui.take_first_fix(comfyui.agreed_check(), **OFFLINE)


def test_going_back_with_torchs_stack_alone_does_not_claim_a_fix(comfyui):
    comfyui.run(BREAKAGES["three-at-once"])
    ran = cli("restore", comfyui.venv, "--yes", **OFFLINE)
    assert "ComfyUI will not start" in ran.text and "--all" in ran.text and not comfyui.truth()[0]
    assert "ComfyUI will start" in cli("restore", comfyui.venv, "--all", "--yes", expect=0, **OFFLINE).out
    assert comfyui.truth() == (True, set())


def test_a_kept_point_is_the_one_that_comes_back(comfyui):
    comfyui.run("pip install tqdm==4.66.5")
    cli("keep", comfyui.venv, expect=0)
    comfyui.run("pip install tqdm==4.66.1")
    assert "--all" in cli("restore", comfyui.venv, "--yes", **OFFLINE).text
    cli("restore", comfyui.venv, "--all", "--yes", expect=0, **OFFLINE)
    assert comfyui.venv.run("import tqdm; print(tqdm.__version__)") == "4.66.5"
    points = json.loads(cli("history", comfyui.venv, "--json").out)["restore_points"]
    assert any(point["by_user"] for point in points)


def test_it_is_told_while_comfyui_runs(comfyui, service):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    log = comfyui.folder / "output.log"
    with log.open("w") as output:
        app = subprocess.Popen([comfyui.venv.python, *START, "--port", port], cwd=comfyui.folder, stderr=output)
    try:
        wait_until(lambda: "To see the GUI" in log.read_text(), "ComfyUI", 300)
        service.start()
        wait_until(lambda: not client.view().activity)
        service.take_notices()
        comfyui.run("pip install --no-deps torch==2.13.0")  # beside a torchvision for another build
        began, notice = time.monotonic(), service.next_notice()
        print(f"after {time.monotonic() - began:.0f} s: {notice.title}\n{notice.body}")
        assert "will not start next time" in notice.title + notice.body and app.poll() is None
    finally:
        app.kill()
        app.wait()
    service.stop()
    comfyui.take_first_fix(comfyui.agreed_check(), **OFFLINE)


def test_ten_nodes_and_ten_harmless_changes_raise_no_alarm(comfyui):
    assert comfyui.agreed_check().entry["app"]["loading"] >= 10
    needs, nodes = comfyui.folder / "requirements.txt", sorted(comfyui.nodes.glob("*/__init__.py"))
    optional = "try:\n    import flash_attn\nexcept ImportError:\n    pass\nNODE_CLASS_MAPPINGS = {}\n"
    for change in (
        "pip install cowsay==6.1",
        "pip uninstall cowsay",
        "uv pip install tabulate==0.9.0",
        "pip install tqdm==4.66.1",
        "pip install --force-reinstall --no-deps einops",
        "pip install --no-deps sympy==1.13.1",  # torch asks for a later one, and works
        lambda: (comfyui.nodes / "optional.py").write_text(optional),
        lambda: nodes[0].parent.rename(f"{nodes[0].parent}.disabled"),
        lambda: shutil.rmtree(nodes[1].parent),
        lambda: needs.write_text(f"{needs.read_text()}\n# pulled\nrequests\n"),
    ):
        if callable(change):
            change()
        else:
            comfyui.run(change)
        ran = comfyui.agreed_check()
        assert (ran.status, news(ran), ran.entry["app"]["starts"]) == (0, [], True), (change, ran.text)
        assert api.explain(comfyui.log)[0].alarms == ()
