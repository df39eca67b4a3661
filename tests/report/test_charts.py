from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.model import AppJob
from torchkeeper.model.shown import Moment
from torchkeeper.report import charts
from torchkeeper.wording import time_at

_BEGAN_S = 1_800_000_000


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_however_many_jobs_an_update_is_a_sharp_step_at_its_mark(before, after):
    times = [10] * before + [30] * after
    jobs = [AppJob(time_at(_BEGAN_S + number), seconds, "ok", "a", "Flux") for number, seconds in enumerate(times)]
    update = Moment(time_at(_BEGAN_S + before - 0.5), "change", "ComfyUI 1 -> 2")
    (chart,) = charts.of_workflows(jobs, [update])
    (mark,) = chart.marks
    (step,) = ((one.x, other.x) for one, other in pairwise(chart.dots) if one.y != other.y)
    assert step[0] < mark.x < step[1]
    assert len(chart.dots) <= charts.MOST_DOTS and chart.latest == "30 s"


def test_a_failed_job_is_no_time():
    failed = AppJob(time_at(_BEGAN_S), 0.1, "error", "a", "Flux")
    assert charts.of_workflows([failed], []) == []
