"""No secret reaches the data folder, a journal or a bug report."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wheels
from tests.support.running import cli, wait_until, write_settings
from torchkeeper import secrets
from torchkeeper.protocol import client, transport
from torchkeeper.system import paths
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
    "{{'seed': [1], 'api_key': ['{}']}}",
    "{{'api_key': ['first', '{}']}}",
    "{{'openai_token': ['{}",
    r"body {{\"secret\": \"{}\"}}",
    r"{{\'password\': \'{}\'}}",
    "Illegal header value b'{} '",
    "Incorrect API key provided: {}",
    *(start + "{}" for start in ("AIzaSy", "gsk_", "r8_", "xai-", "sk_", "nvapi-")),
)


@given(st.sampled_from(FORMS), st.text("abcXYZ019", min_size=12, max_size=60), st.text("ab .,", max_size=9))
def test_a_secret_in_any_usual_form_is_hidden_and_hiding_twice_changes_nothing(form, secret, before):
    hidden = secrets.hide(f"{before} {form.format(secret)} failed")
    assert secret not in hidden
    assert secrets.hide(hidden) == hidden
    raw = b"\xff\0" + f" {form.format(secret)} failed".encode()
    assert secret.encode() not in secrets.overwritten(raw) and len(secrets.overwritten(raw)) == len(raw)


def test_an_address_that_was_cut_before_its_host_loses_its_password():
    assert SECRET[:5] not in secrets.hide(one_line(f"cannot reach https://me:{SECRET}@proxy.invalid", 38))


@pytest.mark.parametrize(
    "text",
    [
        "/data/hf_downloads2026models/lib:/opt/pypi-mirrorpackages",
        "/opt/monkey:/usr/lib",
        "http://host:8188/a@b",
        "KeyError: 'weight'",
        "TOKENIZERS_PARALLELISM=false",
        "hotkey: ctrl+s",
        "basic functionality is missing",
        "comfyui-frontend-package==1.28.7",
    ],
)
def test_what_only_looks_like_one_stays(text):
    assert secrets.hide(text) == text


def test_nothing_that_the_service_or_a_command_stores_holds_one(service, make_venv, wheel_folder, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    said = "'https://me:' + (s := os.environ['SHOP_TOKEN'])[1:] + '@proxy.invalid rejected ' + s"
    said += " + os.environ.get('MY_KEY', '')"
    venv = make_venv("a/venv", wheels.torch(wheel_folder, on_import=f"if 'BREAK' in os.environ: raise OSError({said})"))
    cli("watch", venv, expect=0)
    assert "proxy.invalid rejected REDACTED" in cli("defaults", venv, "BREAK=1", "--yes", expect=1).err
    cli("defaults", venv, f"MY_KEY={SECRET[1:]}", "--yes", expect=0)
    monkeypatch.setenv("BREAK", "1")
    service.start()
    transport.request("check", environment=venv.environment.id)
    wait_until(lambda: client.view().watched[0].problems, "the finding")
    service.stop()
    assert "REDACTED" in cli("report", venv, "--markdown").out
    stored = (*paths.home().rglob("*"), *venv.prefix.glob(".torchkeeper/changes/*/journal.*"))
    assert [path.name for path in stored if path.is_file() and SECRET[1:].encode() in path.read_bytes()] == []


def holding_it(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_no_form_of_output_shows_one(make_venv, wheel_folder, tmp_path):
    error = f"raise OSError({{'seed': [1], 'hf_token': ['{SECRET}']}})"
    venv, page = make_venv("a/venv", wheels.torch(wheel_folder, on_import=error)), tmp_path / "page.html"
    log = tmp_path / "log.txt"
    log.write_text(f'Traceback (most recent call last):\n  File "a.py", line 1, in b\nValueError: no key={SECRET}\n')
    for command in (("check", venv), ("explain", log)):
        for said in (cli(*command).text, cli(*command, "--json").text):
            assert "REDACTED" in said and SECRET not in said
    cli("explain", log, "--html", page)
    assert "REDACTED" in page.read_text("utf-8") and holding_it(tmp_path / "mes é/a/venv/.torchkeeper") == []
    assert SECRET not in page.read_text("utf-8")


def test_none_is_copied_from_the_settings_or_from_a_node_except_with_its_code(healthy_app):
    app = healthy_app
    app.wheel("client==1")
    app.node("Chat", f"import client\nKEY = '{SECRET}'", f"--index-url https://me:{SECRET}@example.invalid/\nclient\n")
    write_settings(torch_index=f"https://me:{SECRET}@mirror.invalid/whl")
    assert SECRET not in cli("fix", app, "node-not-loading", "--yes", "--from", app.wheel_folder, expect=0).text
    assert (holding_it(paths.home()), holding_it(app.venv.prefix / ".torchkeeper")) == (
        ["settings.toml"],
        ["code.sqlite"],
    )
    assert os.name == "nt" or (app.venv.prefix / ".torchkeeper/code.sqlite").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("version", [1, 2])
def test_what_an_earlier_release_stored_is_blanked_and_the_rest_kept(cpu_venv, version):
    leak, home = f"cannot reach https://me:{SECRET}@proxy.invalid", paths.home()
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    with closing(sqlite3.connect(home / "history.sqlite")) as history:
        history.execute("PRAGMA secure_delete = OFF")
        history.execute("INSERT INTO notices (notice) VALUES (?)", (f"{leak} " * 999,))
        history.execute("DELETE FROM notices")
        history.execute("UPDATE events SET event = json_set(event, '$.lines', json_array(?))", (leak,))
        history.commit()
        history.execute(f"PRAGMA user_version = {version}")
    for copy in ("format-1", "corrupt-1"):
        shutil.copy(home / "history.sqlite", home / f"history.sqlite.{copy}")
    outline = paths.bytecode_folder("gone") / "outlines/a"
    outline.parent.mkdir(parents=True)
    for file in (outline, paths.log_folder() / "service.log.1", paths.subfolder("reports") / "torchkeeper-all.html"):
        file.write_text(leak)
    (journal,) = cpu_venv.prefix.glob(".torchkeeper/changes/*/journal.applied")
    journal.write_text(journal.read_text().replace('"details":[', f'"details":["{leak}",'))

    cli("check", cpu_venv, expect=0)
    assert holding_it(home) + holding_it(cpu_venv.prefix) == []
    assert "cannot reach https://REDACTED@proxy.invalid" in cli("history", cpu_venv).out
    with closing(sqlite3.connect(home / f"history.sqlite.format-{version}")) as backup:
        assert backup.execute("SELECT count(*) FROM events").fetchone() == (1,)
    cli("undo", cpu_venv, "--yes", expect=0)
