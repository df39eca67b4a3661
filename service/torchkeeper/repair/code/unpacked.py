"""Takes back a zip from the registry, a plain folder or a single file, from the restore point's copies."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from torchkeeper.errors import Unworkable
from torchkeeper.model import SavedCode
from torchkeeper.observe.code import code_files
from torchkeeper.observe.code.places import Place
from torchkeeper.repair.code import checkouts
from torchkeeper.repair.code.checkouts import Checkout
from torchkeeper.repair.code.file_changes import File
from torchkeeper.repair.code.store import Manifest, Store
from torchkeeper.system import files
from torchkeeper.wording import one_line

_DAMAGED = "the restore point's copy of its code is damaged"
_LONGEST_UNPACKING_NS = 120 * 10**9


def whole_manifest(copies: Store, earlier: SavedCode) -> Manifest:
    """With the files of its submodules."""
    found: Manifest = {}
    for saved in earlier.folders:
        manifest = copies.manifest(saved.manifest)
        if manifest is None:
            raise Unworkable(_DAMAGED)
        found |= {posixpath.join(saved.below, path): file for path, file in manifest.items()}
    return found


def saved_files(copies: Store, manifest: Manifest, paths: Iterable[str]) -> dict[str, File]:
    """Without those that were too large to be copied."""
    found = {}
    for path in paths:
        if manifest[path].content is None:
            continue
        file = checkouts.saved_file(copies, manifest[path])
        if file is None or not code_files.is_safe(path):
            raise Unworkable(_DAMAGED)
        found[path] = file
    return found


def _as_unpacked(folder: Path) -> set[str] | None:
    """The files that nobody has written since a node manager did, which goes through its list and writes that last.

    None where their times do not tell, as when a tool has kept those of the archive.
    """
    times = {path: found[1] for path in code_files.tracked(folder) if (found := files.signature(folder / path))}
    end = times.get(code_files.TRACKING, 0)
    latest = end - _LONGEST_UNPACKING_NS
    if 2 * sum(written < latest for written in times.values()) >= len(times):
        return None
    found_so = set()
    for path, written in times.items():
        if latest <= written <= end:  # an older one was copied back from the user's own backup
            found_so.add(path)
            latest = written
    return found_so


def reversal_of(copies: Store, place: Place, earlier: SavedCode, only_edits: bool) -> Checkout:
    top = files.extended(place.folder)
    manifest = whole_manifest(copies, earlier)
    is_from_registry = code_files.kind_of(place) == "registry"
    of_the_update = _as_unpacked(top) if is_from_registry else None
    if only_edits:
        differing, added = checkouts.edited_source(top, manifest), set()
    else:
        differing, added = (
            checkouts.differing(top, manifest, manifest),
            set(code_files.without_git(place)) - manifest.keys(),
        )
        if earlier.version.kind == "folder":  # its other files were there too, and are not held
            added = {path for path in added if code_files.is_source(path) or path == code_files.TRACKING}
        if earlier.version.kind == "registry":  # for their times, by which the next edit is told
            differing |= manifest.keys() & (of_the_update or set())

    def is_the_users_data(path: str) -> bool:
        """Such as an edited wildcard. Whether the update touched it cannot be told, so it stays."""
        if code_files.is_source(path) or not os.path.lexists(top / path):
            return False
        return not is_from_registry or (of_the_update is not None and path not in of_the_update)

    paths = {path for path in checkouts.within_reach(place.folder, differing | added) if not is_the_users_data(path)}
    wanted = {**dict.fromkeys(paths & added), **saved_files(copies, manifest, paths & differing)}
    found = Checkout([checkouts.changes_for(place.folder, place, wanted, (of_the_update or set()).__contains__)])
    if is_from_registry and earlier.version.kind == "git":
        name = one_line(place.name, 80)
        found.cautions.append(
            f"{name} was a git clone then, and becomes a plain folder. To update it, install it again"
        )
    return found
