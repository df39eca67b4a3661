"""Nodes and packages that do more than import, and the things that users do to them by hand."""

import re
from dataclasses import replace

import pytest

from tests.support.running import cli
from tests.workflows.apps.test_whole_app import OFFLINE, WELL, points, take_first_fix
from torchkeeper import api
from torchkeeper.repair.restore_points import saved_points


@pytest.mark.parametrize("ending", ["sys.exit(1)", "raise SystemExit('install it')"])
def test_a_node_that_exits_takes_the_app_with_it(small_app, ending):
    small_app.node("Strict", f"import sys\ntry:\n import absent\nexcept ImportError:\n {ending}")
    assert [item.title for item in api.check_beside_app(small_app).findings] == [
        "ComfyUI will not start: absent is not installed"
    ]
    assert not small_app.truth()[0]


def test_neither_an_unused_pip_call_nor_a_look_for_the_network_hides_a_fault(small_app):
    app = small_app
    looking = "import socket\ntry:\n socket.getaddrinfo('127.0.0.1', 0)\nexcept OSError:\n pass\nimport gguf"
    app.venv.install(app.wheel("detector==1", "detector", looking))
    app.node("Looks", "import detector")
    app.node("Easy", "import gguf, subprocess\ndef install(name):\n subprocess.run(['pip', 'install', name])")
    assert api.check(app).app.loading == 4
    app.uninstall("gguf")
    assert app.agreed_check().entry["app"]["failing"] == ["Easy", "Looks", "Quant"]


def test_a_package_may_import_an_editable_one_in_the_apps_folder(small_app):
    small_app.write("venv/src/taming/taming/__init__.py", "")
    (small_app.venv.site / "taming.pth").write_text("../../../src/taming\n../../src/taming\n")
    small_app.venv.install(small_app.wheel("ldm==1", "ldm", "import taming"))
    small_app.node("Latent", "import ldm")
    assert (api.check_beside_app(small_app).findings, small_app.truth()) == ((), WELL)


def test_the_frontend_package_is_not_needed_with_another_frontend(small_app):
    small_app.uninstall("frontend")
    (small_app.folder / "run.sh").write_text("python main.py --front-end-root=web\n")
    (small_app.folder / "run.bat").write_text("python main.py --front-end-root=web\n")
    assert api.check_beside_app(small_app).app.starts


def test_a_node_that_was_off_while_it_was_broken_keeps_its_way_back(healthy_app):
    on, off = (healthy_app.folder / "custom_nodes" / name for name in ("Video", "Video.disabled"))
    healthy_app.install("opencv-python==4.8.1.78")
    on.rename(off)
    assert api.check(healthy_app).findings == ()
    off.rename(on)
    take_first_fix(healthy_app, healthy_app.agreed_check(), **OFFLINE)
    assert healthy_app.truth() == WELL


def test_a_package_that_was_patched_by_hand_comes_back_patched(healthy_app):
    app = healthy_app
    app.venv.install(app.wheel("basicsr==1", "basicsr", "from av import gone"))
    app.node("Face", "import basicsr")
    api.check(app)
    file = app.venv.site / "basicsr/__init__.py"
    file.unlink()  # as sed and most editors do
    file.write_text("import av")
    api.check(app)
    app.uninstall("basicsr")
    take_first_fix(app, app.check(), **OFFLINE)
    assert (file.read_text(), app.truth()) == ("import av", WELL)


def test_going_back_takes_the_last_good_point_even_if_an_older_one_has_the_present_versions(healthy_app):
    app = healthy_app
    app.venv.install(app.wheel("mine==1.0"))
    app.node("Mine", "import mine")
    api.check(app)
    app.uninstall("mine")
    assert len(points(app)) == 2
    cli("restore", app, "--all", "--yes", expect=0, **OFFLINE)
    assert app.truth() == WELL


def test_a_kept_point_of_torchs_stack_alone_is_not_in_the_way(healthy_app):
    cli("keep", healthy_app, expect=0)
    (saved,) = saved_points.saved_points(healthy_app.venv.environment)
    replace(
        saved, point=replace(saved.point, others=None, loaded=(), stack_files=None)
    ).write()  # as release 0.1 saved it
    api.check(healthy_app)
    healthy_app.uninstall("av")
    cli("restore", healthy_app, "--all", "--yes", expect=0, **OFFLINE)
    assert healthy_app.truth() == WELL


SCHEMA = """
from comfy_api.latest import _io as io
class Apply:
    @classmethod
    def define_schema(cls):
        return io.Schema(inputs=[io.Input("positive"), io.Input(id="image")], outputs=[io.Output({})])
class Extension:
    async def get_node_list(self):
        return [Apply]
async def comfy_entrypoint():
    return Extension()
"""


def test_an_output_with_an_inputs_id_fails_only_in_a_comfyui_that_forbids_it(small_app):
    for name, output in {"Same": '"image"', "Named": 'display_name="image"'}.items():
        small_app.node(name, SCHEMA.format(output))
    for rule, failing in (("Ids must be unique between inputs and outputs", ("Same",)), ("Ids are free", ())):
        small_app.write("comfy_api/latest/_io.py", f"Schema = Input = Output = dict  # {rule}")
        assert api.check_beside_app(small_app).app.failing == failing


def test_a_schema_fails_with_a_word_that_this_comfyui_does_not_know(small_app):
    def returning(schema, imports="from comfy_api.latest import io"):
        return re.sub(r"io\.Schema\(.*", schema, SCHEMA).replace("from comfy_api.latest import _io as io", imports)

    nodes = {
        "Known": returning('io.Schema(inputs=[io.Input("a", tooltip=dict(any_word=1))])'),
        "Keyword": returning('io.Schema(search_aliases=["fdg"])'),
        "Inner": returning('io.Schema(inputs=[io.Input("a", advanced=True)])'),
        "Type": returning('io.Schema(inputs=[io.DynamicCombo.Input("a")])'),
        "Careful": returning('io.Schema(inputs=[io.Curve.Input("a")] if hasattr(io, "Curve") else [])'),
        "Own": returning("io.Schema(search_aliases=[])", "import types\nio = types.SimpleNamespace(Schema=dict)"),
    }
    for name, text in nodes.items():
        small_app.node(name, text)
    small_app.write("comfy_api/latest/__init__.py", "from . import _io as io")
    old = 'class Schema:\n    """For advanced use."""\n    inputs: list\nclass Input:\n    tooltip: str\n'
    new = old + "    advanced = search_aliases = None\nclass DynamicCombo: ..."
    for definitions, failing in ((old, ("Inner", "Keyword", "Type")), (new, ())):
        small_app.write("comfy_api/latest/_io.py", definitions)
        assert api.check_beside_app(small_app).app.failing == failing
