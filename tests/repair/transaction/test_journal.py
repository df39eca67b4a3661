"""A journal reads back as it was written, in this format and in the one before."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchkeeper import codec
from torchkeeper.model import Move, Plan
from torchkeeper.repair.transaction.journal import ChangeFolder, Entry, Journal, Unreadable
from torchkeeper.repair.transaction.signatures import Signature

SECRET = "https://me:hunter2@proxy.invalid"
# A name that is not valid UTF-8 reaches Python with a lone surrogate.
paths = st.lists(st.text('ab é"\n\udce9', min_size=1, max_size=3), min_size=1, max_size=3).map("/".join)
hashes = st.just("absent") | st.text("0123456789abcdef", min_size=12, max_size=12)
signatures = st.builds(Signature, hashes, hashes)
lines = st.lists(st.text(max_size=5), max_size=2).map(tuple)


@st.composite
def journals(draw, roots=("env", "app")):
    located = draw(st.lists(st.tuples(st.sampled_from(roots), paths), unique=True, max_size=4))
    moves = tuple(Move(path, draw(st.booleans()), draw(st.booleans()), root) for root, path in located)
    entries = tuple(Entry(root, path, draw(signatures), draw(signatures)) for root, path in located)
    dependencies = draw(st.dictionaries(paths.map("torch/{}".format), signatures, max_size=2))
    rule = draw(st.sampled_from([None, "cudnn-outdated"]))
    plan = Plan(draw(st.text(max_size=5)), draw(lines), moves, draw(lines), rule, draw(hashes), tuple(dependencies))
    places = {root: "." if root == "env" else draw(paths) for root in roots}
    return Journal("2026-12-25T07:42:55.220+00:00", plan, places, entries, dependencies, draw(lines))


def as_053d7c3_wrote(record):
    plan = codec.to_plain(record.plan)
    for move in plan["moves"]:
        del move["root"]
    new = {entry.path: entry.new for entry in record.entries} | record.dependencies
    old = {entry.path: entry.old for entry in record.entries}
    data = {"at": record.at, "plan": plan, "format": 1, "packages_before": list(record.packages_before)}
    for which, table in (("new", new), ("old", old)):
        data[f"{which}_seals"] = {path: signature.times for path, signature in table.items()}
        data[f"{which}_contents"] = {path: signature.checksum for path, signature in table.items()}
    return data


def as_96f530d_wrote(record):
    data = as_053d7c3_wrote(record)
    del data["plan"]["cautions"]
    return {key: data[key] for key in ("at", "plan", "new_seals", "old_seals", "format")}


@pytest.fixture(scope="module")
def change(tmp_path_factory):
    return ChangeFolder(tmp_path_factory.mktemp("change"))


def store(change, data):
    (change.path / "journal.applying").write_text(json.dumps(data))
    return change


@settings(max_examples=50)
@given(journals())
def test_a_journal_reads_back_as_written(change, record):
    change.begin(record)
    assert change.journal() == record


@settings(max_examples=50)
@given(journals(roots=["env"]))
def test_format_1_is_mapped_with_all_that_it_held(change, record):
    assert store(change, as_053d7c3_wrote(record)).journal() == record

    def times_only(signature):
        return Signature(signature.times, None)

    assert store(change, as_96f530d_wrote(record)).journal() == replace(
        record,
        plan=replace(record.plan, cautions=()),
        entries=tuple(replace(entry, old=times_only(entry.old), new=times_only(entry.new)) for entry in record.entries),
        dependencies={path: times_only(signature) for path, signature in record.dependencies.items()},
        packages_before=(),
    )


@settings(max_examples=20)
@given(journals(roots=["env"]), st.sampled_from([codec.to_plain, as_053d7c3_wrote]))
def test_blanking_a_secret_changes_nothing_else(change, record, as_stored):
    data = as_stored(record) | {"from a later release": [1]}
    data["plan"] |= {"summary": SECRET, "details": [SECRET], "cautions": [SECRET], "also later": 2}
    store(change, data).blank_secrets()
    blanked = "https://REDACTED@proxy.invalid"
    data["plan"] |= {"summary": blanked, "details": [blanked], "cautions": [blanked]}
    assert json.loads((change.path / "journal.applying").read_bytes()) == data


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [
        ('"main.py"', '"../main.py"'),
        ('"main.py"', '"/main.py"'),
        ('"main.py"', '""'),
        ('"path":"main.py","old"', '"path":"other.py","old"'),
        (',"app":".."', ""),
        ('"renamed_to":null', '"renamed_to":"../out"'),
        ('"format":3', '"format":1'),
        ('"format":3', '"format":"3"'),
    ],
)
def test_a_journal_that_does_not_add_up_is_unreadable(change, sound, damaged):
    plan = Plan("Update", (), (Move("main.py", True, True, "app"),))
    entry = Entry("app", "main.py", Signature("a", "b"), Signature("c", "d"))
    text = codec.dumps(Journal("", plan, {"env": ".", "app": ".."}, (entry,), {}, ()))
    assert store(change, json.loads(text)).journal().plan == plan
    with pytest.raises(Unreadable):
        store(change, json.loads(text.replace(sound, damaged))).journal()
