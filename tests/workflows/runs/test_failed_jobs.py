"""Jobs that fail since an update, and the many that fail for other reasons."""

import pytest

from tests.support.jobs import PROMPT, new_seed, node
from tests.support.running import cli, wait_until, write_settings
from torchkeeper import api
from torchkeeper.store import finding_status

OTHER_SIGNATURE = "def encode(text, access): return 0\ndef sample(steps, schedule): return 1"


def failing(message, kind="RuntimeError"):
    return f"def encode(text, access): return 0\ndef sample(steps): raise {kind}({message!r})"


def summaries(finding):
    return [fix.summary for fix in finding.fixes]


def test_an_update_of_the_app_is_named_and_taken_back_and_the_next_job_confirms_it(studio):
    assert studio.run(studio.picture()).findings == ()
    studio.update_app(OTHER_SIGNATURE)
    assert studio.check().findings == ()
    (finding,) = studio.run(studio.picture(steps=21, text="another prompt")).alarms
    assert finding.title == "Your cats workflow fails in Video since ComfyUI 0.3.64 -> 0.33.0"
    assert "missing 1 required positional argument: 'schedule'" in finding.evidence[0]
    assert summaries(finding) == ["Go back to ComfyUI 0.3.64", "Update Video", "Switch Video off"]
    posted = cli("report", studio, "--markdown").out
    assert "cats.safetensors" not in posted and "node:Quant" not in posted
    assert [each.title for each in api.explain(posted)[0].alarms] == [finding.title]

    done = cli("fix", studio, "--yes", expect=0).out
    assert "Only a job can show whether your cats workflow works again" in done
    assert "not everything was checked" in cli("status", expect=0).out
    result = studio.run(studio.picture(steps=25))
    assert (result.findings, result.unchecked, studio.confirmed) == ((), (), ["Your cats workflow works again."])
    assert "Confirmed: Your cats workflow works again." in cli("history", studio).out

    api.undo(studio)
    assert [finding.rule for finding in studio.check().alarms] == ["job-failed"]
    jobs = cli("jobs", studio, "--json", expect=0).json
    assert [(job["outcome"], job["node_type"]) for job in jobs["jobs"]] == [
        ("ok", None),
        ("error", "Sample"),
        ("ok", None),
    ]
    assert len({job["workflow"] for job in jobs["jobs"]}) == 1 and jobs["jobs"][0]["seconds"] == pytest.approx(
        28.11, abs=0.01
    )
    assert "cats.safetensors" in cli("jobs", studio).out


def test_a_fix_that_the_next_job_disproves_is_reopened_with_the_next_suspect(studio):
    studio.run(studio.picture())
    studio.update_app(OTHER_SIGNATURE)
    studio.update_node(studio.nodes + "# harmless")
    (finding,) = studio.run(studio.picture()).alarms
    assert summaries(finding)[0] == "Go back to Video 1.1"
    studio.fix("job-failed")
    (finding,) = studio.run(studio.picture()).alarms
    assert "still fails" in finding.title and '"Go back to Video 1.1" did not mend it.' in finding.evidence
    assert summaries(finding)[0] == "Go back to ComfyUI 0.3.64" and not studio.confirmed


def test_a_package_that_a_job_imports_goes_back_alone_after_many_later_installs(studio):
    studio.run(studio.picture(last="Quantise"))
    studio.app.venv.replace(studio.app.wheel("gguf==0.18", "gguf", ""))
    for number in range(4):
        studio.app.venv.install(studio.app.wheel(f"other{number}==1"))
        studio.check()
    (finding,) = studio.run(studio.picture(last="Quantise")).alarms
    assert finding.title == "Your cats workflow fails in Video since gguf went from 0.17 to 0.18"
    studio.app.venv.install(studio.app.wheel("unrelated==1"))
    assert studio.check().alarms[0].title == finding.title
    studio.fix("job-failed")
    assert (studio.app.version("gguf"), studio.app.version("other3")) == ("0.17", "1")


def test_one_update_is_announced_once_however_many_workflows_it_hits(studio):
    other = {**studio.picture(), "4": node("Sample", seed=1, steps=1, source=["3", 0])}
    studio.run(studio.picture(), other)
    studio.update_app(OTHER_SIGNATURE)
    studio.run(studio.picture())
    marks = finding_status.load(studio.environment.id)
    result = studio.run(other)
    assert "1 more workflow" in result.alarms[0].effect and not finding_status.unannounced(marks, result)


def test_switching_the_node_off_ends_it(studio):
    studio.run(studio.picture())
    studio.update_app(OTHER_SIGNATURE)
    studio.run(studio.picture())
    result = studio.fix("job-failed", 3).check.result
    assert (result.findings, result.awaited) == ((), ())
    assert studio.run().findings == ()


def test_mistakes_cancels_and_new_workflows_after_an_update_are_no_alarm(studio):
    studio.run(studio.picture())
    studio.update_app(studio.sampling + "# harmless")
    studio.app.venv.replace(studio.app.wheel("gguf==0.18", "gguf", ""))
    mistakes = [{"text": PROMPT + " {"}, {"steps": 900}, {"steps": 0}, {"steps": "many"}, {"last": "Quantise"}]
    (note,) = studio.run(*(studio.picture(**each) for each in mistakes for _ in range(2))).findings
    assert (note.rule, note.is_alarm) == ("flag-may-help", False) and "run out of memory" in note.title
    errors = [job.error for job in api.jobs(studio).jobs]
    assert errors.count(None) == 3 and errors[1] == "ValueError: Cannot parse [...] for the account [...]"


@pytest.mark.parametrize(
    ("code", "alarms"),
    [
        (failing("Expected a tensor of 4 dimensions"), [1, 1]),
        (failing("CUDA out of memory. Tried to allocate 2.00 GiB"), [0, 1]),
        (failing("Model in folder 'loras' with filename 'x.safetensors' not found.", "FileNotFoundError"), [0, 0]),
        (failing("[Errno 28] No space left on device", "OSError"), [0, 0]),
    ],
    ids=["any error", "memory, which may be chance", "a missing model", "a full disk"],
)
def test_how_often_the_same_job_has_to_fail(studio, code, alarms):
    studio.run(studio.picture())
    studio.update_app(code)
    assert [len(studio.run(studio.picture()).alarms) for _ in alarms] == alarms


def test_an_error_with_no_update_or_under_the_open_app_is_no_alarm(studio):
    studio.run(studio.picture(last="Quantise"))
    with studio.open() as app:
        studio.app.venv.replace(studio.app.wheel("gguf==0.18", "gguf", ""))
        assert "Cannot parse" in app.run(studio.picture(last="Quantise", text="{"))
    studio.app.install("gguf==0.17")
    studio.app.write(
        "comfy/sampling.py", failing("an edit by hand").replace("return 0", "raise RuntimeError('edited')")
    )
    assert studio.run(studio.picture(last="Quantise")).findings == ()


def test_a_switch_or_a_launch_option_that_asks_for_a_missing_package_is_the_users_choice(studio):
    studio.run(studio.picture(last="Optional", fused=False))
    studio.update_app(studio.sampling + "# harmless")
    assert studio.run(studio.picture(last="Optional", fused=True)).findings == ()
    assert studio.run(studio.picture(last="Optional", fused=False), options=["--use-sage-attention"]).findings == ()
    assert [job.outcome for job in api.jobs(studio).jobs] == ["ok", "error", "error"]


def test_it_ends_when_the_user_has_found_settings_that_work(studio):
    def with_seed_node(steps):
        graph = studio.picture(steps) | {"0": node("Int", value=new_seed())}
        graph["3"]["inputs"]["seed"] = ["0", 0]
        return graph

    studio.run(with_seed_node(20))
    studio.update_app(studio.sampling.replace("steps > 500", "steps == 20").replace("CUDA out of memory", "Bad"))
    assert studio.run(with_seed_node(20), with_seed_node(24)).alarms
    assert studio.run(with_seed_node(24), with_seed_node(24)).findings == ()


@pytest.mark.parametrize("options", [(), ("--dont-print-server",)])
def test_an_update_under_the_open_app_counts_from_its_restart_in_the_same_process(studio, options):
    with studio.open(*options) as app:
        app.run(studio.picture())
        app.all_read()
        studio.update_app(OTHER_SIGNATURE)
        app.restart()
        studio.app.venv.install(studio.app.wheel("unrelated==1"))
        app.run(studio.picture())
    assert studio.check().alarms[0].title.endswith("since ComfyUI 0.3.64 -> 0.33.0")


def test_a_job_that_is_refused_counts_only_if_an_update_changed_the_links_of_that_node(studio):
    def refuse(graph):
        with studio.open() as app:
            app.ask("/prompt", {"prompt": graph})
            app.run({"1": node("Load", model="cats.safetensors")})
        return studio.check().alarms

    needing = studio.nodes + "sample.needs = {'source': ['LATENT']}\n"
    studio.update_node(needing)
    studio.run(studio.picture())
    studio.update_node(needing + "# harmless", "1.3")
    assert not refuse({"1": node("Sample", steps=1)})
    studio.update_node(needing + "sample.needs['vae'] = ['VAE']", "1.4")
    (finding,) = refuse(studio.picture())
    assert "fails in Video since Video was updated: 1.3 -> 1.4" in finding.title
    assert finding.evidence[0] == "Required input is missing: vae"
    assert studio.run(studio.picture(vae=["1", 0])).findings == ()


def test_the_setting_ends_what_runs_have_shown(studio):
    studio.run(studio.picture())
    studio.update_app(OTHER_SIGNATURE)
    assert studio.run(studio.picture()).alarms
    write_settings(read_runs=False)
    assert studio.check().findings == () and "read_runs is off" in api.jobs(studio).not_covered


def test_a_crash_is_told_from_a_closed_window_by_the_log(studio):
    log = studio.app.folder / "user/comfyui.log"
    log.parent.mkdir()
    studio.run(studio.picture())
    studio.update_app(studio.sampling + "# new")
    for last_words, alarms in ((b"", 0), (b"Fatal Python error: Segmentation fault\n\xe2\x96", 1)):
        with studio.open(log=log) as app:
            app.queue(studio.picture(waits="for ever"))
            wait_for_request(studio, "/queue")
            with log.open("ab") as file:
                file.write(last_words)
        assert len(studio.check().alarms) == alarms
    assert "crashes the app since ComfyUI 0.3.64 -> 0.33.0" in studio.check().alarms[0].title
    assert [job.outcome for job in api.jobs(studio).jobs] == ["ok", "interrupted", "error"]


def wait_for_request(studio, path):
    requests = studio.app.folder.parent / "requests.txt"
    wait_until(lambda: path in requests.read_text().rpartition("POST")[2])
    wait_until(lambda: "logs" in requests.read_text().rpartition(path)[2])


def test_a_pasted_error_gets_the_same_fix_with_no_job_on_record(studio):
    studio.app.venv.replace(studio.app.wheel("gguf==0.18", "gguf", ""))
    studio.check()
    with studio.start() as app:
        app.run(studio.picture(text=PROMPT + " {"))
        app.run(studio.picture(last="Quantise"))
    answer = cli("explain", app.log).out
    assert "The likely cause in ComfyUI: gguf went from 0.17 to 0.18." in answer
    (finding,) = studio.check().alarms
    assert (finding.rule, summaries(finding)[0]) == ("pasted-error", "Put back gguf 0.17")
    assert studio.fix("pasted-error").check.result.findings == ()
    cli("explain", app.log)
    assert studio.check().findings == (), "the same text, after the fix"
