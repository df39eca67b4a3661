"""Offers to switch nodes off or on."""

from collections.abc import Sequence

from torchkeeper.model import Fix, SwitchNodes
from torchkeeper.wording import part_names


def switch_off(parts: Sequence[str]) -> Fix:
    them = "them" if len(parts) > 1 else "it"
    step = f"Anything that uses {them} stops working until you switch {them} on again. No file is deleted."
    return Fix(
        SwitchNodes(tuple(parts), False), f"Switch {part_names(parts, 3)} off", "ask", (step,), parts=tuple(parts)
    )


def switch_on(parts: Sequence[str]) -> Fix:
    return Fix(SwitchNodes(tuple(parts), True), f"Switch {part_names(parts, 3)} on", "safe")
