"""`update` on a real ComfyUI, each verdict beside a real start: pytest --comfyui=CHECKOUT --histories=FOLDER

Both are those of test_real_updates.py, with at least 15 packs as of 2025-10-13 in the checkout, among them
Comfy-WaveSpeed and ComfyUI-Florence2. The histories have each of those too. pip needs the network.
"""

import re

from tests.support.environments import snapshot
from tests.support.jobs import OpenApp, node
from tests.support.lab_jobs import OPTIONS, add_lab_nodes, picture
from tests.support.running import cli
from tests.support.updates import write
from tests.workflows.apps.test_real_comfyui import OFFLINE
from tests.workflows.apps.test_real_updates import KJNODES, NEW_APP, files_at, install, pytestmark  # noqa: F401
from torchkeeper import api


def release_all(comfy):
    comfy.release("ComfyUI", NEW_APP)
    for name in comfy.clones.keys() - {"ComfyUI"}:
        comfy.release(name, skip_same=True)


def state(comfy):
    """The commits and every file, less what git has fetched and what a start writes."""
    found = snapshot(comfy.folder).items()
    left_out = re.compile(r"\.git/(objects|refs/(remotes|torchkeeper))|__pycache__")
    return comfy.heads(), {path: held for path, held in found if not left_out.search(path)}


def test_ten_months_of_updates(install):  # noqa: F811
    comfy = install()
    add_lab_nodes(comfy.folder)
    starts, comfy.failed_at_first = comfy.truth()
    print(len(comfy.clones) - 1, "packs; failing from the start:", comfy.failed_at_first)
    assert starts and len(comfy.clones) > 15
    comfy.watch()
    release_all(comfy)
    before = state(comfy)

    print(cli("update", comfy.venv, "--dry-run", expect=0).out.partition("\n    ")[0])
    with api.plan_update(comfy.venv) as plan:
        losers = plan.in_the_way
        assert "ComfyUI-TeaCache" in losers and state(comfy) == before
        api.apply(plan)
    assert comfy.app.head() == comfy.app.first and comfy.truth() == (True, set())
    api.undo(comfy.venv)

    # Each node that was held back with the app really fails on the old app.
    said = "\n".join(plan.cautions)
    held = set(re.findall(r"Held back: (\S+) .*?\1 would stop loading", said)) - {"ComfyUI"}
    held |= set(re.split(", | and ", re.search("Held back with it.*: (.*)", said)[1]))
    for name in held:
        comfy.clones[name].pull()
    assert comfy.truth() == (True, held - {KJNODES})
    assert "No module named 'comfy.quant_ops'" in comfy.log  # KJNodes loads, without some of its nodes
    for name in held:
        comfy.clones[name].git("reset", "-q", "--hard", comfy.clones[name].first)

    before = state(comfy)
    options = [word for name in losers for word in ("--switch-off", name)]
    said = cli("update", comfy.venv, *options, "--yes", expect=0).out
    print(said)
    assert comfy.app.is_at(comfy.app.head()) and comfy.app.head() != comfy.app.first
    cli("undo", comfy.venv, "--yes", expect=0, **OFFLINE)
    assert state(comfy) == before

    cli("update", comfy.venv, *options, "--yes", expect=0)
    assert comfy.truth() == (True, set())
    settings = {"residual_diff_threshold": 0.1, "start": 0.0, "end": 1.0, "max_consecutive_cache_hits": -1}
    cache = node("ApplyFBCacheOnModel", model=["1", 0], object_to_patch="diffusion_model", **settings)
    with OpenApp(comfy.venv, comfy.folder, "--cpu", *OPTIONS) as app:
        assert app.run(picture()) > 0
        assert "timestep_zero_index" in app.run(picture(patch=cache))
    assert re.search("Comfy-WaveSpeed may fail in a job.*timestep_zero_index", said)

    # What was switched off, or held back, really would have failed.
    off = set(re.findall(r"Switch (\S+) off\.", said))
    for name in off:
        (comfy.nodes / f"{name}.disabled").rename(comfy.nodes / name)
    assert comfy.truth() == (True, off)
    held = set(re.findall(r"Held back: (\S+) .* stop loading", said))
    for name in held | off:
        comfy.clones[name].pull()
    assert comfy.truth() == (True, off | held)


def test_two_nodes_whose_requirements_pull_the_hub_both_ways(install):  # noqa: F811
    comfy = install()
    comfy.run("pip install diffusers==0.43.0 transformers>=5")
    comfy.failed_at_first = comfy.truth()[1]
    comfy.watch()
    florence = comfy.nodes / "ComfyUI-Florence2"
    write(florence, files_at(comfy.histories / florence.name, "a4045bb"))
    files = [f"custom_nodes/{name}/requirements.txt" for name in (florence.name, "ComfyUI-TeaCache")]
    comfy.run(f"pip install -r {files[0]}")
    assert "ComfyUI-TeaCache" in comfy.truth()[1]
    ran = comfy.check()
    print(cli("check", comfy.venv, "--quick").out)
    assert ran.entry["findings"][0]["fixes"][0]["summary"].startswith("Find versions that suit")
    print(cli("fix", comfy.venv, ran.rules[0], "--yes", expect=0).out)
    packages = sorted(comfy.venv.site.glob("*.dist-info"))
    for file in files:
        comfy.run(f"pip install -r {file}")
    assert sorted(comfy.venv.site.glob("*.dist-info")) == packages and comfy.truth() == (True, set())
