import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest

from torchkeeper.model import (
    AppCheck,
    AppError,
    Change,
    Check,
    Details,
    Environment,
    Event,
    Facts,
    Finding,
    Fix,
    Gpu,
    Hardware,
    Kernel,
    Measurement,
    Part,
    Probe,
    RestorePoint,
    Result,
    SwapCudnn,
    TorchBuild,
)
from torchkeeper.report import charts, html, timeline

MARKUP_NAME = "<img src=x onerror=alert(1)> & my_env"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
browser = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

DOWNGRADE = Change("cudnn", "cuDNN", "8.9.7", "8.5.0")
OUTDATED = Finding(
    "warning",
    "cuDNN 8.5 is too old for this card",
    "Images take up to three times as long.",
    evidence=("cuDNN 8.5.0 is loaded.",),
    fixes=(Fix(SwapCudnn(), "Swap in cuDNN 8.9.7", "safe", download_bytes=700_000_000),),
    rule="cudnn-outdated",
)


def day(number, hour=12):
    return f"2026-03-{number:02}T{hour:02}:00:00.000+00:00"


def checked(number, seconds=1e-3, key="4090", inconclusive=None, **fields):
    kernels = {"conv2d-vae": Kernel(seconds), "attention": Kernel(2e-4)}
    measurement = Measurement(f"RTX {key}", True, key, kernels, inconclusive)
    return Result(None, day(number), "full", TorchBuild("2.0.1+cu118", "cuda"), "8.5.0", measurement, **fields)


def details(*history, name="ComfyUI", **fields):
    prefix = Path("/apps") / name
    facts = Facts(
        hardware=Hardware((Gpu("nvidia", "RTX 4090"),), driver="580.65"),
        probe=Probe(libraries=(prefix / "lib/libcudnn.so.8",)),
    )
    environment = Environment(prefix, prefix / "bin/python", prefix / "lib", name)
    return Details(environment, Check(history[-1], facts) if history else None, history, **fields)


def troubled(name="ComfyUI"):
    return details(
        checked(1),
        checked(2, 9e-3, inconclusive="another app used the card"),
        checked(3, 3e-3, findings=(replace(OUTDATED, evidence=(name,)),), changes=(replace(DOWNGRADE, name=name),)),
        name=name,
        events=(Event(day(2, hour=13), "fixed", name, (name,)),),
        since_last_good=(DOWNGRADE,),
        restore_points=(RestorePoint(day(1), "2.0.1+cu118", {}, "a", size_bytes=4_200_000_000),),
    )


def headline(*reported):
    return re.search(r"<h1[^>]*>(.*?)</h1>", html.render(reported))[1]


def in_browser(page, expressions, tmp_path, *options, width=1000):
    """Loads the page unchanged in a frame and evaluates JavaScript there."""
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    fields = ",".join(f"{name}: {expression}" for name, expression in expressions.items())
    (tmp_path / "host.html").write_text(
        f"""<meta charset=utf-8><script>function inspect(window, document) {{ return {{{fields}}}; }}</script>
        <iframe src=report.html width={width} onload="document.body.textContent =
            encodeURIComponent(JSON.stringify(inspect(this.contentWindow, this.contentDocument)))"></iframe>""",
        encoding="utf-8",
    )
    command = [CHROMIUM, "--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", *options]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", (tmp_path / "host.html").as_uri()]
    dump = subprocess.run(command, capture_output=True, text=True, timeout=120, env={"HOME": str(tmp_path)}).stdout
    return json.loads(unquote(re.search(r"<body>(\S*)", dump.replace("</body>", " "))[1]))


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ([], "Nothing is watched yet"),
        ([details()], "Not checked yet"),
        ([details(Result(None, day(1), "full"))], "PyTorch is not installed here"),
        ([details(checked(1))], "All is well (the app was not tested)"),
        ([details(replace(checked(1), depth="quick"))], "No problem found, but not everything was checked"),
        (
            [details(checked(1, findings=(replace(OUTDATED, dismissed=True),)))],
            "All is well, apart from what you dismissed",
        ),
        ([troubled()], OUTDATED.title),
        ([details(checked(1)), troubled()], "1 of 2 environments needs attention"),
        ([details(checked(1)), details()], "All is well in 1 environment"),
    ],
)
def test_the_verdict(reported, expected):
    assert headline(*reported) == expected


def test_troubled_environments_come_first():
    page = html.render([details(checked(1), name="Fine"), troubled("Slow")])
    assert re.findall(r"<h2>(.*?)</h2>", page) == ["Slow", "Fine"]


def test_the_app_and_each_node_have_a_row_with_the_failing_ones_first():
    broken = Part("node", MARKUP_NAME, "fails", AppError("missing", "No module <b>cv2"), worked=True)
    own = [Part("built-in", name, "loads") for name in "ab"]
    parts = (Part("app", "ComfyUI", "loads"), *own, Part("node", "GGUF", "loads"), broken)
    shown = replace(details(checked(1)), latest=Check(checked(1), Facts(app_check=AppCheck("ComfyUI", parts=parts))))
    table = html.render([shown]).partition("What loads")[2].partition("</table>")[0]
    assert re.findall(r"([^<>\n]+)</td><td>(.*?)</td>", table) == [
        ("ComfyUI", "Will start"),
        ("&lt;img src=x onerror=alert(1)&gt; &amp; my_env", "Does not load. No module &lt;b&gt;cv2"),
        ("GGUF", "Loads"),
        ("2 built-in parts", "Load"),
    ]


def test_a_part_that_was_not_fully_tried_is_not_said_to_load():
    unfollowed, skipped = AppError("unfollowed", "", where="a.py"), AppError("missing", "No cv2", where="b.py")
    parts = (
        Part("node", "GGUF", "loads"),
        Part("node", "Aux", "loads", skipped=skipped, needs_skipped=True),
        Part("built-in", "nodes_audio", "loads", doubt=unfollowed),
    )
    shown = replace(details(checked(1)), latest=Check(checked(1), Facts(app_check=AppCheck("ComfyUI", parts=parts))))
    table = html.render([shown]).partition("What loads")[2].partition("</table>")[0]
    assert re.findall(r"([^<>\n]+)</td><td>(.*?)</td>", table) == [
        ("Aux", "Not fully tried. It loads only in part. No cv2 (b.py)."),
        ("nodes_audio", "Not fully tried. It loads files in a way that cannot be followed (a.py)."),
        ("GGUF", "Loads"),
    ]


def series_of(shown):
    return charts.of_speed_test(shown.history, timeline.changes(shown.history, shown.events))


def test_only_timings_with_one_key_share_a_line():
    current, earlier = series_of(details(checked(1), checked(2, key="3060"), checked(3)))
    assert (current.device, len(current.charts[0].dots)) == ("RTX 4090", 2)
    assert (earlier.device, len(earlier.charts[0].dots)) == ("RTX 3060", 1)


def test_an_inconclusive_timing_is_marked_and_neither_joins_the_line_nor_sets_the_scale():
    chart = series_of(troubled())[0].charts[0]
    assert [point.inconclusive for point in chart.dots] == [False, True, False]
    assert len(chart.line.split()) == 2
    assert chart.ticks[-1][1] == "4.0 ms"
    assert all(chart.TOP <= point.y <= chart.BOTTOM for point in chart.dots)


def test_a_change_or_fix_is_marked_before_the_first_check_that_shows_it():
    chart = series_of(troubled())[0].charts[0]
    (first, second, third), (fix, change) = chart.dots, chart.marks
    assert (fix.kind, change.kind) == ("fix", "change")
    assert first.x < fix.x < second.x < change.x < third.x


def test_an_install_that_the_guard_stopped_is_listed_and_marks_no_chart():
    plain = troubled()
    stop = Event(plain.history[-1].checked_at, "stopped", "An install with pip, to keep torch 2.9.0", ())
    guarded = replace(plain, events=(*plain.events, stop))
    assert series_of(guarded) == series_of(plain)
    assert "Stopped by the guard: An install with pip" in html.render([guarded])


def test_a_name_that_is_not_valid_utf8_can_be_saved():
    assert b"caf?" in html.render([details(name="caf\udce9")]).encode("utf-8")


@browser
def test_a_browser_shows_every_part_and_treats_names_as_text(tmp_path):
    seen = in_browser(
        html.render([troubled(MARKUP_NAME)]),
        {
            "text": "document.body.innerText",
            "title": "document.title",
            "active": "document.querySelectorAll('img, script, link, iframe, [src], [onerror]').length",
            "fetched": "window.performance.getEntriesByType('resource').length",
            "lines": "[...document.querySelectorAll('polyline')].map(line => line.getBoundingClientRect().width)",
        },
        tmp_path,
    )
    assert seen["text"].split("\n")[0] == MARKUP_NAME and seen["title"].startswith(MARKUP_NAME)
    assert (seen["active"], seen["fetched"]) == (0, 0)
    parts = [
        OUTDATED.title,
        "700 MB",
        "cuDNN changed from 8.9.7 to 8.5.0",
        "VAE convolution",
        "libcudnn.so.8",
        "4.2 GB",
    ]
    places = [seen["text"].index(part) for part in parts]
    assert places == sorted(places)
    assert len(seen["lines"]) == 2 and min(seen["lines"]) > 100


@browser
@pytest.mark.parametrize("dark", [False, True])
def test_the_page_follows_the_colour_scheme_and_long_names_fit_a_narrow_window(dark, tmp_path):
    seen = in_browser(
        html.render([troubled("long_" * 80), details(checked(1))]),
        {
            "background": "window.getComputedStyle(document.body).backgroundColor",
            "text": "window.getComputedStyle(document.body).color",
            "overflow": "document.documentElement.scrollWidth - document.documentElement.clientWidth",
        },
        tmp_path,
        f"--blink-settings=preferredColorScheme={0 if dark else 1}",
        width=420,
    )
    background, text = (int(re.search(r"\d+", seen[part])[0]) for part in ("background", "text"))
    assert (text - background if dark else background - text) > 180
    assert seen["overflow"] == 0
