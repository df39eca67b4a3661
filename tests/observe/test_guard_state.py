import json
from pathlib import Path

import torchkeeper
from torchkeeper.observe.environments import guard_files
from torchkeeper.observe.installs import guard_state
from torchkeeper.payload.guard.holding import PROGRAM


def test_guards_are_told_a_path_that_every_release_has():
    note = guard_files.notes_folder() / PROGRAM
    note.parent.mkdir(parents=True)
    note.write_text(json.dumps("/an/older/layout/holding.py"))
    guard_state.announce_program()
    assert Path(json.loads(note.read_bytes())) == Path(torchkeeper.__path__[0], "__init__.py")
