"""Watches PyTorch installs, says what broke or got slower, and fixes it."""

__version__ = "0.1.0"
