"""Keeps OpenSSL, a tenth of the idle service's memory, unloaded until there are large files to hash.

hashlib and hmac fall back on Python's own hashes without it, which give the same results more slowly.
"""

import importlib
import importlib.util
import sys

_BINDING = "_hashlib"


def put_off() -> None:
    """Call it before anything imports hashlib. A Python that was built without its own hashes is left alone."""
    has_own = importlib.util.find_spec("_md5") and any(map(importlib.util.find_spec, ("_sha2", "_sha256")))
    if has_own and _BINDING not in sys.modules:
        sys.modules[_BINDING] = None  # type: ignore[assignment]
        importlib.import_module("hmac")
        del sys.modules[_BINDING]


def load() -> None:
    if _BINDING not in sys.modules:
        importlib.reload(importlib.import_module("hashlib"))
