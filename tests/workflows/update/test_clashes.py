"""Two nodes whose requirements pull a package in opposite ways."""

import subprocess

from tests.support import updates
from tests.support.environments import PIP_RUNNER
from tests.support.running import cli
from torchkeeper import api

pytestmark = updates.needs_git


def install_requirements(app, node):
    file = app.folder / "custom_nodes" / node / "requirements.txt"
    subprocess.run([app.venv.python, PIP_RUNNER, "install", "--no-compile", "-r", file], check=True)


def test_versions_that_suit_both_come_before_going_back(app):
    app.venv.install(
        app.wheel("diffusers==0.43", "diffusers", "from huggingface_hub import is_offline_mode", "huggingface-hub>=1")
    )
    app.node("Tea", "import diffusers", "diffusers")
    assert api.check(app).findings == ()
    app.publish("diffusers==0.39", "diffusers", "", "huggingface-hub")
    app.publish("transformers==4.49", "transformers", "Qwen2Tokenizer = str", "huggingface-hub<1")
    for pin in ("huggingface-hub==0.25.2", "huggingface-hub==1.3", "transformers==5.0"):
        app.publish(pin)
    app.node("Florence", "import transformers", "transformers<4.50")
    install_requirements(app, "Florence")
    assert app.truth() == (True, {"Tea"})

    (finding,) = api.check_beside_app(app).problems
    assert finding.fixes[0].summary == "Find versions that suit Tea and Florence"
    assert "Florence asks for transformers<4.50, and may stop working" in finding.fixes[1].steps
    cli("fix", app, finding.rule, "--yes", expect=0)
    settled = app.venv.snapshot()
    assert [app.version(name) for name in ("diffusers", "transformers")] == ["0.39", "4.49"]
    for node in ("Tea", "Florence"):
        install_requirements(app, node)
    assert app.venv.snapshot() == settled and app.truth() == (True, set())


def test_where_none_suit_both_the_two_are_named_and_the_user_chooses(app):
    app.node("Keeps", "", "gguf>=0.17")
    app.node("Wants", "import color", "color")
    app.publish("color==1.0", "color", "", "gguf<0.17")
    app.publish("gguf==0.10")
    with api.plan(app, "node-not-loading") as plan:
        assert plan.has_surprises and plan.cautions[0] == (
            "No gguf suits both: Wants needs color, which asks for gguf<0.17, and Keeps asks for gguf>=0.17. "
            "This goes by Wants. To go by Keeps instead, say no, and switch Wants off"
        )


def test_one_nodes_impossible_pin_does_not_block_the_others(app):
    app.node("Fine", "import color", "color")
    app.node("Hopeless", "import shade", "shade==99")
    app.node("Loads", "", "av==0.0.1")
    app.publish("color==1.0", "color", "")
    said = cli("fix", app, "node-not-loading", "--yes", expect=0).out
    assert "Left out: There is no ready-made shade==99" in said and app.truth() == (True, {"Hopeless"})
