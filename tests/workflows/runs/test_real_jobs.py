"""Real jobs of a real ComfyUI on the CPU, beside the real service: pytest --comfyui=CHECKOUT --histories=FOLDER

Both are those of test_real_updates.py. The histories also need Comfy-WaveSpeed and ComfyUI_essentials.
"""

import contextlib
import random
import subprocess
import sys
import time

import pytest

from tests.support.jobs import PROMPT, OpenApp, new_seed, node, private_words_in
from tests.support.lab_jobs import OPTIONS, add_lab_nodes, picture, slower_release
from tests.support.running import cli, wait_until, write_settings
from tests.support.updates import Clone
from tests.workflows.apps.test_real_updates import KJNODES, files_at, install  # noqa: F401
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper.store import history
from torchkeeper.system import paths
from torchkeeper.workflows import schedule

pytestmark = pytest.mark.timeout(3000)


class Studio:
    def __init__(self, comfy, service):
        self.comfy, self.service = comfy, service
        self.environment = comfy.venv.environment
        add_lab_nodes(comfy.folder)
        subprocess.run(["rm", "-r", comfy.nodes / "ComfyUI-TeaCache"], check=True)  # it does not load with 0.33
        del comfy.clones["ComfyUI-TeaCache"]

    def add_pack(self, name, commit):
        files = files_at(self.comfy.histories / name, commit)
        self.comfy.clones[name] = Clone(self.comfy.nodes / name, self.comfy.folder.parent / "remotes" / name, files)

    def begin(self):
        write_settings(installs_over_s=5)
        self.comfy.watch()
        self.service.start()

    def settle(self):
        """Until the service has checked all that has happened."""

        def is_checked():
            is_due = schedule.is_app_due(self.environment) or schedule.has_run_news(self.environment)
            return not (is_due or client.view().activity)

        wait_until(is_checked, "the check", 300)
        return history.latest_result(self.environment.id)

    @contextlib.contextmanager
    def open(self, *options):
        self.settle()
        with OpenApp(self.comfy.venv, self.comfy.folder, "--cpu", *OPTIONS, *options) as app:
            yield app.followed()
            if app.ask("/history?max_items=1"):
                app.all_read()

    def update_all(self):
        self.comfy.update_app()
        for name in self.comfy.clones.keys() - {"ComfyUI", "Comfy-WaveSpeed"}:
            self.comfy.pull(name)
        assert not self.settle().alarms
        self.service.take_notices()

    def notice(self, kind):
        began = time.monotonic()
        while (notice := self.service.next_notice()).kind == "healthy" != kind:
            pass
        print(f"After {time.monotonic() - began:.1f} s: {notice.title}\n{notice.body}")
        assert notice.kind == kind
        return notice

    def click(self, offer):
        client.send(ApplyChange(self.environment.id, offer.change, confirmed_plan=offer.confirmed_plan))


@pytest.fixture
def studio(install, service):  # noqa: F811
    yield Studio(install(), service)
    print(cli("status").out)
    service.stop()
    assert not private_words_in(paths.home())


def with_cache():
    settings = {"residual_diff_threshold": 0.1, "start": 0.0, "end": 1.0, "max_consecutive_cache_hits": -1}
    return picture(patch=node("ApplyFBCacheOnModel", model=["1", 0], object_to_patch="diffusion_model", **settings))


def blank(width=64):
    return node("EmptyImage", width=width, height=64, batch_size=1, color=new_seed())


def test_a_pack_whose_patch_no_longer_fits_is_mended_by_clicks_and_confirmed(studio):
    studio.add_pack("Comfy-WaveSpeed", "8253745")
    studio.begin()
    with studio.open() as app:
        assert app.run(with_cache()) > 0
    studio.comfy.update_app()
    for name in ("ComfyUI-Advanced-ControlNet",):
        studio.comfy.pull(name)
    assert not studio.settle().alarms
    with studio.open() as app:
        assert "timestep_zero_index" in app.run(with_cache())
        problem = studio.notice("problem")
        print(cli("check", studio.comfy.venv, "--quick").out, cli("jobs", studio.comfy.venv).out)
    assert "Your Flux workflow fails in Comfy-WaveSpeed since ComfyUI 0.3.64 -> 0.33.0" in problem.title
    studio.click(problem.offer)
    assert "Only a job can show" in studio.notice("fixed").body
    with studio.open() as app:
        assert app.run(with_cache()) > 0
        assert "Your Flux workflow works again" in studio.notice("healthy").body
    result = studio.settle()
    assert not (result.alarms or result.awaited)


def test_a_package_that_has_lost_a_module_which_a_job_imports(studio):
    studio.add_pack("ComfyUI_essentials", "33ff89f")
    studio.comfy.run("pip install --no-deps pixeloe==0.0.10")
    studio.begin()

    def pixels():
        settings = {"target_size": 16, "patch_size": 4, "thickness": 1, "color_matching": False, "upscale": True}
        pixelize = node("PixelOEPixelize+", image=["1", 0], downscale_mode="nearest", **settings)
        return {"1": blank(), "2": pixelize, "3": node("PreviewImage", images=["2", 0])}

    with studio.open() as app:
        assert app.run(pixels()) > 0
    studio.comfy.run("pip install --no-deps pixeloe==1.0.0")
    with studio.open() as app:
        assert "pixeloe.pixelize" in app.run(pixels())
        problem = studio.notice("problem")
    assert "fails in ComfyUI_essentials since pixeloe went from 0.0.10 to 1.0.0" in problem.title
    print(cli("explain", app.log).out)
    print(cli("fix", studio.comfy.venv, "--yes", expect=0, PIP_NO_INDEX="1").out)
    with studio.open() as app:
        assert app.run(pixels()) > 0
        studio.notice("healthy")


def test_a_pack_that_loads_without_the_node_types_that_were_in_use(studio):
    studio.begin()
    joined = node("ImageConcanate", image1=["1", 0], image2=["1", 0], direction="right", match_image_size=True)
    with studio.open() as app:
        assert app.run({"1": blank(), "2": joined, "3": node("PreviewImage", images=["2", 0])}) > 0
    studio.comfy.pull(KJNODES, "3f20054")
    with studio.open():
        problem = studio.notice("problem")
        print(cli("check", studio.comfy.venv, "--quick").out)
    assert f"ImageConcanate, which you use, is gone since {KJNODES} was updated" in problem.title
    print(cli("fix", studio.comfy.venv, "nodes-vanished", "--yes", expect=0).out)
    with studio.open() as app:
        assert "ImageConcanate" in app.ask("/object_info")
    result = studio.settle()
    assert not (result.alarms or result.awaited)


@pytest.mark.parametrize("version", ["0.3.64", "0.33"])
def test_an_update_that_makes_sampling_slower(studio, version):
    studio.begin()
    if version == "0.33":
        studio.update_all()
    with studio.open() as app:
        before = [app.run(picture("small-sdxl", 256, 24)) for _ in range(9)]
    studio.comfy.app.pull(slower_release(studio.comfy.folder, f"{version}.1"))
    with studio.open() as app:
        studio.settle()
        after = [app.run(picture("small-sdxl", 256, 24)) for _ in range(9)]
        print(before, after)
        problem = studio.notice("problem")
        print(cli("check", studio.comfy.venv, "--quick").out, cli("jobs", studio.comfy.venv).out)
    assert "Your SDXL workflow takes" in problem.title and f"before ComfyUI {version}.1" in problem.title
    assert problem.offer.summary.startswith("Go back to ComfyUI") and "Sampling takes" in problem.body


@contextlib.contextmanager
def busy_host():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def mixed_jobs(app, chance, count):
    """In runs of like jobs, as people make them."""
    graph = None
    for _ in range(count // 10):
        settings = (chance.choice(["small-sdxl", "small-flux"]), *chance.choice([(128, 4), (256, 6), (192, 8)]))
        for _ in range(10):
            fate = chance.random()
            if fate < 0.08 and graph:
                app.run(graph)
            elif fate < 0.16:
                job = app.queue(picture(settings[0], 512, 50))
                wait_until(lambda: app.ask("/queue")["queue_running"])
                time.sleep(0.5)
                app.ask("/interrupt", {})
                assert "execution_interrupted" in app.result(job)
            elif fate < 0.22:
                assert "Cannot parse" in app.run(picture(*settings, text=PROMPT + " {"))
            else:
                graph = picture(*settings)
                app.run(graph)


def test_two_hundred_healthy_jobs_over_harmless_updates_raise_no_alarm(studio):
    chance = random.Random(30)
    studio.begin()
    for start in range(5):
        if start == 3:
            studio.update_all()
        elif start:
            studio.comfy.app.pull({"notes.md": str(start)})
        with studio.open() as app, busy_host() if start in (2, 4) else contextlib.nullcontext():
            mixed_jobs(app, chance, 40)
    studio.settle()
    print(cli("jobs", studio.comfy.venv).out)
    jobs = cli("jobs", studio.comfy.venv, "--json").json["jobs"]
    assert len(jobs) == 200 and {job["outcome"] for job in jobs} == {"ok", "error", "interrupted"}
    assert [finding.title for result in history.results(studio.environment.id) for finding in result.alarms] == []


def test_a_flag_trial_that_helps_is_kept_and_one_that_harms_is_withdrawn_with_no_further_click(studio):
    def jobs(app, count):
        return [round(app.run(picture("small-sdxl", 128, 2)), 2) for _ in range(count)]

    def started_with(app):
        return app.ask("/system_stats")["system"]["argv"]

    (studio.comfy.folder / "run.sh").write_text("venv/bin/python main.py --cpu --cache-none\n")
    studio.begin()
    with studio.open("--cache-none") as app:
        print(jobs(app, 7))
    (note,) = (finding for finding in studio.settle().findings if finding.rule == "flag-may-help")
    assert note.fixes[0].summary == "Try starting without --cache-none"
    print(cli("fix", studio.comfy.venv, note.rule, "--yes", expect=0).out)
    with studio.open("--cache-none") as app:
        assert "--cache-none" not in started_with(app)
        print(jobs(app, 9))
        assert "goes on starting without --cache-none" in studio.notice("healthy").body

    cli("undo", studio.comfy.venv, "--yes", expect=0)
    (studio.comfy.folder / "run.sh").write_text("venv/bin/python main.py --cpu\n")
    with studio.open() as app:
        print(jobs(app, 7))
    studio.settle()
    studio.service.take_notices()
    print(cli("flags", studio.comfy.venv, "--add=--cache-none", "--trial", "--yes", expect=0).out)
    with studio.open() as app:
        assert "torchkeeper added --cache-none" in app.log.read_text(encoding="utf-8")
        print(jobs(app, 7))
        assert "no longer starts with --cache-none" in studio.notice("failed").body
    with studio.open() as app:
        assert "--cache-none" not in started_with(app)
    assert not studio.settle().alarms
    print(cli("flags", studio.comfy.venv).out)
