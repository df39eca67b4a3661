import pytest

from torchkeeper.knowledge import cards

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
