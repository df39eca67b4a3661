"""torch needs a later CUDA major version than the driver has."""

from torchkeeper.diagnose.offers.build import fitting_builds, install_build
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules import gpu_use, kernel_coverage
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.architectures import driver_floor, driver_runs
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    hardware = facts.hardware
    if fact_queries.backend(facts) not in ("cuda", None) or facts.fingerprint.zluda:
        return PASS
    line = fact_queries.known_line(facts, "driver-too-old")
    if gpu_use.is_declined(facts) or (gpu_use.is_available(facts) and not line):
        return PASS  # NVIDIA's forward-compatibility package makes an old driver work on data-centre cards
    cuda = torch.cuda if torch else None
    runs = driver_runs(cuda, hardware, facts.platform) if cuda and hardware else None
    # Without any driver, CUDA gives the same "insufficient" error.
    is_reported = line and (facts.log or (hardware and hardware.driver))
    if runs is not False and not is_reported:
        return PASS if runs else UNKNOWN
    floor = driver_floor(cuda, facts.platform) if cuda else None
    update = manual(
        "Update the NVIDIA driver",
        f"Install driver {floor.partition('.')[0]} or later." if floor else "Install the newest driver for your card.",
        "On Windows use the NVIDIA app or https://www.nvidia.com/drivers; on Linux, your system's package manager.",
    )
    builds = fitting_builds(facts, fact_queries.torch_card(facts)) if runs is False else []
    fixes = [install_build(facts, builds)] if builds else []
    if not fixes or kernel_coverage.of_torch(facts) != "none":  # no driver helps a build that has dropped the card
        fixes.append(update)
    return Finding(
        "error",
        "The NVIDIA driver is too old for this torch",
        "torch cannot use the card: the app fails, or runs very slowly on the CPU.",
        nonempty(
            f"torch is built for CUDA {cuda}, which needs driver {floor} or later." if floor else None,
            f"The driver is {hardware.driver}." if hardware and hardware.driver else None,
            line,
        ),
        tuple(fixes),
        basis=f"{cuda} {hardware and hardware.driver}",
        covers=(*NO_GPU, "arch-unsupported", "ptx-jit", "cudnn-incompatible"),
    )


RULE = Rule("driver-too-old", judge, restorable=True)
