"""Reads a command line of pip or uv."""

from __future__ import annotations

import os
import re
from typing import Mapping, NamedTuple, Sequence
from urllib.parse import unquote

_VALUED = """
    abi all-releases allow-insecure-host build-constraint build-constraints cache-dir cert client-cert color
    config-file config-setting config-settings config-settings-package constraint constraints default-index directory
    editable exclude exclude-newer exclude-newer-package excludes exists-action extra extra-index-url find-links
    fork-strategy global-option group implementation index index-strategy index-url install-option keyring-provider
    link-mode log no-binary no-build-isolation-package no-editable-package no-sources-package only-binary only-final
    output-format override overrides platform prefix prerelease prerelease-package progress-bar project proxy python
    python-platform python-version refresh-package reinstall-package report requirement requirements
    requirements-from-script resolution resume-retries retries root root-user-action src target timeout torch-backend
    trusted-host upgrade-group upgrade-package upgrade-strategy uploaded-prior-to use-deprecated use-feature
""".split()  # noqa: SIM905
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
    if found is None:
        return None
    return "pip" if found[1] else "uv"


def last_name(place: str) -> str:
    """The end of a path or an address, without the password or the query that an address may hold."""
    place = re.sub(r"^.*?://(.*@(?=[^/]*/))?[^/]*", "", re.split(r"[?#]", place)[0])
    return re.sub(r"[^\w.+-].*", "", unquote(re.split(r"[/\\]", place.rstrip("/\\"))[-1])) or "..."


def _release(version: str, length: int = 6) -> tuple[int, ...]:
    found = re.match(r"\d+(\.\d+)*", version)
    return (*map(int, found[0].split(".") if found else ()), *[0] * length)[:length]


def _allows(limit: str, version: str) -> bool:
    """False too for what is more than a plain range, such as one exact release."""
    found = re.fullmatch(r"(>=|<=|~=|!=|==|>|<)(\d+(?:\.\d+)*)(\.\*)?", limit)
    if found is None or not re.fullmatch(r"[\d.]+(\+.*)?", version):
        return False
    sign, named = found[1], found[2]
    length = named.count(".") + 1
    if found[3]:
        return (_release(version, length) == _release(named, length)) == (sign == "==")
    have, wanted = _release(version), _release(named)
    if sign == "~=":
        return have >= wanted and have[: length - 1] == wanted[: length - 1]
    return {
        ">=": have >= wanted,
        "<=": have <= wanted,
        ">": have > wanted,
        "<": have < wanted,
        "!=": have != wanted,
    }.get(sign, False)


class Wish(NamedTuple):
    name: str
    limits: str  # its versions; "@" for a wheel or an address
    shown: str

    def wants_other_than(self, version: str | None) -> bool:
        """A bare name is met by the release that is installed, and so is a range that holds it."""
        return bool(self.limits) and not (version and all(_allows(each, version) for each in self.limits.split(",")))


def _wish(word: str) -> Wish:
    archive, plain = _ARCHIVE.fullmatch(last_name(word)), _REQUIREMENT.fullmatch(word.strip())
    if plain and (plain[3] or not archive):
        limits = "@" if (plain[3] or "").startswith("@") else (plain[3] or "").replace(" ", "")
        return Wish(canonical(plain[1]), limits, plain[1] + limits.replace("@", " @ ..."))
    named = archive or re.search(r"#egg=([\w.-]+)", word)
    return Wish(canonical(named[1]) if named else "", "@", last_name(word))


def text_of(file: str) -> str:
    """A requirements or lock file, for the names and versions in it. Without its NULs, UTF-16 has those too."""
    if not os.path.isfile(file):
        return ""
    with open(file, "rb") as stream:
        return stream.read(20_000_000).replace(b"\0", b"").decode("ascii", "ignore")


def wishes_in(file: str) -> list[Wish]:
    lines = (re.sub(r"(^|\s)(#|--).*", "", line).strip() for line in text_of(file).splitlines()[:2000])
    return [_wish(line[:1000]) for line in lines if line and not line.startswith("-")]


class Command(NamedTuple):
    tool: str
    verb: str  # install, uninstall or sync
    after_verb: int  # an index into the arguments
    wishes: list[Wish]
    options: list[tuple[str, str]]  # by their long names
    given: list[str]  # the wishes as they were typed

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

    @property
    def lock_files(self) -> list[str]:
        named = self.files
        if self.verb == "sync":
            named += self.given
        return [file for file in named if re.fullmatch(r"pylock\.([^.]+\.)?toml", os.path.basename(file))]

    def asked_outright(self, installed: Mapping[str, str]) -> set[str]:
        """The packages of which it asks for another release than the installed one."""
        singled_out = map(_wish, self.values("upgrade-package", "reinstall-package"))
        is_any_enough = self.renews or self.verb == "uninstall"
        named = (wish for wish in self.wishes if is_any_enough or wish.wants_other_than(installed.get(wish.name)))
        return {wish.name for wish in (*singled_out, *named)}

    def redacted(self) -> str:
        """Only what cannot be a secret: packages, versions, the names of files, and options without their values."""
        words = ["uv pip" if self.tool == "uv" else self.tool, self.verb]
        for name, value in self.options:
            words.append(f"--{name}")
            if value:
                words.append(last_name(value) if value in self.files else "...")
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
            if name in _VALUED and not has_value:
                _, value = next(words, (0, ""))
            if re.fullmatch(r"[a-z-]+", name):
                options.append((name, value))
        elif word.startswith("-"):
            for end, letter in enumerate(word[1:], 2):
                if _SHORT.get(letter) in _VALUED:
                    options.append((_SHORT[letter], word[end:].lstrip("=") or next(words, (0, ""))[1]))
                    break
                if letter in _SHORT:
                    options.append((_SHORT[letter], ""))
        else:
            plain.append((place, word))
    if tool == "uv":
        if not plain or plain[0][1] != "pip":
            return None
        del plain[0]
    if not plain or plain[0][1] not in ("install", "uninstall", "sync"):
        return None
    (after_verb, verb), *rest = plain
    return Command(tool, verb, after_verb, [_wish(word) for _, word in rest], options, [word for _, word in rest])
