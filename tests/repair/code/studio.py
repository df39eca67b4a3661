"""A ComfyUI with no Python, for taking code back without any check around it."""

from dataclasses import replace

from tests.repair.transaction import two_roots
from tests.support.environments import snapshot
from tests.support.updates import Clone, write
from torchkeeper.model import Launch, Plan
from torchkeeper.repair.code import restoring
from torchkeeper.repair.code.comparison import CodeComparison
from torchkeeper.repair.code.saving import save_code
from torchkeeper.repair.transaction import backups, executor, journal, untracked

APP = {"main.py": "one\n", "comfy/a.py": "a\n", "comfy/b.py": "b\n", "requirements.txt": "frontend==1\n"}


class Studio:
    def __init__(self, top, folder=None, is_there=False):
        self.top, self.folder = top, folder or top / "Studio é/ComfyUI"
        self.nodes = self.folder / "custom_nodes"
        self.environment = replace(two_roots.environment_at(top / "venv", self.folder), app="comfyui")
        self.saved = ()
        if not is_there:
            write(self.environment.site_packages, two_roots.package("1.0"))
            write(self.folder, APP)
            self.nodes.mkdir()

    def clone(self, folder=None, files=None):
        folder = folder or self.folder
        return Clone(folder, self.top / f"remotes/{folder.name}", files)

    def save(self):
        self.saved = save_code(self.environment, Launch())

    def way(self):
        return restoring.of_everything(CodeComparison(self.environment, Launch(), self.saved))

    def go_back(self):
        """Returns what the user was warned of."""
        way = self.way()
        with executor.transaction(self.environment) as transaction:
            transaction.apply(Plan("Go back", (), way.stage(transaction)))
            transaction.commit()
        return " ".join(way.cautions())

    def refusal(self):
        before, way = snapshot(self.top), self.way()
        assert not way and snapshot(self.top) == before
        return " ".join(way.left_alone)

    def undo(self):
        executor.undo(self.environment, journal.applied(self.environment)[-1])

    def set_aside_for_good(self):
        """What is left of the user's files once every backup has been pruned."""
        for change in journal.applied(self.environment):
            backups.discard(self.environment, change)
        found = untracked.all_set_aside(self.environment)
        return {path: (item.folder / path).read_bytes().decode("latin-1") for item in found for path in item.files}
