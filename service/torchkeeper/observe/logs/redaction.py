"""Takes the home folder, the user's name and secrets out of text that is about to be published."""

import contextlib
import getpass
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from torchkeeper import secrets
from torchkeeper.model import digest

# What is published can afford to lose a folder's name that only looks like a token.
_ANY_TOKEN = re.compile(rf"\b{secrets.TOKEN_START}[\w.-]{{12,2000}}")
_ANY_HOME = re.compile(r"(/home/|[\\/]Users[\\/]{1,2})(?:[^\\/:;\"'\n]{1,64}(?=[\\/])|[^\\/:;\"'\s]{1,64})", re.I)
_CARD_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These accounts name nobody, and blanking them would blank the facts.
_COMMON_NAME = re.compile(r"root|user|app|python|(py)?torch|cuda|rocm|nvidia|amd|intel|comfy(ui)?|linux|windows|", re.I)


def _name_pattern(name: str) -> str:
    """A pattern for a user's name.

    A short name also occurs inside ordinary words, and one of a letter or two even between them.
    """
    if len(name) < 3:
        return rf"(?<=[\\/]){re.escape(name)}(?![^\\/\s])"
    return re.escape(name) if len(name) > 6 else rf"(?<![a-z]){re.escape(name)}(?![a-z])"


def redactor(home: str, names: Iterable[str]) -> Callable[[str], str]:
    folders = [re.escape(part) for part in re.split(r"[\\/]+", home.rstrip("\\/"))]
    own_home = re.compile(r"[\\/]{1,2}".join(folders) + r"(?![\w-])", re.I) if len(folders) > 1 else None
    personal = sorted({name for name in names if not _COMMON_NAME.fullmatch(name)}, key=len, reverse=True)

    def redact(text: str) -> str:
        text = _ANY_TOKEN.sub(secrets.HIDDEN, secrets.hide(text))
        text = _ANY_HOME.sub(r"\1USER", own_home.sub("~", text) if own_home else text)
        for name in personal:
            text = re.sub(_name_pattern(name), "USER", text, flags=re.I)
        # Equal ids stay equal, because the rules match cards by them.
        return _CARD_ID.sub(lambda found: digest(found[0])[:6], text)

    return redact


def for_this_user() -> Callable[[str], str]:
    home = ""
    names = []
    with contextlib.suppress(RuntimeError):
        home = str(Path.home())
        names.append(Path.home().name)
    with contextlib.suppress(ImportError, KeyError, OSError):
        names.append(getpass.getuser())
    return redactor(home, names)
