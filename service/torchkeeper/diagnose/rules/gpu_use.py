"""Shared by the rules about reaching the card: whether torch does, and whether the user wants it to."""

from torchkeeper.knowledge import app_options, fact_queries
from torchkeeper.model import Facts


def is_declined(facts: Facts) -> bool:
    """The app was told to use the CPU, or uses DirectML, which runs on a CPU build."""
    has_option = not app_options.OTHER_DEVICE.isdisjoint(facts.launch.app_options)
    return has_option or "torch-directml" in facts.fingerprint.packages


def is_available(facts: Facts) -> bool | None:
    """What torch.cuda.is_available() said, in the probe or in pasted text."""
    if facts.probe:
        return facts.probe.gpu_available
    if fact_queries.error_line(facts, r'CUDA[ _]available"?: "?False') and fact_queries.backend(facts) != "xpu":
        return False
    if fact_queries.error_line(facts, r'(CUDA|XPU)[ _]available"?: "?True|Device: (cuda|xpu):\d'):
        return True
    return None
