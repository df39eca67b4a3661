"""Programs that install and start apps, and what they do to the variables.

Sources: Settings.cs, ComfyWindowsRocmProfile.cs and RocmPackageHelper.cs in LykosAI/StabilityMatrix; kernel/shell.js
and kernel/environment.js in pinokiocomputer/pinokiod.
"""

from dataclasses import dataclass, field

from torchkeeper.knowledge.apps import comfyui
from torchkeeper.knowledge.apps.settings import ChipSetting


@dataclass(frozen=True)
class Launcher:
    name: str
    drops: str | None = None  # a pattern for the variables that it does not hand down
    sets: dict[str, str] = field(default_factory=dict)
    # For each app, with a ROCm torch on Windows. All that fit apply, beneath what the user set in the launcher.
    windows_rocm: dict[str, tuple[ChipSetting, ...]] = field(default_factory=dict)


STABILITY_MATRIX = Launcher(
    "Stability Matrix",
    windows_rocm={
        "comfyui": (
            ChipSetting(r"gfx(90[06]|10[13]|11[05]|120)", {"MIOPEN_FIND_MODE": "2"}),
            ChipSetting(r"gfx(11[05]|120)", {comfyui.MIOPEN_SWITCH: "1"}),
        )
    },
)
PINOKIO = Launcher("Pinokio", drops=r"CUDA.*|PYTHONPATH", sets={"PYTHONNOUSERSITE": "1"})
