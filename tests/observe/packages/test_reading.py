import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wheels
from tests.support.libraries import cudnn_files
from torchkeeper import codec
from torchkeeper.model import Facts, Launch
from torchkeeper.observe.hardware import other_cards
from torchkeeper.observe.packages import binaries, torch_files
from torchkeeper.observe.packages.fingerprinting import read_fingerprint
from torchkeeper.observe.packages.stamp import stamp
from torchkeeper.observe.probes import transcript


def fingerprint(venv):
    return read_fingerprint(venv.environment, Launch())


def test_version_py_is_parsed_and_never_run():
    source = "raise SystemExit\n__version__ = '2.16.0+cu132'\ncuda: Optional[str] = '13.2'\nhip: Optional[str] = None\n"
    assert torch_files.constants(source) == {"__version__": "2.16.0+cu132", "cuda": "13.2"}


@given(st.text(max_size=40))
def test_any_version_file_gives_only_strings(source):
    assert all(isinstance(value, str) for value in torch_files.constants(source).values())


@given(
    st.lists(
        st.sampled_from(
            [b'{"begin": "import", "at": 1}', b'{"done": "import", "data": {}}', b'{"done": 1}', b"[]", b'{"fai']
        )
        | st.binary(max_size=9)
    )
)
def test_a_garbled_transcript_is_never_taken_as_finished(lines):
    read = transcript.read(b"\n".join(lines))
    assert read.running is not None
    assert read.probe().passed in ((), ("import",))


@pytest.mark.parametrize(
    "windows", [True, pytest.param(False, marks=pytest.mark.skipif(wheels.WINDOWS, reason="needs gcc"))]
)
@pytest.mark.parametrize("version", ["8.5.0", "8.9.7", "9.1.0", "9.24.1"])
def test_cudnn_states_its_own_version_and_every_cut_is_noticed(tmp_path, version, windows):
    files = cudnn_files(version, windows)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert binaries.cudnn_version(tmp_path, tuple(files)) == version
    for name, content in files.items():
        assert not binaries.is_cut_short(tmp_path / name)
        for length in (0, 3, 70, len(content) // 2, len(content) - 1):
            (tmp_path / name).write_bytes(content[:length])
            assert binaries.is_cut_short(tmp_path / name)
            assert binaries.cudnn_version(tmp_path, tuple(files)) in (version, None)


def test_the_kernel_list_is_read_from_the_library(tmp_path):
    (tmp_path / "lib").write_bytes(b"\0sm_count\0sm_90\0sm_75 sm_90a sm_120 compute_120\0")
    assert binaries.arch_list(tmp_path / "lib") == ("sm_75", "sm_90a", "sm_120", "compute_120")


def test_what_portable_builds_and_patches_do_is_no_damage(make_venv, wheel_folder):
    files = {"xformers/lib/dnnl.lib": "x", "xformers/include/a.h": "x", "xformers/a.py": "LONG_NAME = 1\n"}
    venv = make_venv("a/venv", wheels.torch(wheel_folder), wheels.wheel(wheel_folder, "xformers", "0.0.35", files))
    for name in list(files)[:2]:
        (venv.site / name).unlink()
    (venv.site / "xformers/a.py").write_text("A = 2\n")
    (venv.site / "~orch-2.0.dist-info").mkdir()
    assert fingerprint(venv).damage == ()
    (venv.site / "xformers/a.py").write_text("A = (")
    assert [(item.package, item.kind) for item in fingerprint(venv).damage] == [("xformers", "truncated")]


def test_the_stamp_follows_the_stack_and_nothing_else(cpu_venv, wheel_folder):
    before = stamp(cpu_venv.environment)
    cpu_venv.install(wheels.wheel(wheel_folder, "requests", "2.0"))
    assert stamp(cpu_venv.environment) == before
    cpu_venv.install(wheels.wheel(wheel_folder, "numpy", "2.0"))
    assert stamp(cpu_venv.environment) != before


def test_facts_survive_being_stored(old_cudnn_venv):
    facts = Facts(fingerprint(old_cudnn_venv), environment=old_cudnn_venv.environment)
    assert codec.loads(Facts, codec.dumps(facts)) == facts
    assert codec.loads(Facts, '{"from_a_later_release": 1}') == Facts()
    with pytest.raises(ValueError, match="not a valid Facts"):
        codec.loads(Facts, '{"platform": "amiga"}')


@pytest.mark.skipif(sys.platform == "win32", reason="Linux's sysfs")
def test_amd_chips_come_from_kfd_and_other_cards_from_the_pci_bus(machine):
    machine.amd(100306, 110001, 90010)
    for address, vendor, kind in (
        ("0000:00:02.0", 0x8086, 0x30000),
        ("0000:03:00.0", 0x8086, 0x30000),
        ("0000:04:00.1", 0x10DE, 0x40300),
    ):
        device = Path(other_cards.SYSFS, "bus/pci/devices", address)
        device.mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor:#x}\n")
        (device / "class").write_text(f"{kind:#08x}\n")
    cards = other_cards.read_cards()[0]
    assert [(card.gfx, card.integrated) for card in cards[:3]] == [
        ("gfx1036", True),
        ("gfx1101", False),
        ("gfx90a", False),
    ]
    assert {(card.vendor, card.integrated) for card in cards[3:]} == {("intel", True), ("intel", False)}


@pytest.mark.skipif(sys.platform != "win32", reason="Windows' registry")
def test_amd_cards_come_from_the_registry(monkeypatch):
    import winreg

    key, names = (
        r"Software\torchkeeper-test",
        ["AMD Radeon RX 7900 GRE", "AMD Radeon(TM) Graphics", "AMD Radeon RX 6600"],
    )
    for number, name in enumerate(names):
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, rf"{key}\{number:04}") as card:
            winreg.SetValueEx(card, "DriverDesc", 0, winreg.REG_SZ, name)
            winreg.SetValueEx(card, "HardwareInformation.qwMemorySize", 0, winreg.REG_QWORD, 2**34)
    monkeypatch.setattr(other_cards, "DISPLAY_CLASS", ("HKEY_CURRENT_USER", key))
    monkeypatch.setattr(other_cards, "present_adapters", lambda: set(names[:2]))
    try:
        cards = other_cards.read_cards()[0]
    finally:
        for below in ("\\0000", "\\0001", "\\0002", ""):
            winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key + below)
    assert [(card.gfx, card.integrated, card.memory_total) for card in cards] == [
        (None, True, 2**34),
        ("gfx1100", False, 2**34),
    ]
