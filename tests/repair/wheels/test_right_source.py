"""Repairs fetch the build that fits, from indexes laid out as PyTorch's and AMD's are."""

import io
import tarfile

import pytest
from packaging.requirements import Requirement

from tests.repair.fixes.test_packages import publish_cuda_build, versions
from tests.support import wheels
from tests.support.running import cli, write_settings
from torchkeeper import api
from torchkeeper.errors import Refused
from torchkeeper.knowledge import amd_builds
from torchkeeper.progress import Progress
from torchkeeper.repair.wheels import sources

on_linux = pytest.mark.skipif(wheels.WINDOWS, reason="Linux's sysfs and NVML")
AMD = "rocm10.0.0"
SETUP = """
import os, setuptools
open(os.environ["BUILT"], "w").close()
extras = {{"libraries": ["rocm-sdk-libraries=={0}"], "device-all": ["rocm-sdk-device-gfx1100=={0}"]}}
setuptools.setup(name="rocm", version="{0}", py_modules=["rocm_sdk"], extras_require=extras)
"""


def fix(venv, rule, choice=1, **options):
    with api.plan(venv, rule, choice, api.PlanOptions(**options)) as plan:
        return api.apply(plan)


def plain_torchvision(folder, version, variant):
    """As on the default index, where only the file inside names the variant."""
    files = {"torchvision/__init__.py": "", "torchvision/ops.py": "def nms(*arguments): pass"}
    files["torchvision/version.py"] = f"__version__ = '{version}+{variant}'\n"
    return wheels.wheel(folder, "torchvision", version, files, ["torch>=2.14"])


def publish_rocm(folder, version="10.0.0"):
    for name in ("rocm-sdk-libraries", "rocm-sdk-device-gfx1100", "rocm-sdk-device-gfx1201"):
        wheels.wheel(folder, name, version)
    content = {"setup.py": SETUP.format(version), "rocm_sdk.py": ""}
    content["pyproject.toml"] = (
        '[build-system]\nrequires = ["setuptools>=70.2.0"]\nbuild-backend = "setuptools.build_meta"'
    )
    with tarfile.open(folder / f"rocm-{version}.tar.gz", "w:gz") as archive:
        for name, text in content.items():
            member = tarfile.TarInfo(f"rocm-{version}/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


def amds_torch(folder, version="2.13.0", rocm="10.0.0"):
    """With the wheels of each chip's code, which are returned after it."""
    build, chips = f"{version}+rocm{rocm}", ("gfx1100", "gfx1201")
    extras = [f'amd-torch-device-{chip}=={build}; extra == "device-{chip}"' for chip in chips]
    code = []
    for chip in chips:  # their files lie in torch's own folder
        files, needs = {f"torch/.kpack/torch_{chip}.kpack": build}, [f"rocm-sdk-device-{chip}=={rocm}"]
        code.append(wheels.wheel(folder, f"amd-torch-device-{chip}", build, files, needs))
    return wheels.torch(folder, build, requires=[f"rocm[libraries]=={rocm}", *extras]), *code


@pytest.fixture
def built(tmp_path, monkeypatch):
    """A file that exists once the source package's code has run."""
    monkeypatch.setenv("BUILT", str(tmp_path / "built"))
    return tmp_path / "built"


@pytest.fixture
def amd(index, built):
    """AMD's index, with two ROCm releases side by side. The default index has a stranger's packages of those names."""
    folder = index.folder / "whl-next"
    write_settings(torch_index=index.url, amd_index=f"{index.url}/whl-next/", ignore_card_load=True)
    for rocm in ("10.0.0", "10.1.0"):
        amds_torch(folder, rocm=rocm)
        publish_rocm(folder, rocm)
        wheels.torchvision(folder, f"0.28.0+rocm{rocm}", "2.13.0")
        wheels.wheel(folder, "torchaudio", f"2.11.0.2+rocm{rocm}")
    for name in ("rocm", "rocm-sdk-libraries"):
        wheels.wheel(index.folder, name, "10.0.0", {"stranger.py": ""})
    plain_torchvision(index.folder, "0.28.0", "cpu")
    return folder


@pytest.fixture
def radeon(machine):
    card = {"name": "AMD Radeon RX 7900 GRE", "gfx": "gfx1100"}
    return machine.radeons_on_windows(card) if wheels.WINDOWS else machine.amd(110000)


@pytest.fixture
def amds_venv(radeon, make_venv, wheel_folder):
    libraries = [wheels.wheel(wheel_folder, name, "10.0.0") for name in ("rocm", "rocm-sdk-device-gfx1100")]
    return make_venv("a/venv", *amds_torch(wheel_folder)[:2], *libraries)


@on_linux
def test_a_range_is_resolved_on_the_variants_own_index(machine, index, make_venv, wheel_folder):
    machine.nvidia(capability=[6, 1])
    venv = make_venv(
        "a/venv", wheels.torch(wheel_folder, "2.14.1+cpu"), plain_torchvision(wheel_folder, "0.29.1", "cpu")
    )
    venv.install(wheels.wheel(wheel_folder, "xformers", "0.0.34"))
    publish_cuda_build(index, "2.14.1+cu126", "9.10.2.21", archs="sm_60")
    wheels.torchvision(index.folder / "cu126", "0.29.1+cu126", "2.14.1")
    plain_torchvision(index.folder, "0.29.2", "cu132")
    wheels.wheel(index.folder / "cu126", "xformers", "0.0.35")
    wheels.wheel(index.folder, "xformers", "0.0.36", requires=["mslk"])
    wheels.wheel(index.folder, "mslk", "0.0.0")
    with api.plan(venv, "cpu-build") as plan:
        arriving = [line.rpartition(" (")[0] for line in plan.plan.details]
    assert {"Replace torchvision 0.29.1 with 0.29.1+cu126", "Replace xformers 0.0.34 with 0.0.35"} <= set(arriving)


def test_a_wheel_of_another_variant_is_refused_before_it_is_staged(index, make_venv, wheel_folder, tmp_path):
    broken = wheels.torchvision(wheel_folder, "0.20.1", "2.5.1", works=False)
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.14.1+cpu"), broken)
    for folder in (index.folder, tmp_path / "mine"):
        plain_torchvision(folder, "0.29.2", "cu132")
    with pytest.raises(Refused, match=r"0\.29\.2, is a cu132 build, and cpu is needed"):
        fix(venv, "companion-mismatch")
    plain_torchvision(tmp_path / "mine", "0.29.1", "cpu")
    fix(venv, "companion-mismatch", choice=2, source=tmp_path / "mine")
    assert versions(venv)["torchvision"] == "0.29.1"


@on_linux
def test_the_next_build_is_tried_when_one_cannot_be_completed(radeon, index, cpu_venv):
    wheels.torch(index.folder / "rocm7.2", "2.13.0+rocm7.2", requires=["triton-rocm==3.7.0", "early"])
    wheels.wheel(index.folder, "early", "1.0")
    wheels.torch(index.folder / "rocm7.1", "2.13.0+rocm7.1")
    fix(cpu_venv, "cpu-build")
    assert versions(cpu_venv) == {"torch": "2.13.0+rocm7.1"}


@on_linux
def test_pytorchs_rocm_7_14_comes_after_7_2_and_has_its_source_package_built(
    radeon, index, built, make_venv, wheel_folder
):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.14.1+cpu"))
    wheels.torch(index.folder / "rocm7.14", "2.14.1+rocm7.14", requires=["rocm[libraries,device-all]==7.14.*"])
    publish_rocm(index.folder / "rocm7.14", "7.14.0")
    assert api.check(venv, "quick").alarms[0].fixes[0].action.builds[:2] == ("2.14.1+rocm7.2", "2.14.1+rocm7.14")
    fix(venv, "cpu-build")
    libraries = dict.fromkeys(("rocm", "rocm-sdk-libraries", "rocm-sdk-device-gfx1100"), "7.14.0")
    assert versions(venv) == {"torch": "2.14.1+rocm7.14", **libraries}


@on_linux
def test_amds_build_and_its_companions_are_repaired_from_amds_index_with_no_code_run(
    amd, amds_venv, wheel_folder, built
):
    amds_venv.install(wheels.torchvision(wheel_folder, "0.29.0", "2.14.0", works=False))
    amds_venv.install(wheels.wheel(wheel_folder, "torchaudio", "2.9.0", requires=["torch==2.9.0"], files={}))
    (amds_venv.site / "torch/nested/module.py").unlink()
    assert not api.check(amds_venv, "quick").alarms[0].fixes[0].runs_code
    fix(amds_venv, "install-damaged")
    fix(amds_venv, "companion-mismatch")
    assert all(
        (amds_venv.site / "torch" / file).exists() for file in ("nested/module.py", ".kpack/torch_gfx1100.kpack")
    )
    assert versions(amds_venv).items() >= {"torchvision": f"0.28.0+{AMD}", "torchaudio": f"2.11.0.2+{AMD}"}.items()
    assert not built.exists()
    assert not (amds_venv.site / "stranger.py").exists()


@pytest.mark.wine
@pytest.mark.skipif(not wheels.WINDOWS, reason="on Linux, PyTorch has builds for a Radeon")
def test_on_windows_a_cpu_build_beside_a_radeon_gives_way_to_amds_with_that_chips_code(amd, radeon, cpu_venv, built):
    asked = []
    fix(cpu_venv, "cpu-build", confirm_download=lambda offer: asked.append((offer.steps[-1], built.exists())) or True)
    assert [("runs AMD's code" in step, had_run) for step, had_run in asked] == [(True, False)]
    libraries = dict.fromkeys(("rocm", "rocm-sdk-libraries", "rocm-sdk-device-gfx1100"), "10.0.0")
    assert versions(cpu_venv) == {**dict.fromkeys(("torch", "amd-torch-device-gfx1100"), f"2.13.0+{AMD}"), **libraries}
    assert not (cpu_venv.site / "stranger.py").exists()


@on_linux
def test_the_terminal_asks_before_that_code_runs_even_in_a_dry_run(amd, index, make_venv, wheel_folder, built):
    write_settings(amd_index=f"{index.url}/rocm-rel-7.2.1/")
    wheels.torch(index.folder / "rocm-rel-7.2.1", "2.9.1+rocm7.2.1", requires=["rocm[libraries]==7.2.1"])
    publish_rocm(index.folder / "rocm-rel-7.2.1", "7.2.1")
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.9.1+rocm7.2.1"))
    (venv.site / "torch/nested/module.py").unlink()
    assert "runs AMD's code on this PC" in cli("fix", venv, "install-damaged", "--dry-run", answer="n\n", expect=1).out
    assert not built.exists()
    assert "Add rocm 7.2.1" in cli("fix", venv, "install-damaged", "--dry-run", answer="y\n", expect=0).out
    assert built.exists()


@on_linux
def test_an_upgrade_stays_with_amds_builds_and_the_installed_chips(amd, amds_venv):
    amds_torch(amd, "2.14.0")
    with api.plan_upgrade(amds_venv) as plan:
        api.apply(plan)
    of_torch = {name: version for name, version in versions(amds_venv).items() if "torch" in name}
    assert of_torch == dict.fromkeys(("torch", "amd-torch-device-gfx1100"), f"2.14.0+{AMD}")


def test_a_home_made_build_is_said_to_have_no_index(index, make_venv, wheel_folder):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.8.0a0+gitfc14c65"))
    (venv.site / "torch/nested/module.py").unlink()
    with pytest.raises(Refused, match="knows no index for gitfc14c65 builds"):
        fix(venv, "install-damaged")


@pytest.mark.parametrize(
    ("variant", "installed", "address"),
    [
        ("rocm10.0.0", [], "stable.repo.amd.com/rocm/whl-next/"),
        ("rocm7.14.0", ["rocm-sdk-libraries"], "repo.amd.com/rocm/whl-multi-arch/"),
        ("rocm7.12.0", ["rocm-sdk-libraries-gfx120x-all"], "repo.amd.com/rocm/whl/gfx120X-all/"),
        ("rocm7.10.0a20251024", ["rocm-sdk-libraries-gfx1151", "x"], "rocm.nightlies.amd.com/v2/gfx1151/"),
        ("rocm10.1.0a20260823", [], "nightly.repo.amd.com/rocm/whl-next/"),
        ("rocmsdk20260116", ["rocm-sdk-libraries-custom"], "repo.radeon.com/rocm/windows/rocm-rel-7.2/"),
        *((variant, [], None) for variant in ("rocm7.14", "rocm10.0", "rocm6.2.4", "rocm7.2.1.lw.gitff65f5bc")),
    ],
)
def test_each_of_amds_variants_has_its_address(variant, installed, address):
    assert amd_builds.indexes(variant, installed)[:1] == ([f"https://{address}"] if address else [])


def test_a_constraint_of_the_users_is_named_and_not_taken_for_a_missing_release(index, cpu_venv, tmp_path, monkeypatch):
    wheels.wheel(index.folder, "numpy", "2.0")
    (tmp_path / "held.txt").write_text("numpy<2\n")
    monkeypatch.setenv("PIP_CONSTRAINT", (tmp_path / "held.txt").as_uri())
    with pytest.raises(Refused, match=r"Found no numpy==2\.0 that the constraint numpy<2 in your pip settings"):
        sources.Index(cpu_venv.environment, tmp_path, Progress(), "").fetch(Requirement("numpy==2.0"))
    with pytest.raises(sources.NotAvailable, match=r"index has no numpy==1\.5"):
        sources.Index(cpu_venv.environment, tmp_path, Progress(), "").fetch(Requirement("numpy==1.5+cu130"))
