"""Puts the facts of a pasted text together: one set for each torch that it describes."""

import re

from torchkeeper.model import Facts, Fingerprint
from torchkeeper.pasted import build, launch, machine
from torchkeeper.pasted.cleaning import program_output
from torchkeeper.pasted.packages import is_same_torch, read_packages
from torchkeeper.pasted.search import has

_BEGINNING = re.compile(r"Collecting environment information|\[START\] Security scan|venv \"|.{0,200}main\.py(?: -|$)")
_ZLUDA = r"\[ZLUDA\]|--use-zluda|(?i:ComfyUI-Zluda|Using ZLUDA|ZLUDA device detected|\bzluda\.exe)"
_TORCH_VERSION = re.compile(build.RUNNING_TORCH)


def split_by_torch(text: str) -> list[str]:
    """Cuts the text into one part for each torch.

    A thread may show one machine before and after an update, or two machines. Their facts must not mix.
    """
    lines = program_output(text).split("\n")
    cuts, torch, beginning = [0], None, None
    for index, line in enumerate(lines):
        if beginning is None and _BEGINNING.match(line):
            beginning = index
        if stated := _TORCH_VERSION.search(line):
            if torch and not is_same_torch(torch, stated[1]):
                cuts.append(index if beginning is None else beginning)
            torch, beginning = stated[1], None
    return ["\n".join(lines[start:end]) for start, end in zip(cuts, [*cuts[1:], len(lines)], strict=True)]


def read_facts(output: str) -> Facts:
    """The facts in one part from split_by_torch. Whatever it does not state stays unknown."""
    running, platform = build.running_version(output), machine.read_platform(output)
    packages = read_packages(output, running)
    torch = build.read_torch(output, running, packages)
    hardware = machine.read_hardware(output)
    cudnn = build.read_cudnn(output, torch, packages, platform) if torch else None
    return Facts(
        Fingerprint(torch, cudnn, packages, zluda=has(output, _ZLUDA)),
        platform,
        machine.read_python(output),
        launch.read_app(output),
        launch=launch.read_launch(output, hardware.gpus if hardware else ()),
        hardware=hardware,
        log=output,
        origin="log",
    )
