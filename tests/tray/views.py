"""Views as the service would send them."""

from torchkeeper.protocol.changes import OfferedFix
from torchkeeper.protocol.messages import Entry, Offer, Problem, View

SWAP = Offer(OfferedFix("swap"), "Swap in cuDNN 8.9.7", "safe", download_bytes=700_000_000)


def problem(offer=SWAP, severity="warning", title="cuDNN 8.5 is too old for this card"):
    return Problem("cudnn-outdated", severity, title, "Images take longer.", offer)


def entry(name="ComfyUI", *problems, **fields):
    return Entry(name, name, f"/apps/{name}", checked_at="2026-03-01T12:00:00+00:00", problems=problems, **fields)


def view(*watched, **fields):
    return View(1, "healthy", watched=watched, **fields)
