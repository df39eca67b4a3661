"""A check changes nothing of the user's. An audit hook cannot be removed, so it runs in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.environments import snapshot
from torchkeeper.system import paths

AUDITED = """
import json, os, sys

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each event, the places of its paths among the arguments, each with the place of its dir_fd.
CHANGES = {
    "os.rename": [(0, 2), (1, 3)], "os.link": [(0, 2), (1, 3)], "os.symlink": [(1, 2)], "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)], "os.rmdir": [(0, 1)], "os.chmod": [(0, 2)], "os.chown": [(0, 3)], "os.utime": [(0, 3)],
    "os.truncate": [(0, None)], "shutil.rmtree": [(0, None)], "sqlite3.connect": [(0, None)],
}
touched = set()

def note(path, folder=None):
    if isinstance(path, int) or path in (os.devnull, ":memory:"):
        return
    above = "" if folder in (None, -1) else f"/proc/self/fd/{folder}"
    touched.add(os.path.realpath(os.path.join(above, os.fsdecode(path))).removeprefix("\\\\\\\\?\\\\"))

def audit(event, arguments):
    if event == "open" and arguments[2] & WRITING:
        note(arguments[0])
    for path, folder in CHANGES.get(event, ()):
        note(arguments[path], None if folder is None else arguments[folder])

from torchkeeper import api
sys.addaudithook(audit)
exec(sys.argv[1])
print(json.dumps(sorted(touched)))
"""


def touched_by(code, folder):
    """The paths that the code changes inside the data folder, and those outside."""
    done = subprocess.run([sys.executable, "-B", "-c", AUDITED, code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    touched = set(map(Path, json.loads(done.stdout)))
    inside = {path for path in touched if path.is_relative_to(paths.home().resolve())}
    return inside, touched - inside


def test_a_full_check_writes_only_in_the_data_folder(small_app, tmp_path):
    before = snapshot(small_app.folder)
    code = f"result = api.check({str(small_app.folder)!a}); assert result.app.loading == 2 and result.measurement"
    inside, outside = touched_by(code, tmp_path)
    assert inside
    assert outside == set()
    assert snapshot(small_app.folder) == before  # the hook does not see the probes, which are child processes


def test_the_hook_sees_each_kind_of_change(tmp_path):
    for name in ("read", "appended", "renamed", "removed", "linked"):
        (tmp_path / name).touch()
    code = (
        "open('read').close(); open('appended', 'a').close(); os.rename('renamed', 'new name'); os.remove('removed');"
        "os.link('linked', 'link'); os.mkdir('folder'); os.close(os.open('created', os.O_CREAT))"
    )
    _, outside = touched_by(code, tmp_path)
    expected = {"appended", "renamed", "new name", "removed", "linked", "link", "folder", "created"}
    assert {path.name for path in outside} == expected
