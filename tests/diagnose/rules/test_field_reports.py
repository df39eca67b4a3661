"""The rules, scored on public bug reports. The kinds, stories and expected rules are model-labelled.

In field/*.toml, `reported` holds what the report states, and `filled` holds every value that we supplied to make a
whole machine of it. Both are arguments of machines.machine(), whose healthy defaults stand in for the rest, except:

  error      the report's error line. A check sees it only if `error_at` names the probe step, or "warning", that
             would have produced it
  variant    the build that goes with a reported torch version
  log        a check would not meet this fault, so the reported values and these lines go through `explain`
  miss       why torchkeeper does not find this fault
"""

from pathlib import Path

import pytest

from tests.diagnose.rules.machines import machine
from torchkeeper.diagnose.engine import diagnose
from torchkeeper.errors import BadInput
from torchkeeper.knowledge.tables import tomllib
from torchkeeper.workflows.explain import explain_all

REPORTS = {
    name: report
    for path in sorted(Path(__file__).with_name("field").glob("*.toml"))
    for name, report in tomllib.loads(path.read_text(encoding="utf-8")).items()
}
HEALTHY = [name for name, report in REPORTS.items() if report["kind"] == "healthy"]
FAULTS = [name for name in REPORTS if name not in HEALTHY]
_LABELS = {"os": "OS", "python": "Python version", "torch": "PyTorch version", "gpu": "GPU 0", "driver": "Driver"}


def explained(reported, more=""):
    lines = [
        f"{label}: {reported[key].replace('windows', 'Windows')}" for key, label in _LABELS.items() if key in reported
    ]
    lines += [f"{name}=={version}" for name, version in reported.get("packages", {}).items()]
    lines += [f"export {name}={value}" for name, value in reported.get("variables", {}).items()]
    if "archs" in reported:
        lines.append(str(reported["archs"].split()))
    if "cudnn" in reported:
        lines.append(f"CuDNN {reported['cudnn']}")
    try:
        return explain_all("\n".join([*lines, more, reported.get("error", "")]).encode())[0].result.findings
    except BadInput:
        return ()


def findings_for(report):
    reported, filled = report["reported"], report["filled"]
    if "log" in filled:
        return explained(reported, filled["log"])
    values = {**reported, **filled, "packages": reported.get("packages", {}) | filled.get("packages", {})}
    error, step = values.pop("error", None), values.pop("error_at", None)
    if "variant" in values:
        values["torch"] += "+" + values.pop("variant")
    if step:
        values |= {"warnings": [error]} if step == "warning" else {"fails": {step: error}}
    return diagnose(machine(**values)).findings


def is_right(report, findings):
    return bool(findings) and findings[0].rule == report.get("rule")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_its_rule_first_or_is_a_listed_miss(name):
    report = REPORTS[name]
    findings = findings_for(report)
    assert is_right(report, findings) == ("miss" not in report), findings


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_report_raises_no_alarm(name):
    report = REPORTS[name]
    assert [finding for finding in (*findings_for(report), *explained(report["reported"])) if finding.is_alarm] == []


def test_the_rules_find_no_fewer_than_release_0_1_and_each_miss_is_documented():
    found = sum(is_right(REPORTS[name], findings_for(REPORTS[name])) for name in FAULTS)
    unaided = sum(is_right(REPORTS[name], explained(REPORTS[name]["reported"])) for name in FAULTS)
    page = (Path(__file__).parents[3] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert found >= 73 and unaided >= 35
    assert [name for name in FAULTS if "miss" in REPORTS[name] and f"`{name}`" not in page] == []
