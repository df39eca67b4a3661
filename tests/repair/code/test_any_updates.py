"""Pulls, zips, edits, downloads, fixes and kills in any order: nothing of the user's is lost, and git agrees."""

import contextlib
import itertools
import re
from collections import Counter
from random import Random

import pytest

from tests.support import crashing, updates, wheels
from tests.support.environments import snapshot
from tests.support.interfering import AfterTheSwap
from tests.support.small_app import SmallApp
from tests.support.updates import QUANT, code, project, unpack_as_manager, write
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.errors import Overtaken, Refused, TorchkeeperError
from torchkeeper.repair.transaction import backups, journal, recovery
from torchkeeper.workflows import locking

pytestmark = [
    updates.needs_git,
    pytest.mark.skipif(wheels.WINDOWS, reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
EDITED = ("comfy/utils.py", "comfy/text.py", "Video/frames.py", "Video/__init__.py", "Quant/__init__.py")
CHANGES = ("fix", "fix", "restore", "restore", "undo", "undo", "switch")
WORK = re.compile(r"work-\d+;")


class Hobbyist:
    def __init__(self, app, tally):
        self.app, self.environment, self.tally = updates.as_installed(app), app.venv.environment, tally
        self.numbers = itertools.count(1)
        self.work = set()  # the texts that the user wrote or downloaded
        self.is_tangled = False  # something wrote to the code between a kill in mid-swap and its recovery
        watch_list.watch([self.environment])
        api.check(app)

    def place(self, path):
        """In a node's folder, whether that is on or off."""
        top, _, rest = path.partition("/")
        if top == "comfy":
            return self.app.folder / path
        return next(self.app.folder.glob(f"custom_nodes/{top}*")) / rest

    def clones(self):
        self.app.video.folder = self.place("Video/")
        return self.app.clone, self.app.video

    def new_work(self):
        self.work.add(text := f"work-{next(self.numbers)};")
        return f"# {text}\n"

    def is_unfinished(self):
        return any(item.state() in recovery.UNFINISHED for item in journal.change_folders(self.environment))

    # What the user and other programs do

    def pull(self, which, breaks):
        clone, number = self.clones()[which], next(self.numbers)
        if which == 0:
            files = {"comfy/utils.py": code(f"def {'other' if breaks else 'upscale'}(): return {number}")}
        else:
            files = {"frames.py": code(f"from comfy.utils import {'absent' if breaks else 'upscale'}\ncv2 = {number}")}
        clone.release({**files, f"added/{number}.py": code("")})
        before = clone.head()
        clone.git("pull", "-q", "--ff-only", check=False)  # it refuses to overwrite an edit
        self.tally["pulls"] += clone.head() != before

    def unzip(self, breaks):
        with contextlib.suppress(FileNotFoundError):
            self.work -= set(WORK.findall(self.place("Quant/__init__.py").read_text()))  # the manager's doing
        number = next(self.numbers)
        files = {"__init__.py": "(" if breaks else code(f"import gguf  # {number}"), f"new/{number}.py": code("")}
        unpack_as_manager(self.place("Quant/"), {**QUANT, **files, "pyproject.toml": project(f"1.{number}")})
        self.tally["zips"] += 1

    def edit(self, path):
        with self.place(path).open("a") as stream:
            stream.write(self.new_work())
        self.tally["edits"] += 1

    def download(self, node, below):
        write(self.place(f"{node}/"), {f"{below}/model-{next(self.numbers)}.bin": self.new_work()})
        self.tally["downloads"] += 1

    def add_a_node(self):
        write(self.app.folder, {f"custom_nodes/Mine{next(self.numbers)}/__init__.py": code(self.new_work())})

    def act(self, name, *arguments):
        self.is_tangled |= self.is_unfinished()
        getattr(self, name)(*arguments)

    # What torchkeeper is asked to do

    def check(self):
        result = api.check_beside_app(self.app)
        assert (result.app.starts, set(result.app.failing)) == self.app.truth() or self.is_tangled

    def prune(self):
        locking.recover(self.environment)
        backups.prune(self.environment, limit_bytes=-1)

    def make(self, kind, meanwhile=None):
        with api.job(self.app, AfterTheSwap(meanwhile, at="reading files")) as job:
            if kind == "fix":
                planning = api.plan(job, "node-broken")
            elif kind == "restore":
                planning = api.plan_restore(job, everything=True)
            elif kind == "switch":
                planning = api.plan_switch(job, "Video", self.place("Video/").name != "Video")
            else:
                planning = api.plan_undo(job)
            with planning as planned:
                return api.apply(planned)

    def change(self, kind, action=None, is_cancelled=False):
        def meanwhile():
            getattr(self, action[0])(*action[1:])
            if is_cancelled:
                raise Refused("The change was rolled back, as it was cancelled.")

        locking.recover(self.environment)
        before = snapshot(self.app.folder)
        try:
            self.make(kind, meanwhile if action else None)
        except Refused:
            assert action or snapshot(self.app.folder) == before
            self.tally["refused or rolled back"] += 1
        except Overtaken:
            assert action
            self.tally["overtaken"] += 1
        else:
            self.tally[f"{kind} done"] += 1

    def change_and_be_killed(self, kind, at):
        def attempt():
            with contextlib.suppress(TorchkeeperError):
                self.make(kind)

        self.tally["kills"] += crashing.run("kill-at-rename", at, self.environment, attempt)

    def nothing_of_the_users_is_lost(self):
        """Backups count here. At the end of a run they are all deleted, and this is asked again."""
        places = [self.app.folder / name for name in ("comfy", "custom_nodes", ".torchkeeper/set-aside")]
        places += self.app.folder.glob(".torchkeeper/changes/*")
        files = (path for place in places for path in place.rglob("*") if path.is_file() and ".git" not in path.parts)
        assert self.work <= {text for path in files for text in WORK.findall(path.read_text("latin-1"))}

    def git_sees_only_the_users_changes(self):
        if self.is_tangled or self.is_unfinished():
            return
        for clone in self.clones():
            assert clone.git("branch", "--show-current") == "master"
            for line in clone.git("status", "--porcelain", "-uall").splitlines():
                assert WORK.search((clone.folder / line.split()[-1]).read_text()), line


def next_step(random, user):
    pick, breaks = random.choice, random.random() < 0.6
    action = pick(
        [
            *[("pull", pick([0, 1]), breaks)] * 4,
            *[("unzip", breaks)] * 2,
            ("edit", pick(EDITED)),
            ("download", pick(["Video", "Quant"]), pick(["ckpts", "added", "new"])),
            ("add_a_node",),
        ]
    )
    kind = pick(CHANGES)
    weights = {
        (user.act, *action): 9,
        (user.check,): 2,
        (user.prune,): 1,
        (user.change, kind): 4,
        (user.change, kind, action, random.random() < 0.4): 3,
        (user.change_and_be_killed, kind, random.randint(1, 16)): 3,
    }
    return random.choices(list(weights), list(weights.values()))[0]


def sample_steps(user):
    """One run is too short to meet every kind of step by chance."""
    yield user.act, "pull", 1, True
    yield user.act, "edit", "Video/frames.py"
    yield user.change_and_be_killed, "fix", 4
    yield user.change, "fix", ("download", "Video", "ckpts"), True
    yield user.change, "fix"
    yield user.change, "undo"
    yield user.act, "unzip", False
    yield user.change, "restore", ("download", "Quant", "ckpts")
    yield user.change, "switch"


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_any_sequence_of_updates_edits_fixes_and_kills(tmp_path, wheel_folder, is_large, monkeypatch):
    monkeypatch.setenv("WITNESS", str(tmp_path / "witness"))
    tally = Counter()
    for seed in range(25 if is_large else 1):
        user, random = Hobbyist(SmallApp(tmp_path / f"é {seed}/ComfyUI", wheel_folder), tally), Random(seed)
        steps = (next_step(random, user) for _ in range(40 if is_large else 12))
        for step, *arguments in itertools.chain(sample_steps(user) if seed == 0 else (), steps):
            print(f"seed {seed}: {step.__name__} {arguments}")
            step(*arguments)
            user.nothing_of_the_users_is_lost()
            user.git_sees_only_the_users_changes()
            tally["steps after which git was asked"] += not user.is_tangled
        locking.recover(user.environment)
        for change in journal.change_folders(user.environment):
            backups.discard(user.environment, change)
        assert not list(user.app.folder.glob(".torchkeeper/changes/*"))
        user.nothing_of_the_users_is_lost()
    print(dict(sorted(tally.items())))
    wanted = ("fix done", "restore done", "undo done", "switch done", "kills", "pulls", "zips", "edits", "downloads")
    assert [name for name in wanted if not tally[name]] == [] and not (tmp_path / "witness").exists()
