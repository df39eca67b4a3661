"""Reads which version the app and each node have."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.tables import tomllib
from torchkeeper.model import CodeKind, CodeVersion, Environment, Launch, digest
from torchkeeper.observe.code import code_files, git
from torchkeeper.observe.code.places import Place, places
from torchkeeper.system import files
from torchkeeper.wording import one_line

_OF_GIT = (".git/HEAD", ".git/logs/HEAD", ".git/index", ".git/packed-refs")
_PROJECT = "pyproject.toml"


def stated_version(environment: Environment, place: Place, read: Callable[[str], str]) -> str | None:
    """`read` gives the text of one of its files."""
    code = profile_of(environment.app).code
    if place.is_app:
        if code is None or code.version is None:
            return None
        found = re.search(code.version.pattern, read(code.version.file))
        return one_line(found[1], 40) if found else None
    with contextlib.suppress(tomllib.TOMLDecodeError, KeyError, TypeError, RecursionError):
        return one_line(str(tomllib.loads(read(_PROJECT))["project"]["version"]), 40) or None
    return None


def _signs(place: Place, kind: CodeKind) -> list[str]:
    """The files that an update changes."""
    if kind == "git":
        return [*_OF_GIT, _PROJECT]
    return [code_files.TRACKING, _PROJECT] if kind == "registry" else code_files.without_git(place)


def _with_commit(version: CodeVersion, folder: Path) -> CodeVersion:
    with git.opened(folder) as repository:
        head, index = repository.head(), repository.index()
    inner = []
    for path in code_files.submodules(folder, index):
        with git.opened(folder / path) as repository:
            inner.append((path, repository.head().commit))
    content = digest(inner) if inner else ""
    return replace(
        version, commit=head.commit, made_at=head.made_at, content=content, has_conflicts=None in index.values()
    )


def _read(environment: Environment, place: Place, kind: CodeKind, signs: list[str]) -> CodeVersion:
    stated = stated_version(environment, place, lambda name: files.read_text(place.path / name, 100_000))
    version = CodeVersion(place.part, kind, stated)
    if kind == "git":
        with contextlib.suppress(git.Unreadable):
            return _with_commit(version, place.path)
        return version
    if kind == "registry":  # not by its files, since an edit is no update
        tracking = place.path / code_files.TRACKING
        return replace(version, content=digest(stated or files.signature(tracking), files.checksum(tracking)))
    if kind == "file":
        return replace(version, content=digest(files.checksum(place.path)))
    return replace(version, content=digest([(path, files.checksum(place.path / path)) for path in signs]))


def version_of(environment: Environment, place: Place, known: CodeVersion | None = None) -> CodeVersion:
    kind = code_files.kind_of(place)
    signs = _signs(place, kind)
    folder = str(place.folder)
    stamp = digest(kind, [(path, files.signature(f"{folder}/{path}")) for path in signs])
    has_signs_elsewhere = kind == "git" and any(os.path.isfile(f"{folder}/{name}") for name in (".git", ".gitmodules"))
    if known is None or known.stamp != stamp or has_signs_elsewhere:
        known = _read(environment, place, kind, signs)
    return replace(known, stamp=stamp, is_on=place.is_on)


def versions(environment: Environment, launch: Launch, known: Iterable[CodeVersion] = ()) -> tuple[CodeVersion, ...]:
    """`known` are those of an earlier look."""
    earlier = {version.part: version for version in known}
    return tuple(version_of(environment, place, earlier.get(place.part)) for place in places(environment, launch))
