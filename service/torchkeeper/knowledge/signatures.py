"""Reads signatures*.toml: the messages that are known, and the releases at which a name came or went."""

import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

from torchkeeper.knowledge.module_names import package_of
from torchkeeper.knowledge.tables import table
from torchkeeper.model import Stage

_TOPICS = ("memory", "python", "packages", "system", "installs", "jobs", "outside", "symptoms")  # in the order of trial


def compiled(pattern: str) -> re.Pattern[str]:
    """A space also matches a line break, or nothing: consoles wrap long messages, and may lose it there."""
    return re.compile(pattern.replace(" ", r"\s?"), re.IGNORECASE | re.MULTILINE)


@cache
def _key_words(pattern: str) -> tuple[str, ...]:
    """For each of the pattern's alternatives, the longest word that it cannot match without."""
    bare = re.sub(r"\\.|\[(?:\\.|[^\]])*\]", "#", pattern)
    while "(" in bare:
        bare = re.sub(r"\([^()]*\)", "#", bare)
    choices = re.sub(r".(?:\?|\{[\d,]*\})", "#", bare).lower().split("|")
    return tuple(max(re.findall(r"[a-z_]*", choice), key=len) for choice in choices)


def may_match(pattern: str, lowered: str) -> bool:
    """Rules a pattern out far faster than searching for it would."""
    return any(word in lowered for word in _key_words(pattern))


@lru_cache(maxsize=32)
def log_holds(log: str, pattern: str) -> bool:
    """Remembered, as each error of a long log may ask."""
    return re.search(pattern, log, re.MULTILINE) is not None


@dataclass(frozen=True)
class Signature:
    """A row of the table, whose head explains the fields."""

    rule: str
    pattern: str
    source: str
    example: str = ""
    about: str = ""
    says: str = ""
    effect: str = ""
    fixes: tuple[tuple[str, ...], ...] = ()
    within: str = ""
    log: str = ""
    unless: str = ""
    apps: tuple[str, ...] = ()
    quotes: str = ""
    anywhere: bool = False
    follows: bool = False
    is_note: bool = False
    stage: Stage | None = None

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return compiled(self.pattern)

    def search(self, text: str) -> re.Match[str] | None:
        return self._compiled.search(text)

    def fits_log(self, log: str) -> bool:
        return (not self.log or log_holds(log, self.log)) and not (self.unless and log_holds(log, self.unless))

    def first_few(self, text: str) -> list[re.Match[str]]:
        """One match for each thing that the row names."""
        found = {tuple(match.groupdict().values()): match for match in islice(self._compiled.finditer(text), 50)}
        return list(found.values())[:6]


@dataclass(frozen=True)
class Flag:
    """A launch option that cures some errors, or causes them. The head of its table explains the fields."""

    does: str
    apps: tuple[str, ...] = ("comfyui",)
    since: str = ""
    needs: str = ""
    sign: str = ""
    caution: str = ""
    module: str = ""


@dataclass(frozen=True)
class Boundary:
    name: str  # a module, or a module's name
    before: str  # the last release on the other side
    added: str | None = None
    removed: str | None = None
    mended: tuple[tuple[str, str], ...] = ()  # packages that used it, and the release from which each does not
    hint: str = ""  # for a name that no file defines: a text that only the releases with the name hold

    @property
    def package(self) -> str:
        return package_of(self.name) or self.name.partition(".")[0]

    @property
    def requirement(self) -> str:
        """The releases that have the name."""
        return f"{self.package}>={self.added}" if self.added else f"{self.package}<{self.removed}"


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@cache
def rows() -> tuple[Signature, ...]:
    tables = [table("signatures"), *(table(f"signatures.{topic}") for topic in _TOPICS)]
    listed = [row for each in tables for row in each["signature"]]
    return tuple(Signature(**_frozen(row)) for row in listed)


@cache
def flags() -> dict[str, Flag]:
    return {name: Flag(**_frozen(row)) for name, row in table("signatures.flags").items() if name.startswith("--")}


def cures_of_slow_jobs(symptom: str) -> list[str]:
    """Each is "add FLAG" or "drop FLAG", the likeliest first."""
    return list(table("signatures.flags")["slow-jobs"][symptom])


def with_remedy() -> list[Signature]:
    return [row for row in rows() if row.says]


def pattern_of(rule: str, about: str = "") -> str:
    """All the messages that tell a rule the same thing."""
    return "|".join(row.pattern for row in rows() if (row.rule, row.about) == (rule, about) and not row.says) or "(?!)"


@cache
def boundaries() -> dict[str, Boundary]:
    listed = table("signatures.boundaries")["boundaries"].items()
    return {name: Boundary(name, **{**row, "mended": tuple(row.get("mended", {}).items())}) for name, row in listed}
