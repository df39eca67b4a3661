"""The real service beside an app with a server."""

import psutil
import pytest

from tests.daemon.steps import take
from tests.support.running import wait_until, write_settings
from torchkeeper import api
from torchkeeper.protocol import client


def next_notice(service, kind):
    return wait_until(lambda: next((each for each in service.take_notices() if each.kind == kind), None), kind)


@pytest.mark.long
def test_a_failed_job_is_notified_mended_by_a_click_and_confirmed(studio, service):
    requests = studio.app.folder.parent / "requests.txt"
    studio.run(studio.picture())
    studio.update_app("def encode(text, access): return 0")
    with studio.start() as app:
        service.start()
        requests.unlink(missing_ok=True)
        app.followed().run(studio.picture())
        problem = next_notice(service, "problem")
        assert problem.title == "ComfyUI: Your cats workflow fails in Video since ComfyUI 0.3.64 -> 0.33.0"
        assert problem.offer.verb == "Go back"
        assert "Switch it off" in [offer.verb for offer in client.view().watched[0].problems[0].other_offers]
        asked = requests.read_text().splitlines()
        assert (asked.count("GET /object_info"), sum(not line.startswith("GET") for line in asked)) == (1, 1)
        take(studio.environment.id, problem.offer, wait=True)
    assert "a run of yours will confirm it" in next_notice(service, "fixed").title
    with studio.start() as app:
        app.followed().run(studio.picture())
        assert next_notice(service, "healthy").body == "Your cats workflow works again."
        wait_until(lambda: not client.view().watched[0].unchecked)

        write_settings(read_runs=False)
        client.refresh()
        wait_until(lambda: not any("service-child" in each.cmdline() for each in children_of(service)))
        app.run(studio.picture())
    assert len(api.jobs(studio).jobs) == 3


def children_of(service):
    return [each for each in psutil.Process(service.process.pid).children() if each.status() != psutil.STATUS_ZOMBIE]
