"""The renames of a change, forward and back.

Both look at where the files are, not at a count of steps done, so either can be run again after a crash. Packages'
records leave first and arrive last: whatever an installer finds listed after a crash is whole.
"""

import os
import posixpath
import re
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchkeeper.model import Environment, Move
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.repair.transaction import moves as move_plans
from torchkeeper.repair.transaction.journal import ChangeFolder, Journal, seal
from torchkeeper.system import files, writing

_RECORD = re.compile(r"(?:^|/)(([^/-]+)-[^/]*\.(?:dist|egg)-info)(?:/|$)")


def _package_of(move: Move) -> str | None:
    """The package whose record this is."""
    found = _RECORD.search(move.path)
    return distributions.canonical(found[2]) if found else None


def _record_folders(moves: Sequence[Move]) -> set[str]:
    return {found[1] for move in moves if (found := _RECORD.search(move.path))}


def _has_left(change: ChangeFolder, move: Move) -> bool:
    return move.has_old and os.path.lexists(change.old / move.path)


def _has_arrived(change: ChangeFolder, move: Move) -> bool:
    has_room = not move.has_old or _has_left(change, move)
    return move.has_new and has_room and not os.path.lexists(change.new / move.path)


def has_begun(change: ChangeFolder, moves: Sequence[Move]) -> bool:
    return any(_has_left(change, move) or _has_arrived(change, move) for move in moves)


def _is_done(change: ChangeFolder, move: Move) -> bool:
    return _has_arrived(change, move) if move.has_new else _has_left(change, move)


def _in_order(moves: Sequence[Move]) -> list[tuple[Move, bool]]:
    """Each rename of going forward: the move, and whether this is its arrival."""
    records, others = ([move for move in moves if bool(_package_of(move)) == wanted] for wanted in (True, False))
    steps = [(move, False) for move in records] + [(move, arrives) for move in others for arrives in (False, True)]
    return steps + [(move, True) for move in records]


def _rename(source: Path, target: Path, is_going_back: bool = True) -> None:
    if not target.parent.is_dir():  # an installer removes a folder that it has emptied
        target.parent.mkdir(parents=True)
    writing.rename(source, target, is_going_back)


def _make_room(prefix: Path, change: ChangeFolder, move: Move) -> None:
    if os.path.lexists(prefix / move.path):
        _rename(prefix / move.path, change.in_the_way / secrets.token_hex(4) / move.path)


def _sync_folders(prefix: Path, change: ChangeFolder, moves: Sequence[Move]) -> None:
    for folder in {(root / move.path).parent for move in moves for root in (prefix, change.old, change.new)}:
        if folder.is_dir():
            writing.sync(folder)


def forward(environment: Environment, change: ChangeFolder, moves: Sequence[Move]) -> None:
    prefix = files.extended(environment.prefix)
    for move, arrives in _in_order(moves):
        if arrives and move.has_new and os.path.lexists(change.new / move.path):
            _make_room(prefix, change, move)
            _rename(change.new / move.path, prefix / move.path, is_going_back=False)
        elif not arrives and move.has_old and not _has_left(change, move) and os.path.lexists(prefix / move.path):
            writing.rename(prefix / move.path, change.old / move.path)
    _sync_folders(prefix, change, moves)


def back(environment: Environment, change: ChangeFolder, moves: Sequence[Move]) -> None:
    prefix = files.extended(environment.prefix)
    for move, arrives in reversed(_in_order(moves)):
        live = prefix / move.path
        if arrives and _has_arrived(change, move) and os.path.lexists(live):
            _rename(live, change.new / move.path)
        elif not arrives and _has_left(change, move):
            _make_room(prefix, change, move)
            _rename(change.old / move.path, live)
    _sync_folders(prefix, change, moves)


def _put_back_missing(environment: Environment, packages: Iterable[Distribution], roots: Sequence[Path]) -> None:
    prefix = files.extended(environment.prefix)
    for path in sorted(move_plans.recorded(environment, packages)) if roots else ():
        for root in roots:
            if os.path.isfile(root / path) and not os.path.lexists(prefix / path):
                _rename(root / path, prefix / path)


def put_back_bystanders(environment: Environment, change: ChangeFolder, record: Journal) -> None:
    """Returns the files of packages that were installed into a folder of this change, as NVIDIA's share one."""
    ours = _record_folders(record.plan.moves)
    others = (item for item in distributions.in_folder(environment.site_packages) if item.folder.name not in ours)
    _put_back_missing(environment, others, change.displaced() + [change.new] * bool(record.handled(change.new)))


def overtaken_packages(environment: Environment, change: ChangeFolder, record: Journal) -> set[str]:
    """The change's packages that an installer has worked on since. Going back would mix its install with the old one.

    A package may write into its own folder when it is imported; only an installer rewrites its record. Times
    count here, so that a reinstall of the same version does too.
    """
    prefix, moves, found = files.extended(environment.prefix), record.plan.moves, set()
    for move in moves:
        live, package = prefix / move.path, _package_of(move)
        if package is None:
            continue
        if _has_arrived(change, move):
            expected = record.new_seals.get(move.path)
        else:
            expected = "absent" if _has_left(change, move) else record.old_seals.get(move.path)
        found |= set() if seal(live) == expected else {package}
    names, known = set(map(_package_of, moves)), {*_record_folders(moves), *record.packages_before}
    installed = distributions.in_folder(environment.site_packages)
    found |= {item.name for item in installed if item.name in names and item.folder.name not in known}
    is_on_other_torch = any(seal(prefix / path) != record.new_seals.get(path) for path in record.plan.depends_on)
    return found | {"torch"} if is_on_other_torch else found


def is_rebuilt(environment: Environment, moves: Sequence[Move]) -> bool:
    """Whether the environment has been made anew for another Python, so that the old files have no place."""
    sites = {found[0] for move in moves if (found := re.match(r".*?(site|dist)-packages(?=/)", move.path))}
    return not all(os.path.isdir(environment.prefix / site) for site in sites)


def _owners(
    environment: Environment, change: ChangeFolder, moves: Sequence[Move], also: set[str]
) -> dict[str, set[str]]:
    """For each move's path, the packages that have files there in the old, the new or the present state."""
    site = move_plans.relative(environment, environment.site_packages)
    owners = {move.path: {name} if (name := _package_of(move)) else set[str]() for move in moves}
    names = also.union(*owners.values())
    for folder in (environment.site_packages, change.old / site, change.new / site):
        for item in distributions.in_folder(folder, names.__contains__):
            for path in move_plans.recorded(environment, [item]):
                while path and path not in owners:
                    path = posixpath.dirname(path)
                owners.get(path, set()).add(item.name)
    return owners


def settle_around(environment: Environment, change: ChangeFolder, record: Journal, theirs: set[str]) -> None:
    """Makes the other packages of a half-done swap whole, and moves nothing that holds one of `theirs`."""
    moves = record.plan.moves
    if all(_is_done(change, move) for move in moves):
        return
    owners = _owners(environment, change, moves, theirs)
    free = [move for move in moves if not owners[move.path] & theirs]
    shared = [move for move in moves if owners[move.path] & theirs and owners[move.path] - theirs]
    # A shared folder stays as it is, so the rest must follow it.
    (forward if any(_is_done(change, move) for move in shared) else back)(environment, change, free)
    put_back_bystanders(environment, change, record)
    others = distributions.in_folder(environment.site_packages, lambda name: name not in theirs)
    _put_back_missing(environment, others, [change.old])
