"""The card is there and the build is right, but torch cannot reach it."""

from torchkeeper.knowledge import derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome, lines

_SIGNS = r"CUDA unknown error|No (CUDA|HIP) GPUs are available|Found no NVIDIA driver|Torch is not able to use GPU"


def judge(facts: Facts) -> Outcome:
    backend, card = derive.backend(facts), derive.torch_card(facts)
    if backend == "cpu" or facts.fingerprint.zluda or (facts.probe and facts.probe.gpu_available):
        return PASS
    line = derive.error_line(facts, _SIGNS)
    unseen = facts.probe is not None and facts.probe.gpu_available is False
    expected = card is not None and (not card.integrated or derive.is_usable(card))
    if not (unseen and expected) and not (line and facts.log):
        return PASS if unseen else UNKNOWN
    steps = ["Restart the PC. After sleep, or a driver update, that is usually all it takes."]
    if backend == "rocm" and facts.platform == "linux":
        steps.append("Check that you are in the groups render and video: run the command groups.")
    steps.append("If that does not help, install the graphics driver again.")
    error = facts.hardware.driver_error if facts.hardware else None
    return Finding(
        "error",
        f"torch cannot reach your {card.name if card else 'graphics card'}",
        "The app stops, or runs very slowly on the CPU.",
        lines("torch reports that no card is available." if unseen else None, line, error and f"The driver: {error}"),
        (offers.manual("Restart the PC", *steps),),
        covers=NO_GPU,
    )
