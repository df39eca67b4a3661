"""torchkeeper.api, as a program uses it."""

import contextlib
import io
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import wheels
from tests.support.running import cli, idle_python, wait_until
from torchkeeper import api
from torchkeeper.diagnose import engine
from torchkeeper.errors import BadInput, Cancelled, InUse, Refused
from torchkeeper.observe.environments import layout
from torchkeeper.progress import Progress
from torchkeeper.protocol import client
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.transaction import journal
from torchkeeper.system import locks, paths

ROOT = Path(__file__).parents[2]
RULE = "install-damaged"


def rules_of(result):
    return [finding.rule for finding in result.findings]


@pytest.fixture
def listed_twice(cpu_venv):
    """It has one finding, whose fix needs no card and no download."""
    (cpu_venv.site / "torch-1.12.1.dist-info").mkdir()
    return cpu_venv


def test_check_plan_apply_and_undo(listed_twice):
    venv, before = listed_twice, listed_twice.snapshot()
    assert rules_of(api.check(str(venv.prefix), "quick")) == [RULE]
    with api.plan(venv.prefix, RULE) as plan:
        assert (plan.summary, plan.details) == ("Clear away the leftover record", ("Remove torch-1.12.1.dist-info",))
        assert venv.snapshot() == before
        outcome = api.apply(plan)
    assert rules_of(outcome.check.result) == []
    assert not (venv.site / "torch-1.12.1.dist-info").exists()
    assert api.undo(venv).change_id == outcome.change_id
    assert venv.snapshot() == before
    assert [rules_of(result) for result in api.history(venv)] == [[RULE], [RULE], [], [RULE]]


def test_the_example_in_the_docs_runs(listed_twice, capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.S)[1]
    exec(example.replace('"~/ComfyUI"', "venv"), {"venv": listed_twice, "input": lambda question: "y"})
    assert "Clear away the leftover record" in capsys.readouterr().out
    assert api.check(listed_twice).problems == ()


@pytest.mark.parametrize("error", [None, OSError("the program's own"), KeyboardInterrupt()])
def test_a_plan_that_is_not_applied_leaves_nothing_and_hides_no_error(machine, old_cudnn_venv, tmp_path, error):
    machine.nvidia()
    venv, before = old_cudnn_venv, old_cudnn_venv.snapshot()
    options = api.PlanOptions(source=wheels.cudnn(tmp_path / "new", "8.7.0.84"))
    ending = pytest.raises(type(error)) if error else contextlib.nullcontext()
    with ending, api.plan(venv, "cudnn-outdated", options=options) as plan:
        assert list(layout.workspace(venv.environment).rglob("libcudnn*"))
        if error:
            raise error
    assert not layout.workspace(venv.environment).exists()
    with pytest.raises(Refused, match="Plan again"):
        api.apply(plan)
    assert venv.snapshot() == before


def test_a_plan_is_applied_once_and_a_dry_run_never(listed_twice):
    with api.plan(listed_twice, RULE, options=api.PlanOptions(dry_run=True)) as plan, pytest.raises(Refused):
        api.apply(plan)
    assert api.history(listed_twice) == []
    with api.plan(listed_twice, RULE) as plan:
        api.apply(plan)
        with pytest.raises(Refused, match="used up"):
            api.apply(plan)
    assert len(journal.applied(listed_twice.environment)) == 1


def test_a_rollback_is_over_when_apply_raises(cpu_venv, tmp_path):
    cpu_venv.install(wheels.torchvision(tmp_path / "old", "0.20.0", "2.5.0", works=False))
    wheels.torchvision(tmp_path / "new", "0.28.0", "2.13.0", works=False)
    before, options = cpu_venv.snapshot(), api.PlanOptions(source=str(tmp_path / "new"))
    with api.plan(cpu_venv, "companion-mismatch", options=options) as plan:
        with pytest.raises(Refused, match="rolled back"):
            api.apply(plan)
        assert cpu_venv.snapshot() == before
    assert "Rolled back" in cli("history", cpu_venv).out


def test_what_comes_between_plan_and_apply_stops_the_change(listed_twice):
    venv = listed_twice
    with api.plan(venv, RULE) as plan, idle_python(venv.python), pytest.raises(InUse):
        api.apply(plan)
    with api.plan(venv, RULE) as plan:
        assert rules_of(api.check(venv, "quick")) == [RULE]  # it does not wait for its own plan
        (venv.site / "later.pth").touch()
        with pytest.raises(Refused, match="changed by something else"):
            api.apply(plan)
    api.fix_all_safe(venv)
    with api.plan_undo(venv) as plan, idle_python(venv.python), pytest.raises(InUse):
        api.apply(plan)
    assert not (venv.site / "torch-1.12.1.dist-info").exists()


@pytest.mark.parametrize(
    ("rule", "choice", "error", "words"),
    [
        ("no-such-rule", 1, BadInput, "no rule called"),
        (RULE, 0, BadInput, "no choice 0"),
        (RULE, 2, BadInput, "no choice 2"),
        ("cpu-build", 1, api.NothingToFix, "does not have cpu-build"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(listed_twice, rule, choice, error, words):
    with pytest.raises(error, match=words), api.plan(listed_twice, rule, choice):
        pass


def test_bad_arguments_of_a_check_are_named(cpu_venv, tmp_path):
    with pytest.raises(BadInput, match="'fast' is not a depth"):
        api.check(cpu_venv, "fast")
    with pytest.raises(BadInput, match="does not exist"):
        api.check(tmp_path / "nowhere")


def test_a_program_follows_and_cancels_the_work(cpu_venv):
    class StopsAtTorch(Progress):
        def say(self, text, fraction=None):
            if "torch" in text:
                raise Cancelled

    with api.job(cpu_venv, StopsAtTorch()) as job, pytest.raises(Cancelled):
        api.check(job)
    assert api.history(cpu_venv) == []


def test_a_running_service_shows_what_a_program_did(listed_twice, service):
    cli("watch", listed_twice, expect=0)
    service.start()
    wait_until(lambda: client.view().watched[0].problems and not client.view().activity, "the problem")
    api.dismiss(listed_twice, RULE)
    assert client.view().watched[0].problems == ()


@pytest.mark.wine
def test_explain_takes_text_bytes_or_a_file():
    text = (ROOT / "tests/workflows/explain/samples/comfyui_pascal.txt").read_text(encoding="utf-8")
    given = (text, text.replace("\n", "\r"), text.encode("utf-16"), io.BytesIO(text.encode()))
    assert [[rules_of(result) for result in api.explain(item)] for item in given] == [[["arch-unsupported"]]] * 4


def change_rule(monkeypatch, name, judge):
    rules = tuple(replace(rule, judge=judge) if rule.name == name else rule for rule in engine.RULES)
    monkeypatch.setattr(engine, "RULES", rules)


def test_a_check_that_finds_a_problem_runs_each_rule_once(listed_twice, monkeypatch):
    seen = []
    change_rule(monkeypatch, "cpu-build", seen.append)
    assert rules_of(api.check(listed_twice)) == [RULE]
    assert [facts.origin for facts in seen] == ["environment"]


def test_a_rule_that_raises_is_unknown_and_logged_and_the_rest_still_judge(listed_twice, monkeypatch, caplog):
    change_rule(monkeypatch, "cpu-build", lambda facts: 1 / 0)
    result = api.check(listed_twice)
    assert (rules_of(result), "cpu-build" in result.unknown) == ([RULE], True)
    assert result.notes == ("Not checked, because of a mistake in torchkeeper: cpu-build.",)
    assert re.search(r"The rule cpu-build failed: ZeroDivisionError.*test_api.py, line \d+", caplog.text)


def test_a_rule_that_raises_clears_no_alarm_and_proves_no_fix(listed_twice, monkeypatch):
    before = listed_twice.snapshot()
    with api.plan(listed_twice, RULE) as plan:
        change_rule(monkeypatch, RULE, lambda facts: 1 / 0)
        with pytest.raises(Refused, match="kept it from checking install-damaged again"):
            api.apply(plan)
    assert listed_twice.snapshot() == before
    assert rules_of(api.check(listed_twice)) == [RULE]
    (listed_twice.site / "later.pth").touch()
    with pytest.raises(Refused, match="kept it from checking") as refusal, api.plan(listed_twice, RULE):
        pass
    assert not isinstance(refusal.value, api.NothingToFix)


def test_the_lock_is_held_until_the_last_open_plan_is_closed(listed_twice):
    lock = paths.subfolder("locks") / f"{listed_twice.environment.id}.lock"
    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        for stack in (first, second):
            stack.enter_context(api.plan(listed_twice, RULE))
        first.close()
        with locks.attempt(lock) as is_free:
            assert not is_free
    with locks.attempt(lock) as is_free:
        assert is_free


def test_a_state_that_a_rule_could_not_judge_is_not_saved_as_good(cpu_venv, monkeypatch):
    cli("watch", cpu_venv, expect=0)
    with monkeypatch.context() as meanwhile:
        change_rule(meanwhile, RULE, lambda facts: 1 / 0)
        assert api.check(cpu_venv).problems == ()
    assert saved_points.saved_points(cpu_venv.environment) == []
    api.check(cpu_venv)
    assert len(saved_points.saved_points(cpu_venv.environment)) == 1
