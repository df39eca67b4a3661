from torchkeeper import api
from torchkeeper.diagnose.rules.errors import kinds


def test_a_mistake_in_explaining_an_error_is_reported_and_costs_no_other_finding(monkeypatch):
    monkeypatch.setattr(kinds, "judge", lambda facts, crash: 1 / 0)
    (result,) = api.explain("pytorch version: 2.4.1+cpu\nGPU: RTX 4090\nValueError: odd\n")
    assert [finding.rule for finding in result.findings] == ["cpu-build"]
    assert result.failed_rules == ("unexplained-error",)
    assert "unexplained-error" in result.unknown
