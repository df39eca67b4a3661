import contextlib
import threading
import time
from pathlib import Path

import pytest

from tests.support import small_server, updates
from tests.support.jobs import KEY, PROMPT, OpenApp, new_seed, node, private_words_in
from tests.support.running import wait_until
from tests.support.small_app import OPTIONS
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.observe.environments import activity
from torchkeeper.observe.runs.host_load import HostLoad
from torchkeeper.system import paths
from torchkeeper.workflows.runs import following

NODES = """
import comfy.sampling
def load(model): return 4
def encode(text, access, source): return comfy.sampling.encode(text, access)
def sample(seed, steps, source, **others): return comfy.sampling.sample(steps)
def quantise(**inputs):
    from gguf import main
    return 1
def optional(**inputs):
    if inputs.get("fused") or "--use-sage-attention" in __import__("sys").argv:
        __import__("sage" + "attention")
    return 1
NODE_CLASS_MAPPINGS = {"Int": lambda value: 0, "Optional": optional}
NODE_CLASS_MAPPINGS |= {"Load": load, "Encode": encode, "Sample": sample, "Quantise": quantise}
"""
SAMPLING = """
def encode(text, access):
    if "{" in text:
        raise ValueError(f"Cannot parse {text[:30]!r} for the account {access}")
    return 0.1
def sample(steps):
    if steps == 0:
        raise KeyboardInterrupt
    if steps > 500:
        raise RuntimeError("CUDA out of memory. Tried to allocate 90.00 GiB")
    return steps * 1.2
"""


class Studio:
    """The small app with a server, as git clones."""

    nodes = NODES
    sampling = SAMPLING

    def __init__(self, app):
        self.app = app
        self.environment = app.venv.environment
        self.news = []
        app.write("main.py", "import nodes, server\nserver.serve()")
        app.write("server.py", Path(small_server.__file__).read_text(encoding="utf-8"))
        app.write("comfy/sampling.py", SAMPLING)
        app.write("comfy/cli_args.py", OPTIONS)
        app.write("custom_nodes/Video/__init__.py", NODES)
        watch_list.watch([updates.as_installed(app).venv.environment])

    def __fspath__(self):
        return self.app.__fspath__()

    @property
    def confirmed(self):
        return [event.summary for event in self.news if event.kind == "confirmed"]

    @staticmethod
    def picture(steps=20, text=PROMPT, last="Sample", **more):
        return {
            "1": node("Load", model="cats.safetensors"),
            "2": node("Encode", text=text, access=KEY, source=["1", 0]),
            "3": node(last, seed=new_seed(), steps=steps, source=["2", 0], **more),
        }

    def update_app(self, sampling=SAMPLING, version="0.33.0", **files):
        files |= {"comfy/sampling.py": updates.code(sampling), "comfyui_version.py": f'__version__ = "{version}"\n'}
        self.app.clone.pull(files)

    def update_node(self, code=NODES, version="1.2"):
        self.app.video.pull({"__init__.py": updates.code(code), "pyproject.toml": updates.project(version)})

    def start(self, *options, **more):
        witness = str(self.app.folder.parent / "real starts")
        return OpenApp(self.app.venv, self.app.folder, *options, WITNESS=witness, **more)

    def follow(self):
        """In a thread, as the service's child does."""
        found = activity.app_processes(self.environment)
        process = next(each for each in found if activity.uses_torch(each, self.environment))
        follower = following.Follower(self.environment, process, time.sleep, self.news.extend)
        thread = threading.Thread(target=follower.follow, daemon=True)
        thread.start()
        return thread

    @contextlib.contextmanager
    def open(self, *options, **more):
        with self.start(*options, **more) as app:
            thread = self.follow()
            yield app.followed()
            if app.ask("/history?max_items=1"):
                app.all_read()
        wait_until(lambda: not thread.is_alive(), "the follower to end")

    def run(self, *graphs, options=()):
        """In one start. Returns the check after it."""
        with self.open(*options) as app:
            for graph in graphs:
                app.run(graph)
        return self.check()

    def check(self):
        return api.check_beside_app(self)

    def fix(self, rule, choice=1):
        with api.plan(self, rule, choice) as plan:
            return api.apply(plan)


@pytest.fixture
def studio(small_app, monkeypatch):
    """The computer counts as quiet, though other tests run on it. Nothing that is stored may hold a prompt or a key."""
    monkeypatch.setattr(following, "POLL_S", 0.05)
    monkeypatch.setattr(HostLoad, "pace_s", lambda *job: 1.0)
    studio = Studio(small_app)
    assert api.check(studio).findings == ()
    yield studio
    assert not private_words_in(paths.home(), *small_app.folder.rglob(".torchkeeper"))
