import html
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.diagnose.rules.cases import CASES, WHEN
from tests.diagnose.rules.machines import ENVIRONMENT, machine
from torchkeeper.diagnose.engine import diagnose
from torchkeeper.errors import BadInput
from torchkeeper.model import Check, Details, Result
from torchkeeper.report.markdown import render
from torchkeeper.workflows.explain import explain_all


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "marguerite"
    monkeypatch.setattr(Path, "home", lambda: folder)
    monkeypatch.setenv("LOGNAME", "marguerite")
    return folder


def details(facts, name="ComfyUI"):
    environment = replace(ENVIRONMENT, name=name)
    findings = diagnose(facts).findings
    result = Result(environment, WHEN, "full", facts.fingerprint.torch, None, facts.measurement, findings)
    return Details(environment, Check(result, facts))


def summary(check):
    return [(finding.rule, finding.severity, finding.title) for finding in check.result.findings]


@pytest.mark.parametrize("rule", CASES)
def test_explain_reads_the_same_findings_back(rule):
    both = [details(facts, name) for facts, name in zip(CASES[rule], ("faulty", "near miss"), strict=True)]
    read = {check.result.notes: summary(check) for check in explain_all(render(both).encode())}
    assert read == {(f"From a torchkeeper report on {d.environment.name}.",): summary(d.latest) for d in both}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("Look:\n> " + text.replace("\n", "\n> ")).encode(),
        lambda text: html.escape(text).replace(" ", "\xa0").encode(),
    ],
)
def test_a_report_survives_being_passed_on(saved):
    original = details(CASES["slowdown"][0])
    (check,) = explain_all(saved(render([original])))
    assert summary(check) == summary(original.latest)


def test_the_verdict_and_the_troubled_environment_come_first():
    text = render([details(machine(), "Fine"), details(CASES["cpu-build"][0], "Broken"), Details(ENVIRONMENT, None)])
    assert [line for line in text.splitlines() if line.startswith("#")] == [
        "## torchkeeper: problems in 1 of 3 environments",
        "### Broken: 1 problem found",
        "### Fine: all is well (the app was not tested)",
        "### ComfyUI: not checked yet",
    ]


def test_an_undone_fix_is_one_problem():
    assert render([details(CASES["fix-reverted"][0])]).startswith("## torchkeeper: 1 problem found")


def test_personal_details_are_left_out(home):
    facts = machine(
        other_torch=home / "old" / "torch",
        variables={"PYTHONPATH": str(home / "old")},
        options=["--gradio-auth=me:hunter2", "--api-auth", "me:hunter2"],
        packages={"secret-project": "1.0"},
        fails={"import": "OSError: https://me:hunter2@example.org/x in /data/marguerite/ai with token=hunter2"},
    )
    text = render([details(facts, "Marguerite's env")])
    assert [
        word for word in ("marguerite", "hunter2", "secret-project", home.parent.name) if word in text.lower()
    ] == []
    assert [finding.rule for finding in explain_all(text.encode())[0].result.findings] == ["torch-shadowed"]


def test_users_text_stays_text():
    name = "<img src=x onerror=alert(1)> & my_env *a* [b](c) `d`\n# e"
    facts = machine(gpu="NVIDIA <script>", crashes={"import": "```\n</details><script>\n```"})
    page = MarkdownIt().render(render([details(facts, name)]))
    assert f"<h3>{html.escape(name.replace(chr(10), ' '))}: 1 problem found</h3>" in page
    assert "<script" not in page
    assert page.count("</details>") == 1


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"facts":{', '"facts":\n{', "cut short"),
        ('"platform":"linux"', '"platform":7', "cut short"),
        ('"before_s":0.001', '"before_s":0', "cannot be"),
        ('"torchkeeper_facts":1', '"torchkeeper_facts":2', "newer torchkeeper"),
        pytest.param('"facts":{', '"facts":' + "[" * 100_000, "cut short", id="deeply nested"),
    ],
)
def test_a_changed_facts_block_is_refused(old, new, reason):
    with pytest.raises(BadInput, match=reason):
        explain_all(render([details(CASES["slowdown"][0])]).replace(old, new).encode())
