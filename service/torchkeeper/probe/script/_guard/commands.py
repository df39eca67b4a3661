"""Reads a command line of pip or uv."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence
from urllib.parse import unquote

_VALUED = """abi allow-insecure-host build-constraint build-constraints cache-dir cert client-cert color config-file
    config-setting config-settings constraint constraints default-index directory editable exclude-newer exists-action
    extra extra-index-url find-links global-option group implementation index index-strategy index-url install-option
    keyring-provider link-mode log no-binary no-build-isolation-package only-binary override overrides platform prefix
    prerelease progress-bar project proxy python python-platform python-version refresh-package reinstall-package report
    requirement requirements resolution resume-retries retries root root-user-action src target timeout torch-backend
    trusted-host upgrade-package upgrade-strategy uploaded-prior-to use-deprecated use-feature""".split()  # noqa: SIM905
_REINSTALLS = ("force-reinstall", "ignore-installed", "reinstall")
# The others are here because they begin like an option that takes a value.
_SWITCHES = ("upgrade", *_REINSTALLS, "dry-run", "pre", "refresh", "user", "no-build", "no-build-isolation")
_SHORT = {
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "t": "target",
    "i": "index-url",
    "f": "find-links",
    "C": "config-settings",
    "p": "python",
    "P": "upgrade-package",
    "b": "build-constraint",
    "U": "upgrade",
    "I": "ignore-installed",
    "q": "quiet",
    "y": "yes",
}
_PIP = r"pip[\d.]*(-script\.py|\.exe|\.pyz)?|pip[./\\]__main__(\.py)?|__pip-runner__\.py"
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*) *(\[[\w, .-]*\])? *([<>=!~][\w<>=!~.,*+ -]*|@.*)?(;.*)?")
_ARCHIVE = re.compile(r"(\w[\w.-]*?)-\d.*\.(whl|tar\.gz|zip)")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def tool_of(program: str) -> str | None:
    """From a script's path or a module's name."""
    found = re.search(rf"(?:^|[/\\]|^-\w*m)(?:({_PIP})|uv(\.exe)?)$", program, re.IGNORECASE)
    return None if found is None else "pip" if found[1] else "uv"


def last_name(place: str) -> str:
    """The end of a path or an address, without the password or the query that an address may hold."""
    place = re.sub(r"^.*?://(.*@(?=[^/]*/))?[^/]*", "", re.split(r"[?#]", place)[0])
    return re.sub(r"[^\w.+-].*", "", unquote(re.split(r"[/\\]", place.rstrip("/\\"))[-1])) or "..."


class Wish(NamedTuple):
    name: str
    is_specific: bool  # it names a version, a wheel or an address
    shown: str


def _wish(word: str) -> Wish:
    archive, plain = _ARCHIVE.fullmatch(last_name(word)), _REQUIREMENT.fullmatch(word.strip())
    if plain and (plain[3] or not archive):
        versions = plain[3] or ""
        shown = " @ ..." if versions.startswith("@") else versions.replace(" ", "")
        return Wish(canonical(plain[1]), bool(versions), plain[1] + shown)
    named = archive or re.search(r"#egg=([\w.-]+)", word)
    return Wish(canonical(named[1]) if named else "", True, last_name(word))


class Command(NamedTuple):
    tool: str
    verb: str  # install, uninstall or sync
    after_verb: int  # an index into the arguments
    wishes: list[Wish]
    options: list[tuple[str, str]]  # by their long names

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    @property
    def files(self) -> list[str]:
        return self.values("requirement", "requirements")

    @property
    def reinstalls(self) -> bool:
        return bool(self.values(*_REINSTALLS))

    @property
    def renews(self) -> bool:
        """Whether it replaces packages that would do."""
        return self.reinstalls or bool(self.values("upgrade"))

    @property
    def has_unnamed_project(self) -> bool:
        """Whether it installs a folder or a repository, whose package has a name only once it is built."""
        return any(not wish.name for wish in self.wishes) or bool(self.values("editable"))

    def asked_outright(self) -> set[str]:
        """The packages of which it asks for another release. A bare name is met by the one that is installed."""
        singled_out = map(_wish, self.values("upgrade-package", "reinstall-package"))
        named = (wish for wish in self.wishes if wish.is_specific or self.renews or self.verb == "uninstall")
        return {wish.name for wish in (*singled_out, *named)}

    def redacted(self) -> str:
        """Only what cannot be a secret: packages, versions, the names of files, and options without their values."""
        words = [self.tool + " pip" * (self.tool == "uv"), self.verb]
        for name, value in self.options:
            words += [f"--{name}", *([last_name(value) if value in self.files else "..."] if value else [])]
        return " ".join([*words, *(wish.shown for wish in self.wishes)])[:500]


def _long_name(tool: str, given: str) -> str:
    """pip takes any beginning of an option's name, and ComfyUI-Manager writes --force."""
    known = (*_SWITCHES, *_VALUED)
    if tool == "uv" or given in known:
        return given
    return next((name for name in known if len(given) > 2 and name.startswith(given)), given)


def read(tool: str, arguments: Sequence[str]) -> Command | None:
    """None unless it installs or removes packages."""
    plain: list[tuple[int, str]] = []
    options: list[tuple[str, str]] = []
    words = enumerate(arguments, 1)
    for place, word in words:
        if word == "--":
            plain += words
        elif word.startswith("--"):
            given, has_value, value = word[2:].partition("=")
            name = _long_name(tool, given)
            value = next(words, (0, ""))[1] if name in _VALUED and not has_value else value
            options += [(name, value)] if re.fullmatch(r"[a-z-]+", name) else []
        elif word.startswith("-"):
            for end, letter in enumerate(word[1:], 2):
                if _SHORT.get(letter) in _VALUED:
                    options.append((_SHORT[letter], word[end:].lstrip("=") or next(words, (0, ""))[1]))
                    break
                options += [(_SHORT[letter], "")] if letter in _SHORT else []
        else:
            plain.append((place, word))
    if tool == "uv":
        plain = plain[1:] if [word for _, word in plain[:1]] == ["pip"] else []
    if not plain or plain[0][1] not in ("install", "uninstall", "sync"):
        return None
    (after_verb, verb), *rest = plain
    return Command(tool, verb, after_verb, [_wish(word) for _, word in rest], options)
