"""Offers another build of torch, with the libraries and companions that go with it."""

from collections.abc import Sequence

from torchkeeper.diagnose.offers.commands import conda_command, index_options, pip_command, with_conda, with_pip
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.knowledge import amd_builds, fact_queries, releases
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import Facts, Fix, Gpu, Hardware, InstallBuild

_BUILDS_TO_TRY = 12


def install_build(facts: Facts, builds: Sequence[str]) -> Fix:
    steps = (
        f"Download torch {builds[0]} and the matching versions of its libraries and companions.",
        "Swap them in and test them. If anything is worse, the old files come back by themselves.",
    )
    size = releases.download_bytes(builds[0])
    return Fix(InstallBuild(tuple(builds[:_BUILDS_TO_TRY])), f"Install torch {builds[0]}", "ask", steps, size)


def fitting_builds(facts: Facts, gpu: Gpu | None) -> list[str]:
    torch = facts.fingerprint.torch
    if torch is None or gpu is None or facts.platform is None:
        return []
    hardware = facts.hardware or Hardware()
    builds = releases.fitting_builds(torch.version, gpu, hardware, facts.platform, facts.python_version)
    return [build for build in builds if build != torch.version]


def _with_own_python(facts: Facts) -> tuple[str, ...]:
    return (
        "Close the app, and remove the old build:",
        pip_command(facts, "uninstall", "torch", "torchvision", "torchaudio"),
        f"Then run that page's command, with {pip_command(facts)} in place of pip3.",
    )


def right_build(facts: Facts, gpu: Gpu | None) -> Fix:
    builds = fitting_builds(facts, gpu)
    if builds:
        return install_build(facts, builds)
    if gpu and gpu.vendor == "amd":
        return manual(
            "Install a ROCm build of torch made for your card",
            f"AMD publishes builds per chip. Yours is {gpu.gfx or 'not known'}.",
            "Follow the AMD section of your app's install guide.",
        )
    steps = [
        "Update your graphics driver, then pick a build at https://pytorch.org/get-started/locally/.",
        "For a card older than the RTX 20 series, choose CUDA 12.6 or lower; for an RTX 50, 12.8 or higher.",
    ]
    if facts.pasted and facts.pasted.python:
        steps += _with_own_python(facts)
    return manual("Install a torch build that fits your card and driver", *steps)


def build_command(facts: Facts, build: str) -> str:
    companions: list[str] = [name for name in ("torchvision", "torchaudio") if name in facts.fingerprint.packages]
    if facts.app and facts.is_from_log and not companions:  # a start-up log lists no packages
        companions = list(profile_of(facts.app).companions)
    extras = ""
    if amd_builds.is_amds(variant_of(build)) and (chips := fact_queries.amd_chips(facts)):
        extras = "[" + ",".join(f"device-{chip}" for chip in chips) + "]"
    wanted = [f"torch{extras}=={build}"]
    wanted += [name + extras if name == "torchvision" else name for name in companions]
    return pip_command(facts, "install", "--upgrade", *wanted, *index_options(facts, variant_of(build)))


def by_hand(facts: Facts, fix: Fix, build: str) -> Fix:
    command = build_command(facts, build)
    if conda := conda_command(facts, "remove"):
        return with_conda(fix, f"{conda} pytorch", command)
    return with_pip(facts, fix, command)
