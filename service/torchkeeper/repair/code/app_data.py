"""What has to move with the app's code: a database that older code could not open, and its updater's marker."""

import os
import posixpath
from pathlib import Path

from torchkeeper.knowledge.apps.profile import Code, Database
from torchkeeper.observe.code import database
from torchkeeper.repair.code import file_changes, store
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.repair.code.store import Store
from torchkeeper.repair.transaction.moves import with_parents
from torchkeeper.system import files

_LARGEST_BACKUP = 500_000_000


def _known_afterwards(of_app: FileChanges, migrations: str) -> set[str]:
    scripts = {path: file.content for path, file in of_app.arriving.items() if posixpath.dirname(path) == migrations}
    for entry in files.entries(of_app.folder / migrations):
        path = f"{migrations}/{entry.name}"
        if path not in scripts and of_app.leaving.isdisjoint(with_parents([path])):
            scripts[path] = files.first_bytes(Path(entry.path), 100_000)
    return database.revisions_in(scripts.values())


def database_changes(
    copies: Store, kept: Database, of_app: FileChanges, saved_revision: str | None
) -> FileChanges | None:
    """Sets a newer database aside. With no older one to put in its place, the app makes one."""
    file = files.real(of_app.folder / kept.file)
    revision, known = database.revision(file), _known_afterwards(of_app, kept.migrations)
    if revision is None or revision in known:
        return None
    names = {file.name + ending for ending in ("", *database.SIDE_ENDINGS) if os.path.lexists(f"{file}{ending}")}
    changes = FileChanges(file.parent, file.parent, leaving=names, set_aside=names, is_database=True)
    # The app's own backup is from the moment of the migration, and so newer than ours.
    backup = Path(f"{of_app.folder / kept.file}{kept.backup_ending}")
    if database.revision(backup) in known and (found := file_changes.read(backup, _LARGEST_BACKUP)):
        changes.arriving[file.name] = found
    elif saved_revision in known and (content := copies.unchecked(store.database_name(str(saved_revision)))):
        changes.arriving[file.name] = File(content)
    return changes


def database_copy(kept: Database, of_app: FileChanges) -> FileChanges | None:
    """Newer code will migrate the database. It gets a copy, so that undo has one that the old code can open."""
    file = files.real(of_app.folder / kept.file)
    if not (file.parent.is_dir() and any(path.startswith(f"{kept.migrations}/") for path in of_app.arriving)):
        return None
    changes = FileChanges(file.parent, file.parent, is_database=True)
    if not os.path.lexists(file):
        changes.arriving[file.name] = File(b"")  # SQLite takes that for a new one
    for ending in ("", *database.SIDE_ENDINGS):
        if found := file_changes.read(Path(f"{file}{ending}"), _LARGEST_BACKUP):
            changes.arriving[file.name + ending] = found
    return changes if file.name in changes.arriving else None


def marker_changes(code: Code, of_app: FileChanges) -> FileChanges | None:
    """After going back without this, the next update to the same version would install none of its packages."""
    requirements = of_app.arriving.get(code.requirements)
    if not (code.updater_marker and requirements):
        return None
    marker = Path(os.path.normpath(of_app.folder / code.updater_marker))
    if not marker.is_file():
        return None
    return FileChanges(marker.parent, marker.parent, {marker.name: File(requirements.content)})
