"""Finds the environment that a user means, and edits the list of those that the service watches."""

from torchkeeper.workflows.watching import (
    discover,
    in_folder,
    note_found,
    resolve,
    set_paused,
    torch_version,
    unwatch,
    watch,
)

__all__ = ["discover", "in_folder", "note_found", "resolve", "set_paused", "torch_version", "unwatch", "watch"]
