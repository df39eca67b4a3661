"""The table of known messages and boundaries. With --large, its sources are looked up in the published wheels."""

import re

import pytest

from tests.support import published
from torchkeeper import api
from torchkeeper.diagnose.rules.errors.findings import NAMES
from torchkeeper.diagnose.rules.registry import RULE_NAMES
from torchkeeper.knowledge import module_names, signatures
from torchkeeper.knowledge.tables import numbers

ROWS = {f"{index} {row.rule}": row for index, row in enumerate(signatures.rows())}
FROM_WHEELS = {name: row for name, row in ROWS.items() if re.match(r"[\w-]+==[\w.]+: ", row.source)}
BOUNDARIES = signatures.boundaries()
# Only their source is published.
WITHOUT_WHEEL = ("fairscale", "fvcore", "jieba", "wget", "openai-whisper")


@pytest.mark.parametrize("name", ROWS)
def test_a_row_has_a_rule_and_a_source_and_matches_its_example(name):
    row = ROWS[name]
    assert row.rule in (*NAMES, *RULE_NAMES) and row.source and row.search(row.example)
    assert signatures.may_match(row.pattern, row.example.lower())
    assert not re.search(r"(?<!\\)[*+]|,\}", re.sub(r"\[(?:\\.|[^\]])*\]", "", row.pattern.replace(r"\[", "")))


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.says])
def test_no_other_row_takes_a_rows_example(name):
    row = ROWS[name]
    (result,) = api.explain(row.example)
    says = re.sub(r"\\{\w+\\}", ".+", re.escape(row.says))
    assert [item.rule for item in result.findings if re.search(says, item.title, re.I)] == [row.rule], result.findings
    assert all(item.fixes and "{" not in repr(item.fixes) for item in result.findings) and not result.failed_rules


@pytest.mark.parametrize("name", BOUNDARIES)
def test_a_boundary_lies_between_two_releases_of_a_known_package(name):
    boundary = BOUNDARIES[name]
    assert module_names.package_of(name) and bool(boundary.added) != bool(boundary.removed)
    assert numbers(boundary.before) < numbers(boundary.added or boundary.removed)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    return lambda requirement: published.download(requirement, folder)


@pytest.mark.large
@pytest.mark.parametrize("name", FROM_WHEELS)
def test_the_wheel_holds_the_message(name, wheel):
    requirement, _, text = FROM_WHEELS[name].source.partition(": ")
    with wheel(requirement) as files:
        assert text in files.namelist() or published.mentions(files, text, ".*")


@pytest.mark.large
@pytest.mark.parametrize("name", BOUNDARIES)
def test_the_wheels_on_both_sides_of_a_boundary_differ_in_that_name(name, wheel):
    boundary, has = BOUNDARIES[name], []
    for version in (boundary.before, boundary.added or boundary.removed):
        with wheel(f"{boundary.package}=={version}") as files:
            has.append(published.mentions(files, boundary.hint) if boundary.hint else published.provides(files, name))
    assert has == [not boundary.added, bool(boundary.added)]
    for user, version in boundary.mended:
        with wheel(f"{user}<{version}") as older, wheel(f"{user}=={version}") as newer:
            assert [published.mentions(files, name.rpartition(".")[2]) for files in (older, newer)] == [True, False]


@pytest.mark.large
@pytest.mark.parametrize(
    "module",
    [module for module, name in module_names.PACKAGE_OF.items() if name not in WITHOUT_WHEEL] + [*module_names.CALLED],
)
def test_the_package_provides_the_module(module, wheel):
    with wheel("setuptools<82" if module == "pkg_resources" else module_names.package_of(module)) as files:
        assert published.provides(files, module)
