"""The `node` command."""

from tests.support.environments import snapshot
from tests.support.running import cli
from tests.support.updates import QUANT, code, project, unpack_as_manager, write
from torchkeeper import api


def states(app):
    return {node["name"]: (node["version"], node["state"]) for node in cli("node", app, "--json").json["nodes"]}


def test_a_node_is_switched_off_and_on_by_its_name_and_nothing_in_it_moves(healthy_app):
    app, nodes = healthy_app, healthy_app.folder / "custom_nodes"
    write(nodes, {"ComfyUI-Böse/__init__.py": code("import absent"), "ComfyUI-Böse/ckpts/big.bin": "a model"})
    assert states(app)["Video"] == (None, "untried")
    api.check_beside_app(app)
    assert [state for _, state in states(app).values()] == ["fails", "off", "loads", "loads"]
    assert "Done: Switch ComfyUI-Böse off" in cli("node", app, "off", "böse", "--yes", expect=0).out
    assert app.truth() == (True, set()) and "ComfyUI-Böse was switched off" in cli("history", app).out
    assert cli("node", app, "off", "böse", expect=0).out == "ComfyUI-Böse is off already.\n"
    write(nodes, {"ComfyUI-Böse.disabled/ckpts/later.bin": "another"})
    cli("undo", app, "--yes", expect=0)
    assert sorted(path.name for path in (nodes / "ComfyUI-Böse/ckpts").iterdir()) == ["big.bin", "later.bin"]


def test_what_a_manager_has_switched_off_is_listed_and_comes_back_under_its_plain_name(healthy_app):
    app, nodes = healthy_app, healthy_app.folder / "custom_nodes"
    for version in ("1.0.0", "2.0.0"):
        unpack_as_manager(
            nodes / f".disabled/pack@{version.replace('.', '_')}", {**QUANT, "pyproject.toml": project(version)}
        )
    write(nodes, {"single.py.disabled": code("")})
    assert (
        states(app).items()
        >= {"pack": ("1.0.0", "off"), "pack@2_0_0": ("2.0.0", "off"), "single": (None, "off")}.items()
    )
    for name in ("pack@2_0_0", "single.py"):
        cli("node", app, "on", name, "--yes", expect=0)
    assert states(app).items() >= {"pack": ("2.0.0", "loads"), "single": (None, "loads")}.items()
    assert "Switch that one off first" in cli("node", app, "on", "pack@1_0_0", "--yes", expect=1).err
    assert "pack        2.0.0  loads" in cli("node", app).out


def test_beside_an_older_copy_it_is_the_same_code_that_goes_off_and_on(healthy_app):
    nodes = healthy_app.folder / "custom_nodes"
    write(nodes, {"Off/__init__.py": code("# the newer one")})
    before = snapshot(nodes)
    cli("node", healthy_app, "off", "Off", "--yes", expect=0)
    assert len(list(nodes.glob("Off*.disabled/__init__.py"))) == 2
    cli("node", healthy_app, "on", "Off", "--yes", expect=0)
    assert snapshot(nodes) == before and "removed" not in cli("history", healthy_app).out


def test_a_node_that_would_stop_the_app_is_switched_off_again(healthy_app):
    app = healthy_app
    app.venv.install(app.wheel("crashes==1", "crashes", "import os; os.abort()"))
    write(app.folder, {"custom_nodes/Off.disabled/__init__.py": code("import crashes")})
    before = snapshot(app.folder / "custom_nodes")
    assert "rolled back, because it broke Off" in cli("node", app, "on", "Off", "--yes", expect=1).err
    assert snapshot(app.folder / "custom_nodes") == before


def test_a_wrong_name_or_an_open_app_changes_nothing(healthy_app):
    app = healthy_app
    assert "has no node called vido. Similar: Video." in cli("node", app, "off", "vido", "--yes", expect=2).err
    assert "has no node called ../comfy" in cli("node", app, "off", "../comfy", "--yes", expect=2).err
    assert "Name the one" in cli("node", app, "off", expect=2).err
    with app.open() as running:
        running.stdout.readline()
        assert "in use" in cli("node", app, "off", "Video", "--yes", expect=1).err
        running.communicate("\n")
    assert (app.folder / "custom_nodes/Video").is_dir()


def test_a_healthy_check_is_a_few_lines_and_says_more_when_asked(healthy_app):
    brief, full = cli("check", healthy_app, expect=0).out, cli("check", healthy_app, "--verbose").out
    assert len(brief.splitlines()) <= 6 and "Speed on" not in brief and "Speed on" in full
    assert brief.startswith("ComfyUI: all is well") and "all is well" in cli("report", "--markdown").out
