"""What is made of a job: its hashes, its error, its sampling time, and whether the computer was busy."""

import re
import time
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.jobs import node
from torchkeeper import codec
from torchkeeper.model import Crash, NodeType
from torchkeeper.observe.runs import console, errors, history, host_load
from torchkeeper.observe.runs.graphs import Graph, GraphNode
from torchkeeper.observe.runs.jobs import JobReader, Setting
from torchkeeper.system import processes

TYPES = {
    "Load": NodeType(None, frozenset({"name", "image"}), frozenset(), False, False),
    "Text": NodeType("node:Pack", frozenset(), frozenset({"text"}), True, False),
    "Save": NodeType(None, frozenset(), frozenset(), True, True),
}


def graph(ids="abc", folder=Path(), name="m.safetensors", image="", text="a cat", prefix="one", **more):
    first, second, third = ids
    nodes = {
        first: node("Load", name=name, image=image),
        second: node("Text", text=text, model=[first, 0], **more),
        third: node("Save", prefix=prefix, source=[second, 0]),
        "unused": node("Text", steps=time.time()),
    }
    return Graph(msgspec.convert(nodes, dict[str, GraphNode]), [third], TYPES, folder)


def test_seeds_prompts_output_names_and_ids_make_no_other_job():
    one, other = graph(seed=1, steps=20), graph("zyx", text="dog.safetensors", prefix="two", seed=2, steps=20.0)
    assert (one.id, one.settings, one.models) == (other.id, other.settings, ("m.safetensors",))
    assert graph(steps=21).id == one.id and graph(steps=21).settings != one.settings
    assert graph(name="folder/n.safetensors").id != one.id


def test_an_input_picture_counts_by_its_size(tmp_path):
    for name, size in {"a.png": 8, "b.png": 8, "c.png": 16}.items():
        Image.new("RGB", (size, size)).save(tmp_path / name)
    (tmp_path / "d.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    a, b, c, damaged = (graph(folder=tmp_path, image=f"{name}.png").settings for name in "abcd")
    assert a == b != c != damaged


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["a", "b", "x.png", "\0", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
NODES = st.builds(GraphNode, st.sampled_from([*TYPES, "?"]), st.dictionaries(st.sampled_from(["name", "text"]), JSON))


@given(st.dictionaries(st.sampled_from("abc"), NODES), st.sampled_from(["ok", "error"]), JSON)
def test_any_graph_can_be_read_and_stored(nodes, outcome, inputs):
    said = history.Message(1.8e12, node_id="a", current_inputs=inputs, exception_message="\ud800")
    finished = history.Finished(
        history.Queued(0, "id", nodes, {}, ["a", "z"]), outcome, 1.8e9, 1.8e9, frozenset(), said
    )
    reader = JobReader("comfyui", TYPES, Setting({"input": Path("absent")}), [])
    first, second = (reader.read(finished, "", 1.0) for _ in range(2))
    assert first.job == second.job and codec.dumps(second)


WORDS = st.text("qxzéß猫", min_size=4, max_size=9)


@given(st.lists(WORDS, min_size=1, max_size=5), st.sampled_from([" ", "\n", ", ", "_"]), st.integers(5, 60))
def test_no_word_of_a_prompt_is_left_however_an_error_quotes_it(words, between, cut):
    prompt = between.join(words)
    for quoted in (prompt, repr(prompt), ascii(prompt), prompt[:cut], prompt.upper().lower(), words[-1]):
        left = errors.without_words(f"Bad token {quoted}", [prompt, prompt.upper()])
        assert left.startswith("Bad token ") and not re.search(r"[qxz]{4}|[éß猫]", left)


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("cannot identify image file '/home/me/my photos/anna.jpg'", "cannot identify image file [...]"),
        (r"Cannot read D:\my photos\anna at home.PNG again", "Cannot read [...] again"),
        ('Bad line "a wildcard from a file" in anna.txt', "Bad line [...] in [...]"),
        ("CUDA error: no kernel image is available", "CUDA error: no kernel image is available"),
        (
            "It doesn't have the key 'pooled_output', and can't go on",
            "It doesn't have the key 'pooled_output', and can't go on",
        ),
    ],
)
def test_what_a_node_has_read_elsewhere_is_blanked_and_the_rest_stays_readable(message, left):
    assert errors.without_words(message, ["an image of the sea"]) == left


def test_a_start_that_went_on_after_an_error_has_not_failed():
    error = 'Traceback (most recent call last):\nFile "/a/ComfyUI/main.py", line 9, in <module>\nKeyError: 3\n'
    assert console.loading("comfyui", error).stopped_by.message == "KeyError: 3"
    assert console.loading("comfyui", error + "".join(f"Step {n}\n" for n in range(20))).stopped_by is None
    assert console.loading("comfyui", error + "got prompt\n").has_started


def test_pythons_own_words_for_code_that_does_not_fit_stay_whole():
    raised = errors.raised("builtins.ModuleNotFoundError", "No module named 'cat.paws' while reading a cat", [])
    error, source, _ = errors.classified("comfyui", Crash((raised,), "job"), ["a cat named module"])
    assert (error.message, error.kind, source) == ("ModuleNotFoundError: No module named 'cat.paws'", "missing", "code")


def test_sampling_is_the_sum_of_the_finished_bars():
    log = (
        "Requested to load FluxClipModel_\nRequested to load Flux\n"
        "\r 50%|#    | 10/20 [00:07<00:07,  1.40s/it]\r100%|#####| 20/20 [00:30<00:00,  1.40s/it]"
        "\r100%|#####| 20/20 [00:30<00:00,  1.50s/it]\r\n\r100%|#####| 8/8 [00:02<00:00,  4.00it/s]\n"
    )
    assert (console.sample(40, log).sampling_s, console.model_family(log)) == (32, "Flux")
    assert console.sample(40, "\r 50%|#    | 10/20 [00:07<00:07,  1.40s/it]").sampling_s is None


@pytest.mark.parametrize(("began", "ended", "is_quiet"), [(1, 3, True), (5, 7, False), (7, 9, True), (-1, 1, False)])
def test_a_job_counts_only_if_the_computer_was_seen_to_be_quiet(monkeypatch, began, ended, is_quiet):
    monkeypatch.setattr(processes, "core_count", lambda: 8)
    monkeypatch.setattr(processes, "on_battery", lambda: False)
    load = host_load.HostLoad(0)
    for at, used in ((0, 0), (2, 1), (4, 2), (6, 12), (8, 13), (10, 14)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda at=at: at)
            patch.setattr(processes, "cpu_seconds_of_others", lambda pid, used=used: used)
            load.poll()
    assert (load.pace_s(began, ended) is not None) is is_quiet
