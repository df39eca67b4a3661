"""Launch flags on trial, judged by the jobs of an app that really runs."""

import pytest
from PIL import Image

from tests.support.running import cli
from torchkeeper import api
from torchkeeper.errors import Refused
from torchkeeper.store.memos import LAST_RUN, NODE_ACCELERATORS

FLAG = "--disable-pinned-memory"


def like_jobs(studio, count=5, **settings):
    return [studio.picture(**settings) for _ in range(count)]


def sampling_that(studio, line, condition=f"{FLAG!r} in __import__('sys').argv"):
    return studio.sampling.replace(
        "    return steps * 1.2", f"    if {condition}:\n        {line}\n    return steps * 1.2"
    )


def on_trial(studio, line):
    studio.update_app(sampling_that(studio, line))
    studio.run(*like_jobs(studio))
    with api.plan_flags(studio, [FLAG], trial=True) as plan:
        api.apply(plan)


def verdicts(studio):
    return [(event.kind, event.summary) for event in studio.news]


def test_one_that_helps_is_kept_with_its_figures_and_questioned_after_an_update(studio):
    on_trial(studio, "return steps")
    assert any("is on trial" in note for note in studio.check().notes)
    with pytest.raises(Refused, match="still judging"), api.plan_flags(studio, ["--cache-classic"], trial=True):
        pass
    assert studio.run(*like_jobs(studio)).findings == ()
    ((kind, said),) = verdicts(studio)
    assert kind == "kept" and "took 20 s that way, and 24 s before" in said
    studio.run(*like_jobs(studio))
    studio.update_app(studio.sampling.replace("1.2", "1.0"), "0.34.0")
    (doubt,) = studio.run(*like_jobs(studio)).findings
    assert (doubt.rule, doubt.fixes[0].summary) == ("flag-in-doubt", f"Try starting without {FLAG}")
    studio.fix("flag-in-doubt")
    assert studio.run(*like_jobs(studio, 10)).findings == ()
    assert "no clear loss" in verdicts(studio)[-1][1] and api.flags(studio).added == ()


@pytest.mark.parametrize(
    ("line", "jobs", "said"),
    [
        ("return steps * 2", 5, "took 40 s that way, and 24 s before"),
        ("return steps * 1.19", 10, "no clear gain"),
        ("raise RuntimeError('CUDA error: invalid argument')", 2, "failed that way"),
    ],
)
def test_one_that_does_not_help_is_withdrawn_with_no_click_and_raises_no_alarm(studio, line, jobs, said):
    on_trial(studio, line)
    result = studio.run(*like_jobs(studio, jobs))
    ((kind, summary),) = verdicts(studio)
    assert (kind, result.alarms) == ("withdrawn", ()) and said in summary
    with studio.open() as app:
        assert FLAG not in app.ask("/system_stats")["system"]["argv"]
    assert said in cli("flags", studio).out and api.flags(studio).added == ()


def test_a_blank_picture_withdraws_it_however_fast(studio):
    picture = studio.app.folder / "output/a.png"
    picture.parent.mkdir()
    Image.linear_gradient("L").save(picture)
    on_trial(studio, "return 1")
    Image.new("RGB", (64, 64), "grey").save(picture)
    studio.run(studio.picture())
    assert "gave a blank picture" in verdicts(studio)[0][1] and api.flags(studio).added == ()


def test_models_that_load_for_every_job_lead_to_a_trial_without_the_users_own_flag(studio):
    (studio.app.folder / "run.sh").write_text("python main.py --cache-none\n")
    (studio.app.folder / "run.bat").write_text("python main.py --cache-none\n")
    (note,) = studio.run(*like_jobs(studio, steps=4), options=["--cache-none"]).findings
    assert (note.rule, note.fixes[0].summary) == ("flag-may-help", "Try starting without --cache-none")
    studio.fix("flag-may-help")
    assert studio.run(*like_jobs(studio, steps=4), options=["--cache-none"]).findings == ()
    assert verdicts(studio)[0][0] == "kept" and "took 4.8 s that way, and 8.9 s before" in verdicts(studio)[0][1]
    assert api.flags(studio).trials == (verdicts(studio)[0][1],)
    api.undo(studio)
    assert api.flags(studio).trials == ()


def test_a_symptom_that_came_with_a_trial_goes_with_it(studio):
    studio.run(*like_jobs(studio, steps=4))
    with api.plan_flags(studio, ["--cache-none"], trial=True) as plan:
        api.apply(plan)
    assert studio.run(*like_jobs(studio, steps=4)).findings == ()
    assert verdicts(studio)[0][0] == "withdrawn"


@pytest.mark.parametrize("is_cure", [True, False])
def test_an_error_that_a_flag_may_cure_is_judged_by_whether_it_goes(studio, is_cure):
    condition = f"{FLAG!r} not in __import__('sys').argv" if is_cure else "True"
    studio.update_app(sampling_that(studio, "raise RuntimeError('HostBuffer.read_file_slice failed')", condition))
    (finding,) = studio.run(*like_jobs(studio, 2)).findings
    assert (finding.rule, finding.fixes[0].summary) == ("flag-may-help", f"Try starting with {FLAG}")
    assert any("is on trial" in line for line in studio.fix("flag-may-help").lines)
    result = studio.run(*like_jobs(studio, 3))
    assert [kind for kind, _ in verdicts(studio)] == ["kept" if is_cure else "withdrawn"]
    assert api.flags(studio).added == ((FLAG,) if is_cure else ())
    assert not [fix for finding in result.findings for fix in finding.fixes if FLAG in fix.summary]


def test_a_job_whose_node_asks_for_an_accelerator_makes_a_check_due(studio):
    studio.update_node(studio.nodes + "NODE_CLASS_MAPPINGS['TorchCompileModel'] = sample")
    studio.run(studio.picture(last="TorchCompileModel"))
    assert list(NODE_ACCELERATORS.load(studio.environment.id)) == ["compile"]
    assert LAST_RUN.load(studio.environment.id) is None
    assert [finding.title for finding in api.check(studio).alarms] == ["torch.compile does not work"]
