"""Real apps with their real nodes, each verdict beside a real start: pytest --comfyui=CHECKOUT --forge=CHECKOUT

ComfyUI is set up as test_real_comfyui.py says, with these packs too: AnimateDiff-Evolved, controlnet_aux, Crystools,
Depth-Pro, DepthAnythingV2, Easy-Use, essentials, Florence2, inpaint-nodes, LayerStyle, LTXVideo, prompt-control,
RES4LYF, TeaCache, tooling-nodes, WanVideoWrapper and WaveSpeed. The venv also needs timm, and only one of the
onnxruntime packages; leave out Depth-Pro's numpy<2. LTXVideo and TeaCache really fail on 0.33.

Forge Neo is the copy in nolanlane/sd-webui-forge-classic (3df257a), with a `venv` that has pip, torch, torchvision,
gradio 4.40.0, gradio_rangeslider 0.0.8, packaging and its requirements.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.running import cli
from tests.workflows.apps.test_real_comfyui import OFFLINE, Clone, comfyui  # noqa: F401
from torchkeeper.knowledge.module_names import stand_ins
from torchkeeper.observe.packages import distributions, requirement_files

pytestmark = pytest.mark.timeout(3600)


def first_own_requirement(app, pack):
    """The first installed package that the pack asks for and the app does not."""

    def names(file):
        asked = requirement_files.read(file, app.venv.environment).requirements
        return [distributions.canonical(item.name) for item in asked]

    installed = {package.name for package in distributions.in_folder(app.venv.site)}
    of_app = names(app.folder / "requirements.txt")
    found = (other for name in names(pack / "requirements.txt") if name not in of_app for other in stand_ins(name))
    return next((name for name in found if name in installed), None)


def test_no_pack_is_misjudged_without_its_first_requirement(comfyui):  # noqa: F811
    packs = sorted(path.parent for path in comfyui.nodes.glob("*/__init__.py") if path.parent.suffix != ".disabled")
    healthy = comfyui.agreed_check().entry["app"]
    print(f"{len(packs)} packs: {healthy}")
    assert len(packs) >= 20 and len(healthy["not_fully_tried"]) < len(packs) / 10
    (point,) = cli("history", comfyui.venv, "--json").json["restore_points"]
    for name in dict.fromkeys(filter(None, (first_own_requirement(comfyui, pack) for pack in packs))):
        comfyui.run(f"pip uninstall {name}")
        print(f"without {name}: {comfyui.agreed_check().entry['app']}")
        cli("restore", comfyui.venv, "--to", point["id"], "--yes", expect=0, **OFFLINE)
    assert comfyui.agreed_check().entry["app"] == healthy


class Forge(Clone):
    def truth(self):
        """Whether it gets as far as its scripts, and the error or the extensions that fail."""
        code = "import webui, os; print('started', flush=True); os._exit(0)"
        command = [self.venv.python, "-c", code, "--cpu", "--skip-version-check"]
        variables = {**os.environ, **OFFLINE, "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        scripts = re.findall(r"Error loading script: (\S+)", done.stdout + done.stderr)
        folders = {next(self.folder.glob(f"extensions*/*/scripts/{name}")).parts[-3] for name in scripts}
        return "started" in done.stdout, folders


@pytest.fixture
def forge(request, tmp_path):
    checkout = request.config.getoption("--forge") or pytest.skip("needs --forge=CHECKOUT")
    app = Forge(Path(checkout).resolve(), tmp_path / "mes é" / "neo")
    cli("watch", app.venv, expect=0)
    ran = app.check()
    assert (ran.status, ran.rules, ran.entry["unchecked"], ran.entry["app"]["starts"]) == (0, [], [], True), ran.text
    yield app
    shutil.rmtree(app.folder)


def test_forge_neo_starts_and_a_broken_extension_is_found(forge):
    script = forge.folder / "extensions/palette/scripts/palette.py"
    script.parent.mkdir(parents=True)
    script.write_text("import k_diffusion.sampling, huggingface_guess\nfrom modules import scripts\n")
    assert (forge.truth(), forge.check().entry["app"]["loading"]) == ((True, set()), 1)
    script.write_text("import k_diffusion.gone\n")
    assert (forge.truth(), forge.check().rules) == ((True, {"palette"}), ["node-broken"])


@pytest.mark.parametrize("package", ["trampoline", "gitdb", "gradio-client"])
def test_forge_neo_without_a_package_that_its_launcher_does_not_bring_back(forge, package):
    forge.run(f"pip uninstall {package}")
    ran = forge.check()
    assert (forge.truth()[0], ran.entry["app"]["starts"], ran.rules) == (False, False, ["app-broken"]), ran.text
    assert package in ran.finding("app-broken")["title"]
    cli("fix", forge.venv, "app-broken", "--yes", expect=0, **OFFLINE)
    assert forge.truth() == (True, set())


def test_forge_neo_without_a_package_that_it_does_not_load(forge):
    forge.run("pip uninstall pytorch-lightning")
    assert (forge.truth(), forge.check().rules) == ((True, set()), [])


def test_forge_neo_without_one_of_its_requirements(forge):
    forge.run("pip uninstall einops")
    ran = forge.check()
    assert (forge.truth()[0], ran.status, ran.entry["app"]["starts"]) == (False, 0, None)
    assert "will install einops at its next start" in ran.finding("requirements-unmet")["title"]
    assert cli("check", forge.venv, "--json", COMMANDLINE_ARGS="--skip-install").rules == ["app-broken"]
