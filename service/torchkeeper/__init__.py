"""Watches PyTorch installs, says what broke or got slower, and fixes it. Programs use `torchkeeper.api`."""

from torchkeeper import _moved

__version__ = "0.1.0"

_moved.install()
