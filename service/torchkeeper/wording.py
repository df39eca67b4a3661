"""Numbers, kernels and changes as a hobbyist would say them."""

from collections.abc import Sequence
from datetime import datetime, timezone

from torchkeeper.model import Change, Shift

KERNEL_LABELS = {
    "matmul-fp16": "matrix maths (fp16)",
    "matmul-bf16": "matrix maths (bf16)",
    "matmul-fp32": "matrix maths (fp32)",
    "conv2d-unet": "UNet convolution",
    "conv2d-unet-nhwc": "UNet convolution (channels last)",
    "conv2d-vae": "VAE convolution",
    "conv2d-vae-fp32": "VAE convolution (fp32)",
    "conv2d-upscaler": "upscaler convolution",
    "conv3d-video": "video convolution",
    "attention": "attention",
    "copy-device": "memory copy",
    "copy-to-device": "upload to the card",
    "launch": "starting small operations",
    "allocation": "memory allocation",
}


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")


def kernel_label(name: str) -> str:
    return KERNEL_LABELS.get(name, name)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    value = seconds / scale
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.1f} {unit}"


def size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def to_download(count: int | None) -> str:
    """What follows a fix's summary."""
    return f" (about {size(count)} to download)" if count else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int = 3) -> str:
    shown = [*items[:most], f"{len(items) - most} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def one_line(text: str, most: int = 300) -> str:
    flat = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: most * 4]).split())
    return flat if len(flat) <= most else flat[: most - 3] + "..."


def shift_line(shift: Shift) -> str:
    factor = f"{shift.ratio:.1f}x slower" if shift.ratio >= 1 else f"{1 / shift.ratio:.1f}x faster"
    return f"{kernel_label(shift.kernel)}: {duration(shift.before_s)} -> {duration(shift.after_s)} ({factor})"


def change_line(change: Change) -> str:
    name, before, after = change.name, change.before, change.after
    if change.kind == "variable":
        return f"{name} is no longer set" if after is None else f"{name} was set to {after or 'nothing'}"
    if change.kind == "startup-file":
        return f"the start-up file {name} was {'removed' if after is None else 'changed' if before else 'added'}"
    if change.kind == "library":
        return f"{name} is no longer loaded" if after is None else f"{name} now loads from {after}"
    if change.kind == "hook":
        return f"torchkeeper {'now' if after else 'no longer'} loads {name} first"
    if before is None:
        return f"{name} {after} was installed"
    return f"{name} was removed" if after is None else f"{name} changed from {before} to {after}"
