"""Reading the Windows registry. Elsewhere every key is empty."""

import sys
from typing import Any, Literal

Hive = Literal["HKEY_CURRENT_USER", "HKEY_LOCAL_MACHINE"]

if sys.platform == "win32":
    import itertools
    import winreg
    from collections.abc import Callable

    def _enumerate(hive: Hive, path: str, read: Callable[[Any, int], Any]) -> list[Any]:
        found = []
        try:
            with winreg.OpenKey(getattr(winreg, hive), path) as key:
                for index in itertools.count():
                    found.append(read(key, index))
        except OSError:
            pass  # the end of the list, or no such key
        return found

    def values(hive: Hive, path: str) -> dict[str, Any]:
        return {name: value for name, value, _ in _enumerate(hive, path, winreg.EnumValue)}

    def subkeys(hive: Hive, path: str) -> list[str]:
        return _enumerate(hive, path, winreg.EnumKey)

else:

    def values(hive: Hive, path: str) -> dict[str, Any]:
        return {}

    def subkeys(hive: Hive, path: str) -> list[str]:
        return []
