"""`update` moves what fits together, and says what it held back."""

from hashlib import sha256
from pathlib import Path

import pytest

from tests.support import updates
from tests.support.environments import snapshot
from tests.support.running import cli
from tests.support.updates import NEXT_APP, NEXT_VIDEO, code, in_database, migrate, migration, project, write
from torchkeeper import api
from torchkeeper.model import Moment, RunLog, UsedType
from torchkeeper.store import memos
from torchkeeper.wording import now

pytestmark = updates.needs_git


def update(app, *words, expect=0, **variables):
    return cli("update", app, *words, "--yes", expect=expect, **variables).text


def test_code_and_packages_move_as_one_change_after_a_preview_that_touches_nothing(app, index):
    database = app.folder / "user/comfyui.db"
    migrate(database, "0001", "mine")
    write(app.folder, {"comfy/text.py": code("from transformers import Qwen2Tokenizer  # my edit")})
    app.publish("frontend==2.0")
    app.publish("color==1.0", "color", "")
    newest = app.clone.release({**NEXT_APP, **migration("0002")})
    video = app.video.release({**NEXT_VIDEO, "requirements.txt": "color\n", "install.py": code("")})
    everything, before = snapshot(app.folder), app.but_for_fetching()

    preview = cli("update", app, "--dry-run", expect=0).out
    assert "Update ComfyUI 0.3.64 -> 0.33.0, Video 1.1 -> 1.2 and 2 packages" in preview
    assert "Video has an install script, install.py, which is not run" in preview
    assert "left to the manager: Quant" in preview
    cli("update", app, answer="n\n", expect=1)
    assert snapshot(app.folder) == everything

    assert "ComfyUI will start. 2 nodes load." in update(app)
    assert app.truth() == (True, set()) and (app.version("frontend"), app.version("color")) == ("2.0", "1.0")
    assert app.clone.is_at(newest, dirty=["comfy/text.py"]) and app.video.is_at(video)
    assert "up to date with 'origin/master'" in app.clone.git("status")
    assert "There is nothing newer" in update(app)

    migrate(database, "0002", "of the new app")
    index.close()
    cli("undo", app, "--yes", expect=0)
    assert app.but_for_fetching() == before and in_database(database) == ("0001", ["mine"])
    assert app.clone.is_at(app.clone.first, dirty=["comfy/text.py"])
    app.video.pull()


def test_the_app_is_held_back_for_a_node_in_use_unless_that_may_be_switched_off(app):
    mask, late = app.add_node("Mask"), app.add_node("Late")
    memos.RUN_LOG.save(
        app.venv.environment.id, RunLog(used_types={"Load": UsedType(("node:Video",), now(), Moment(now()))})
    )
    app.publish("frontend==2.0")
    newest = app.clone.release(NEXT_APP)
    harmless = mask.release({"pyproject.toml": project("2")})
    needs_app = late.release({"pyproject.toml": project("2"), "__init__.py": code("from comfy.utils import enlarge")})

    said = update(app)
    whole = "ComfyUI 0.3.64 -> 0.33.0, 2 nodes and 1 package"
    assert f"{whole}. Video would stop loading, and you used it this week" in said
    assert "Held back: ComfyUI 0.3.64 -> 0.33.0. Video would stop" in said and "'upscale'" in said
    assert "Held back with it, for lack of the newer ComfyUI: Late" in said and "--switch-off Video" in said
    assert mask.is_at(harmless) and late.is_at(late.first) and app.clone.is_at(app.clone.first)
    assert app.version("frontend") == "1.0" and app.truth() == (True, set())
    assert "Nothing can be updated safely" in update(app, expect=1)

    before = app.but_for_fetching()
    assert "Switch Video off" in update(app, "--switch-off", "video")
    assert app.clone.is_at(newest) and late.is_at(needs_app) and app.truth() == (True, set())
    assert (app.folder / "custom_nodes/Video.disabled/frames.py").exists()
    api.undo(app)
    assert app.but_for_fetching() == before


def test_a_node_that_would_load_only_in_part_keeps_its_version(app):
    guarded = "try:\n    from . import more\nexcept ImportError:\n    pass"
    app.video.release({"__init__.py": code(guarded), "more.py": code("from comfy.utils import enlarge")})
    assert "Video would load only in part" in update(app, "--dry-run")


def test_a_node_that_may_stop_loading_keeps_its_version_and_its_error_names_the_real_place(app):
    app.video.release({"__init__.py": code("import os\nif os.getenv('X'):\n    from comfy.utils import enlarge")})
    said = update(app, "--dry-run")
    assert "Video may stop loading" in said and f"({Path('custom_nodes/Video/__init__.py')}, line" in said


def test_only_an_examples_film_may_stay_a_pointer_of_git_lfs(app):
    def pointer(content):
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(content).hexdigest()}\nsize 3\n"

    weights = app.add_node("Weights")
    weights.release({"model.safetensors": pointer(b"new")})
    app.video.pull({"examples/old.mp4": pointer(b"old")})
    write(app.video.folder, {"examples/old.mp4": "old"})  # as Git LFS leaves it
    newest = app.video.release({"examples/old.mp4": None, "examples/new.mp4": pointer(b"new")})
    assert "Not updated: Weights, as model.safetensors is kept by Git LFS" in update(app)
    assert app.video.is_at(newest) and weights.is_at(weights.first)


def test_the_update_whose_package_breaks_a_node_from_the_registry_is_found_among_others(app):
    nodes = [app.add_node(f"Pack{number}") for number in range(4)]
    app.publish("gguf==0.99", "gguf", "raise ImportError('no')")
    for node in nodes:
        node.release({"pyproject.toml": project("2"), "requirements.txt": "gguf>0.17" if node is nodes[2] else ""})
    said = update(app)
    assert "Update 3 nodes" in said and "Held back: Pack2 1 -> 2. Quant would stop loading" in said
    assert [node.head() == node.first for node in nodes] == [False, False, True, False]
    assert app.version("gguf") == "0.17" and app.truth() == (True, set())


def test_requirements_that_cannot_be_met_hold_back_only_their_own_node(app):
    app.add_node("Keeps", requirements="numpy>=2")
    wishes = {
        "Old": "numpy<2",
        "Source": "unbuilt==1",
        "Git": "x @ git+https://me:hunter22@example.invalid/x\ntorch==1.0",
    }
    nodes = {name: app.add_node(name) for name in wishes}
    app.publish("numpy==1.26.4")
    for name, node in nodes.items():
        node.release({"pyproject.toml": project("2"), "requirements.txt": wishes[name]})
    app.clone.release({"comfyui_version.py": '__version__ = "9"', "requirements.txt": "torch>=99\n"})
    said = update(app)
    assert "Held back: Old 1 -> 2. No numpy suits both: Keeps asks for numpy>=2, and Old asks for numpy<2" in said
    assert "Held back: Source 1 -> 2. There is no ready-made unbuilt==1" in said
    way_out = 'An update never replaces torch: "Update torch", or `torchkeeper upgrade`'
    assert f"ComfyUI 0.3.64 -> 9. It asks for torch>=99. {way_out}" in said
    assert "Git now asks for x from an address and torch==1.0, which is left out" in said and "hunter22" not in said
    assert [name for name, node in nodes.items() if node.head() != node.first] == ["Git"]


def test_a_nodes_pin_does_not_block_the_app_and_a_package_never_brings_another_torch(app):
    app.add_node("Pinned", requirements="av<16")
    app.publish("av==16.0", "av", "")
    app.publish("fast==1", "fast", "", "torch>=99")
    newest = app.clone.release({"requirements.txt": "av>=16\n"})
    app.video.release({"requirements.txt": "fast\n"})
    said = update(app)
    assert "No av suits both: ComfyUI asks for av>=16, and Pinned asks for av<16. This goes by ComfyUI" in said
    assert "Video needs fast, which asks for torch>=99" in said and "torchkeeper upgrade" in said
    assert app.clone.is_at(newest) and app.video.is_at(app.video.first) and app.version("av") == "16.0"


def test_only_what_is_named_moves_and_its_packages_can_come_from_a_folder(app, index):
    app.clone.release({"notes.md": ""})
    video = app.video.release({"requirements.txt": "color\n"})
    update(app, "VIDEO", "--from", app.wheel("color==1.0", "color", ""))
    assert app.video.is_at(video) and app.clone.is_at(app.clone.first) and index.requests == []
    assert "has no node called Vidoe. Similar: Video" in update(app, "Vidoe", expect=2)
    assert "left to the manager: Quant" in update(app, "Quant")


def test_with_no_package_index_what_needs_no_package_goes_on(app, index):
    newest = app.clone.release({"notes.md": ""})
    app.video.release({"requirements.txt": "color\n"})
    index.close()
    assert "The package index could not be reached" in update(app, PIP_RETRIES="1")
    assert app.clone.is_at(newest) and app.video.is_at(app.video.first)


def test_a_call_that_will_no_longer_fit_is_a_caution(app):
    app.clone.pull({"comfy/sample.py": code("def run(model, steps): pass")})
    app.add_node("Sampler", "import comfy.sample\ndef go(model):\n    comfy.sample.run(model, steps=2)")
    app.clone.release({"comfy/sample.py": code("def run(model, sigmas): pass")})
    caution = "Sampler may fail in a job: it calls comfy.sample.run with the argument steps, which it does not take"
    assert f"{caution} (__init__.py, line 4)" in update(app)


class TestAsAFix:
    def offers(self, app):
        (finding,) = api.check_beside_app(app).problems
        return [fix.summary for fix in finding.fixes]

    def test_a_node_that_has_caught_up(self, app):
        app.install("frontend==2.0")
        app.clone.pull(NEXT_APP)
        assert self.offers(app) == ["Go back to ComfyUI 0.3.64, with 1 package", "Update Video", "Switch Video off"]
        assert "nothing newer" in cli("fix", app, "node-broken", "--choice", "2", "--yes", expect=1).text
        assert self.offers(app)[-1] == "Try again: Update Video"
        app.video.release({"pyproject.toml": project("1.1.1")})
        said = cli("fix", app, "node-broken", "--choice", "3", "--yes", expect=1).text
        assert "in a trial Video 1.1 -> 1.1.1 did not mend it" in said and app.video.is_at(app.video.first)
        cure = app.video.release(NEXT_VIDEO)
        assert "This mends Video" in cli("fix", app, "node-broken", "--choice", "3", "--yes", expect=0).out
        assert app.video.is_at(cure) and app.truth() == (True, set())

    def test_a_node_that_needs_the_newer_app(self, app):
        app.video.pull(NEXT_VIDEO)
        app.publish("frontend==2.0")
        newest = app.clone.release(NEXT_APP)
        assert self.offers(app) == ["Go back to Video 1.1", "Update ComfyUI", "Switch Video off"]
        cli("fix", app, "node-broken", "--choice", "2", "--yes", expect=0)
        assert app.clone.is_at(newest) and app.version("frontend") == "2.0" and app.truth() == (True, set())

    @pytest.mark.parametrize("fault", ["import absent_of_the_new_app", "def ("])
    def test_an_app_that_does_not_start(self, app, fault):
        app.clone.pull({"comfy/text.py": code(fault)})
        choice = self.offers(app).index("Update ComfyUI") + 1
        cure = app.clone.release({"comfy/text.py": code("Qwen2Tokenizer = str")})
        cli("fix", app, "app-broken", "--choice", str(choice), "--yes", expect=0)
        assert app.clone.is_at(cure) and app.truth() == (True, set())
