"""No secret reaches the data folder, a journal or a bug report."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wheels
from tests.support.running import cli, wait_until
from torchkeeper import _secrets
from torchkeeper.daemon import client
from torchkeeper.system import ipc, paths
from torchkeeper.wording import one_line

SECRET = "9f3b7c1e5a2d4f60b8e1"
FORMS = (
    "https://me:{}@proxy.invalid/x",
    "https://example.org/model?token={}",
    'set "A=0" && set "CIVITAI_KEY={}"',
    "export DB_PASS={}",
    "AWS_SECRET_ACCESS_KEY = {}",
    "{{'api_key': '{}'}}",
    'password="two words {}"',
    "HF_TOKEN_2: {}",
    "Authorization: Bearer {}",
    "--gradio-auth me:{}",
    "hf_{}",
    "auth=('me', '{}')",
    "{{'password': b'{}'}}",
    "{{'Authorization': 'Token {}'}}",
    "Authorization: Token {}",
    "https://me:a/{}@proxy.invalid:8080",
    "wrong password '{}'",
    "GH_PAT={}",
    "API_KEY_2={}",
)


@given(st.sampled_from(FORMS), st.text("abcXYZ019", min_size=12, max_size=60), st.text("ab .,", max_size=9))
def test_a_secret_in_any_usual_form_is_hidden_and_hiding_twice_changes_nothing(form, secret, before):
    hidden = _secrets.hide(f"{before} {form.format(secret)} failed")
    assert secret not in hidden
    assert _secrets.hide(hidden) == hidden


def test_an_address_that_was_cut_before_its_host_loses_its_password():
    assert SECRET[:5] not in _secrets.hide(one_line(f"cannot reach https://me:{SECRET}@proxy.invalid", 38))


@pytest.mark.parametrize(
    "text",
    [
        "/data/hf_downloads2026models/lib:/opt/pypi-mirrorpackages",
        "/opt/monkey:/usr/lib",
        "http://host:8188/a@b",
        "KeyError: 'weight'",
        "TOKENIZERS_PARALLELISM=false",
    ],
)
def test_what_only_looks_like_one_stays(text):
    assert _secrets.hide(text) == text


def test_nothing_that_the_service_or_a_command_stores_holds_one(service, make_venv, wheel_folder, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    said = "'https://me:' + (s := os.environ['SHOP_TOKEN'])[1:] + '@proxy.invalid rejected ' + s"
    said += " + os.environ.get('MY_KEY', '')"
    venv = make_venv("a/venv", wheels.torch(wheel_folder, on_import=f"if 'BREAK' in os.environ: raise OSError({said})"))
    cli("watch", venv, expect=0)
    assert SECRET in cli("defaults", venv, "BREAK=1", "--yes", expect=1).err
    cli("defaults", venv, f"MY_KEY={SECRET[1:]}", "--yes", expect=0)
    monkeypatch.setenv("BREAK", "1")
    service.start()
    ipc.request("check", environment=venv.environment.id)
    wait_until(lambda: client.view().watched[0].problems, "the finding")
    service.stop()
    assert "REDACTED" in cli("report", venv, "--markdown").out
    stored = (*paths.home().rglob("*"), *venv.prefix.glob(".torchkeeper/changes/*/journal.*"))
    assert [path.name for path in stored if path.is_file() and SECRET[1:].encode() in path.read_bytes()] == []
