"""Whatever happens, in whatever order: nothing of the user's is lost, the packages are whole, and reports are true."""

import contextlib
import itertools
import os
import re
import subprocess
from collections import Counter
from random import Random

import pytest

from tests.support import crashing, wheels
from tests.support.environments import Venv
from tests.support.interfering import AfterTheSwap
from tests.support.running import idle_python
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.errors import Overtaken, RecoveryWaits, Refused, TorchkeeperError
from torchkeeper.observe.packages import distributions
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.transaction import journal
from torchkeeper.workflows import locking

pytestmark = [
    pytest.mark.skipif(wheels.WINDOWS, reason="needs fork and uv"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
# Of different lengths, or bytecode of the same second would pass for another version's.
TORCHES = ("2.9.1+cpu", "2.12.1+cpu", "2.13.0")
BROKEN = "2.14.1+cpu"
EDITED = "torch/nested/module.py"
DELETED = "torch/lib/extra.py"
# The file in which each package states its version. NVIDIA's two share a folder.
VERSION_FILES = {
    "torch": "torch/version.py",
    "torchvision": "torchvision/version.py",
    "nvidia-cufft": "nvidia/cufft/version.py",
    "nvidia-dali": "nvidia/dali/version.py",
    "speech": "speech/version.py",
}
INSTALLS = [
    *(("torch", version) for version in (*TORCHES, BROKEN) * 2),
    *((name, version) for name in VERSION_FILES if name != "torch" for version in ("0.1", "0.2")),
    *((name, None) for name in VERSION_FILES),
]
FOLDERS = ("torch/lib", "torch", "nvidia", "torchvision", ".")
CHANGES = ("restore", "restore", "undo", "undo", "fix", "fix", "defaults")
STEPS_A_RUN = 40


def build_wheels(folder):
    built = {}
    for version in (*TORCHES, BROKEN):
        knobs = {"on_import": "raise ImportError('undefined symbol')"} if version == BROKEN else {}
        built["torch", version] = wheels.torch(folder, version, files={DELETED: "EXTRA = 1\n"}, **knobs)
    for name, version in set(INSTALLS) - built.keys():
        if version:
            content = {VERSION_FILES[name]: f"__version__ = {version!r}\n"}
            needs = []
            if name == "speech":
                needs.append(f"nvidia-cufft=={version}")
            if name == "torchvision":
                content["torchvision/ops.py"] = "def nms(*arguments): pass"
                if version == "0.1":
                    needs.append("torch")
            built[name, version] = wheels.wheel(folder, name, version, content, needs)
    return built


class Hobbyist:
    def __init__(self, prefix, built, tally):
        self.venv = Venv(prefix)
        self.environment = self.venv.environment
        self.built = built
        self.tally = tally
        self.app = contextlib.ExitStack()
        self.is_open = False
        self.numbers = itertools.count()
        self.work = set()  # the texts that the user wrote into files
        self.kept = set()  # when each restore point was saved
        self.before_change = {}  # the packages, by the change's id

    def packages(self):
        return {item.name: item.version for item in distributions.in_folder(self.venv.site)}

    def loaded_torch(self):
        command = [self.venv.python, "-B", "-c", "import torch; print(torch.__version__)"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

    def is_unfinished(self):
        return any(item.state() in ("applying", "undoing") for item in journal.change_folders(self.environment))

    def set_up_and_update(self):
        self.venv.install(self.built["torch", TORCHES[0]], self.built["nvidia-cufft", "0.1"])
        watch_list.watch([self.environment])
        self.keep()
        self.install(("uv", ("torch", TORCHES[1])))

    # What the user and other programs do

    def install(self, what):
        tool, (name, version) = what
        if name == "torch" and (self.venv.site / EDITED).exists():  # the installer's doing, not ours
            self.work -= set(re.findall(r"work-\d+;", (self.venv.site / EDITED).read_text()))
        if version and tool == "uv":
            copying = ["--no-cache", "--link-mode=copy"]
            self.venv.uv("install", "--force-reinstall", "--no-deps", *copying, self.built[name, version])
        elif version:
            self.venv.reinstall(self.built[name, version])
        elif tool == "uv":
            self.venv.uv("uninstall", name)
        else:
            self.venv.pip("uninstall", "-y", name)
        self.tally[tool] += 1

    def new_work(self):
        self.work.add(text := f"work-{next(self.numbers)};")
        self.tally["files added or edited"] += 1
        return f"# {text}\n"

    def add_a_file(self, folder):
        if (self.venv.site / folder).is_dir():
            (self.venv.site / folder / f"mine_{next(self.numbers)}.py").write_text(self.new_work())

    def edit_torch(self, how):
        path = self.venv.site / EDITED
        if how == "delete":
            (self.venv.site / DELETED).unlink(missing_ok=True)
        elif path.exists():
            text = path.read_text() + self.new_work()
            if how == "as a new file":
                path.unlink()
            path.write_text(text)

    def open_the_app(self):
        if not self.is_open:
            self.app.enter_context(idle_python(self.venv.python, "-B"))
        self.is_open = True

    def close_the_app(self):
        self.app.close()
        self.is_open = False

    # What torchkeeper is asked to do

    @contextlib.contextmanager
    def sparing_an_open_app(self):
        before = self.venv.snapshot() if self.is_open else None
        yield
        assert before is None or {**self.venv.snapshot(), ".lock": ""} == {**before, ".lock": ""}

    def check(self, depth):
        with self.sparing_an_open_app():
            try:
                result = api.check(self.venv, depth)
            except RecoveryWaits:
                assert self.is_open
                return
        assert not self.is_unfinished()
        assert (result.torch and result.torch.version) == self.packages().get("torch")
        if depth == "full":
            assert any(item.severity == "error" for item in result.alarms) == (self.loaded_torch() is None)
        self.tally["checks"] += 1

    def keep(self):
        with self.sparing_an_open_app(), contextlib.suppress(Refused, RecoveryWaits):
            point = api.keep(self.venv)
            assert point.torch == self.loaded_torch()
            self.kept.add(point.saved_at)
            self.tally["keeps"] += 1

    def make(self, kind, meanwhile=None, value=""):
        options = api.PlanOptions(next(iter(self.built.values())).parent)
        with api.job(self.venv, AfterTheSwap(meanwhile)) as job:
            if kind == "fix":
                planning = api.plan(job, next((i.rule for i in api.check(job).alarms), "torch-broken"), None, options)
            elif kind == "defaults":
                planning = api.plan_defaults(job, {"MINE": value})
            elif kind == "restore":
                planning = api.plan_restore(job)
            else:
                planning = api.plan_undo(job, earlier=True)
            with planning as planned:
                return self.packages(), planned, api.apply(planned)

    def change_and_compare(self, kind, meanwhile=None):
        with contextlib.suppress(RecoveryWaits):
            locking.recover(self.environment)
        files = self.venv.snapshot()
        value = str(next(self.numbers))
        try:
            before, planned, outcome = self.make(kind, meanwhile, value)
        except Refused as error:
            assert meanwhile or self.venv.snapshot() == files
            assert not self.is_unfinished()
            self.tally["rolled back" if "rolled back" in str(error) else "refused"] += 1
        except Overtaken as error:
            assert meanwhile
            torch = self.packages().get("torch")
            assert (f"now has torch {torch}" if torch else "now has no torch") in str(error)
            self.tally["overtaken"] += 1
        except RecoveryWaits:
            assert self.is_open and self.is_unfinished()
            self.tally["waits for the app"] += 1
        else:
            self.tally[f"{kind} done"] += 1
            self.compare(kind, before, planned, outcome, value, is_undisturbed=not meanwhile)

    def compare(self, kind, before, planned, outcome, value, is_undisturbed):
        after = self.packages()
        moved = " ".join(move.path for move in planned.moves).replace("_", "-")
        if kind == "undo":
            for name, version in self.before_change.get(outcome.change_id, {}).items():
                assert after.get(name) == version or f"/{name}-" not in moved
            return
        self.before_change[outcome.change_id] = before
        if kind == "defaults":
            assert self.venv.run("import os; print(os.environ['MINE'])") == value
        elif wanted := re.search(r"last good torch \((.+)\)", planned.summary):
            assert self.loaded_torch() == wanted[1]
        if is_undisturbed:
            said = " ".join(planned.cautions)
            assert all(f"Remove {name}" in said for name in before.keys() - after.keys())
            had_its_library = before.get("speech", "") == before.get("nvidia-cufft")
            assert not had_its_library or after.get("nvidia-cufft") == after["speech"] or "speech asks" in said

    def change(self, kind):
        with self.sparing_an_open_app():
            self.change_and_compare(kind)

    def change_while_something_else_happens(self, kind, what, fails):
        def meanwhile():
            if what is None:
                self.open_the_app()
            elif isinstance(what, str):
                self.add_a_file(what)
            else:
                self.install(what)
            if fails:
                raise Refused("The change was rolled back, as it was cancelled.")

        self.close_the_app()
        self.change_and_compare(kind, meanwhile)

    def change_and_be_killed(self, kind, at):
        def attempt():
            with contextlib.suppress(TorchkeeperError):
                self.make(kind, value=str(os.getpid()))

        self.close_the_app()
        self.tally["kills"] += crashing.run(*at, self.environment, attempt)

    def nothing_of_the_users_is_lost(self):
        places = (path for name in ("mine_*", "module.py*") for path in self.venv.prefix.rglob(name))
        found = {text for path in places for text in re.findall(r"work-\d+;", path.read_text("latin-1"))}
        assert self.work <= found
        assert self.kept <= {saved.point.saved_at for saved in saved_points.saved_points(self.environment)}

    def every_package_is_whole(self):
        listed = distributions.in_folder(self.venv.site)
        assert len(listed) == len(self.packages())
        for package in listed:
            assert repr(package.version) in (self.venv.site / VERSION_FILES[package.name]).read_text()
            needed = (path for path in package.record if path != DELETED and not path.endswith(".pyc"))
            assert [path for path in needed if not (self.venv.site / path).exists()] == []
        if not self.is_unfinished():  # until the next command, a kill may leave a package's files without its record
            assert {name for name, path in VERSION_FILES.items() if (self.venv.site / path).exists()} == set(
                self.packages()
            )


def next_step(random, user):
    pick = random.choice
    kind = pick(CHANGES)
    install = (pick(["uv", "pip", "uv"]), pick(INSTALLS))
    kill = pick([("kill-at-rename", random.randint(1, 10))] * 4 + [("kill", random.randint(1, 80))])
    other = pick([install, install, pick(FOLDERS), None])
    weights = {
        (user.install, install): 6,
        (user.install, ("uv", ("torch", pick([*TORCHES, BROKEN])))): 2,
        (user.add_a_file, pick(FOLDERS)): 2,
        (user.edit_torch, pick(["in place", "as a new file", "delete"])): 2,
        (user.close_the_app if user.is_open else user.open_the_app,): 5 if user.is_open else 1,
        (user.check, pick(["full", "quick"])): 3,
        (user.keep,): 1,
        (user.change, kind): 5,
        (user.change_while_something_else_happens, kind, other, random.random() < 0.4): 3,
        (user.change_and_be_killed, kind, kill): 5,
    }
    return random.choices(list(weights), list(weights.values()))[0]


def random_steps(seed, user, count):
    random = Random(seed)
    for _ in range(count):
        yield next_step(random, user)


def sample_steps(user):
    """One run is too short to meet every kind of step by chance, so it starts with one of each."""
    yield user.change, "restore"
    yield user.add_a_file, "torch/lib"
    yield user.change_and_be_killed, "defaults", ("kill-at-rename", 2)
    yield user.change, "defaults"
    yield user.change, "undo"
    yield user.change, "fix"
    yield user.install, ("pip", ("speech", "0.1"))
    yield from random_steps(0, user, STEPS_A_RUN)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_any_sequence_of_changes_kills_installs_and_edits(tmp_path, wheel_folder, is_large):
    built = build_wheels(wheel_folder)
    tally = Counter()
    for seed in range(50 if is_large else 1):
        user = Hobbyist(tmp_path / f"é {seed}/venv", built, tally)
        user.set_up_and_update()
        steps = random_steps(seed, user, STEPS_A_RUN) if is_large else sample_steps(user)
        with user.app:
            for action, *arguments in steps:
                print(f"seed {seed}: {action.__name__} {arguments}")
                if "fix" in arguments:  # or there is seldom anything to fix
                    user.edit_torch("delete")
                action(*arguments)
                user.nothing_of_the_users_is_lost()
                user.every_package_is_whole()
    print(dict(sorted(tally.items())))
    wanted = ("restore done", "undo done", "fix done", "kills", "files added or edited", "pip", "uv")
    assert [name for name in wanted if not tally[name]] == []
