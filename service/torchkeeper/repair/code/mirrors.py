"""Copies the app or a node with other code, for the app check to read."""

import os
import posixpath
from pathlib import Path

from torchkeeper.observe.code import code_files
from torchkeeper.observe.code.places import Place
from torchkeeper.observe.probes.app_runner import Mirror
from torchkeeper.repair.code import file_changes
from torchkeeper.repair.code.checkouts import Checkout
from torchkeeper.repair.code.file_changes import PLAIN, File
from torchkeeper.repair.transaction.moves import with_parents
from torchkeeper.system import files


def mirror_of(place: Place, checkout: Checkout, scratch: Path) -> Mirror:
    top = files.extended(place.folder)
    arriving: dict[str, File] = {}
    leaving: set[str] = set()
    for changes in checkout.code:
        below = changes.folder.relative_to(place.folder).as_posix()
        arriving |= {posixpath.normpath(f"{below}/{path}"): file for path, file in changes.arriving.items()}
        leaving |= {posixpath.normpath(f"{below}/{path}") for path in changes.leaving}
    content = {path: File(file.content) for path, file in arriving.items()}
    for path in [place.path.name] if place.is_file else code_files.source_files(top, place.not_code, with_models=True):
        if path not in content and leaving.isdisjoint(with_parents([path])):
            # Only Python and requirements are read. That the rest is there may matter all the same.
            is_read = path.endswith((".py", ".txt"))
            content[path] = File(files.first_bytes(top / path, file_changes.LARGEST_FILE) if is_read else b"", PLAIN)
    folder = scratch if place.is_file else scratch / place.path.name
    os.makedirs(folder, exist_ok=True)
    file_changes.write(folder, content)
    return Mirror(place.path, Path(files.ordinary(scratch / place.path.name)))
