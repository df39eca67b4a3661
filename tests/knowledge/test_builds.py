import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchkeeper.knowledge import cudnn, releases
from torchkeeper.knowledge.architectures import coverage, driver_runs, parse_arch_list
from torchkeeper.knowledge.tables import numbers, table, variant_of
from torchkeeper.model import Gpu, Hardware

seeded = settings(derandomize=True, database=None, deadline=None)
capabilities = st.sampled_from(
    [(5, 0), (5, 2), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0)]
)
entries = st.lists(st.tuples(capabilities, st.booleans()), min_size=1, max_size=6)


@pytest.mark.parametrize(
    ("archs", "card", "expected"),
    [
        ("sm_86", (8, 9), "native"),
        ("sm_89", (8, 6), "none"),
        ("sm_100", (12, 0), "none"),
        ("7.5+PTX;8.6", (12, 0), "ptx"),
        ("9.0a+PTX", (10, 0), "none"),
        ("sm_100f", (10, 3), "native"),
        ("compute_100f", (12, 0), "none"),
        ("sm_87", (8, 9), "none"),
        ("gfx1100", (8, 9), None),
    ],
)
def test_coverage(archs, card, expected):
    assert coverage(parse_arch_list(archs), card) == expected


@seeded
@given(entries, st.sampled_from(";, "), capabilities)
def test_any_arch_list_follows_the_sass_and_ptx_rules(built, separator, card):
    text = separator.join(f"{major}.{minor}{'+PTX' if ptx else ''}" for (major, minor), ptx in built)
    has_sass = any(chip[0] == card[0] and chip <= card for chip, _ in built)
    has_ptx = any(ptx and chip <= card for chip, ptx in built)
    without_sass = "ptx" if has_ptx else "none"
    assert coverage(parse_arch_list(text), card) == ("native" if has_sass else without_sass)


@seeded
@given(
    st.sampled_from(sorted(table("releases")["releases"])),
    capabilities,
    st.sampled_from(["470.82", "535.54", "580.95"]),
    st.sampled_from(["linux", "windows"]),
)
def test_every_offered_build_fits_the_card_and_driver(current, capability, driver, platform):
    card = Gpu("nvidia", "card", capability)
    hardware = Hardware((card,), driver)
    builds = releases.fitting_builds(current, card, hardware, platform, None)
    assert builds or (capability >= (10, 0) and driver == "470.82")
    for build in builds:
        assert coverage(releases.shipped_archs(build, variant_of(build), platform), capability) == "native"
        assert driver_runs(releases.cuda_of(variant_of(build)), hardware, platform)


@pytest.mark.parametrize(("torch", "audio"), [("2.10.0", "==2.10.0"), ("2.12.1", "==2.11.0"), ("2.13.0", ">=2.11")])
def test_the_torchaudio_that_is_offered_is_one_that_loads(torch, audio):
    assert releases.companion_specifier("torchaudio", torch) == audio


def test_the_same_version_in_another_variant_is_offered_first():
    pascal = Gpu("nvidia", "GTX 1080", (6, 1))
    builds = releases.fitting_builds("2.9.0+cu128", pascal, Hardware((pascal,), "580.95"), "linux", "3.12")
    assert builds[0] == "2.9.0+cu126"


@seeded
@given(st.sampled_from([(11, "8.5.0"), (12, "8.9.2"), (12, "9.5.1"), (13, "9.19.0")]), capabilities)
def test_no_cudnn_candidate_is_one_that_torch_or_the_card_rejects(build, capability):
    cuda_major, compiled = build
    for version in cudnn.candidates(cudnn.Needs(cuda_major, compiled, (capability,), "linux")):
        assert numbers(version)[0] == numbers(compiled)[0]
        assert numbers(version)[1] >= numbers(compiled)[1]
        assert capability >= (7, 5) or numbers(version) < (9, 11)
