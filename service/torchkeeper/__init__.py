"""Watches PyTorch installs, says what broke or got slower, and fixes it. Programs use `torchkeeper.api`."""

__version__ = "0.2.0"
