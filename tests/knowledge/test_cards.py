import re
from pathlib import Path

import pytest

from torchkeeper.knowledge import amd, cards

NAMES = {
    (12, 0): ["NVIDIA GeForce RTX 5070 Ti Laptop GPU", "RTX 5090 D", "NVIDIA RTX PRO 4000 Blackwell"],
    (10, 0): ["NVIDIA B200"],
    (9, 0): ["NVIDIA H100 80GB HBM3", "NVIDIA GH200 480GB"],
    (8, 9): ["rtx4070ti super", "4090", "NVIDIA RTX 5000 Ada Generation", "RTX 4000 SFF Ada Generation", "NVIDIA L40S"],
    (8, 6): ["RTX 3060 12GB", "NVIDIA RTX A4000", "NVIDIA RTX A1000 Laptop GPU", "NVIDIA A10G", "GeForce RTX 2050"],
    (8, 0): ["NVIDIA A100-SXM4-40GB"],
    (7, 5): ["GTX 1660 super", "Quadro RTX 5000", "NVIDIA TITAN RTX", "Tesla T4", "NVIDIA T1000 8GB"],
    (7, 0): ["Tesla V100S-PCIE-32GB", "TITAN V"],
    (6, 1): ["GeForce GTX 1080 with Max-Q Design", "TITAN Xp", "Titan X (Pascal)", "Tesla P40", "Quadro P2000"],
    (6, 0): ["Tesla P100-PCIE-16GB"],
    (5, 2): ["GeForce GTX 960", "GeForce GTX 970M", "GeForce GTX TITAN X", "Tesla M40 24GB", "Quadro M2000"],
    (5, 0): ["GeForce GTX 960M", "GeForce 940MX", "Quadro M2000M"],
    (3, 7): ["Tesla K80"],
    None: ["NVIDIA GeForce RTX 6090", "NVIDIA Graphics Device", "NVIDIA TITAN X", "Intel Arc Pro A40", "RX 9070", ""],
}


@pytest.mark.parametrize(("name", "capability"), [(name, value) for value, names in NAMES.items() for name in names])
def test_capability_from_name(name, capability):
    assert cards.capability_of(name) == capability


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("7900xtx", ("amd", "gfx1100", False)),
        ("AMD Radeon RX 6700S", ("amd", "gfx1032", False)),
        ("AMD Radeon 780M Graphics", ("amd", "gfx1103", True)),
        ("Intel(R) Arc(TM) B580 Graphics", ("intel", None, False)),
        ("Intel(R) Arc(TM) 140V GPU (16GB)", ("intel", None, True)),
    ],
)
def test_other_makers(name, expected):
    card = cards.from_name(name)
    assert (card.vendor, card.gfx, card.integrated) == expected


def test_text_that_names_no_card():
    assert cards.from_name("Could not collect") is None


PCI_IDS = Path("/usr/share/misc/pci.ids")
needs_pci_ids = pytest.mark.skipif(not PCI_IDS.exists(), reason="needs the package pci.ids")
NVIDIA_CHIPS = {
    r"G[789]\d|GT2|GF": "older than any torch",
    "GK10[467]": (3, 0),
    "GK1[18]0|GK208": (3, 5),
    "GK210": (3, 7),
    "GM10": (5, 0),
    "GM20": (5, 2),
    "GP100": (6, 0),
    "GP10": (6, 1),
    "GV100": (7, 0),
    "TU1": (7, 5),
    "GA100": (8, 0),
    "GA10": (8, 6),
    "AD10": (8, 9),
    "GH100": (9, 0),
    "GB20": (12, 0),
}
AMD_CHIPS = {
    "Navi 10": "gfx1010",
    "Navi 14": "gfx1012",
    "Navi 21": "gfx1030",
    "Navi 22": "gfx1031",
    "Navi 23": "gfx1032",
    "Navi 24": "gfx1034",
    "Navi 31": "gfx1100",
    "Navi 32": "gfx1101",
    "Navi 33": "gfx1102",
    "Navi 44": "gfx1200",
    "Navi 48": "gfx1201",
}


def judged(vendor, chips, from_name):
    """For each listed name that we know: what we make of it, and what the chips sold under it are."""
    section = re.search(rf"^{vendor}  .*?^(?=[0-9a-f]{{4}}  )", PCI_IDS.read_text(encoding="utf-8"), re.S | re.M)[0]
    truth = {}
    for chip, name in re.findall(r"^\t[0-9a-f]{4}  (.+?) \[(.*)\]$", section, re.M):
        if value := next((value for pattern, value in chips.items() if re.match(pattern, chip)), None):
            truth.setdefault(name, set()).add(value)
    return {name: (from_name(name), values) for name, values in truth.items() if from_name(name)}


@needs_pci_ids
def test_nvidia_names_agree_with_the_pci_id_list():
    names = judged("10de", NVIDIA_CHIPS, cards.capability_of)
    names.pop("GeForce GTX 750 v2", None)  # the driver calls it a GTX 750, and code for that card runs on it
    assert {name: pair for name, pair in names.items() if pair[0] not in pair[1]} == {}
    assert len(names) > 300


@needs_pci_ids
def test_amd_names_agree_with_the_pci_id_list():
    names = judged("1002", AMD_CHIPS, amd.gfx_from_name)
    assert {name: pair for name, pair in names.items() if pair[0] not in pair[1]} == {}
    assert len(names) > 20


@pytest.mark.parametrize(
    ("gfx", "names"),
    [
        ("gfx1201", ["AI PRO R9600D"]),
        ("gfx1101", ["PRO V710"]),
        ("gfx1102", ["RX 7650 GRE", "RX 7400", "Pro W7500", "PRO W7600"]),
        ("gfx1034", ["RX 6550M"]),
        ("gfx1011", ["Pro V520"]),
        ("gfx906", ["VII", "Pro VII"]),
        ("gfx1152", ["840M", "860M"]),
        ("gfx1153", ["820M"]),
        ("gfx1036", ["610M"]),
    ],
)
def test_the_rarer_radeons_are_known_by_name(gfx, names):
    found = [cards.from_name(f"AMD Radeon {name}") for name in names]
    assert {card and (card.gfx, card.integrated) for card in found} == {(gfx, gfx in ("gfx1152", "gfx1153", "gfx1036"))}
