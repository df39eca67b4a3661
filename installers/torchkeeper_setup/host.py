"""Picks the module for this operating system. Both have the same functions."""

import sys

if sys.platform == "win32":
    from .windows import integration as host
    from .windows import processes
else:
    from .linux import integration as host
    from .linux import processes

__all__ = ["host", "processes"]
