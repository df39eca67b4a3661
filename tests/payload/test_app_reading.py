"""Nodes of many shapes are read, and then really loaded. The two must agree."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.small_app import WITNESS
from torchkeeper import api
from torchkeeper.payload.app_probe.modules import MOST_BYTES
from torchkeeper.system import paths

REAL_HOME = Path.home()
ON_PATH = "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'vendor'))\n"
IN_FOLDER = "import importlib, os\nfor file in os.listdir(os.path.join(os.path.dirname(__file__), 'py')):\n"
HERE = "import glob, importlib, importlib.util, os, pathlib, pkgutil\nhere = pathlib.Path(__file__).parent\n"
# Ways to load py/a.py.
LOADERS = {
    "format": "for n in ['a']:\n importlib.import_module('.py.{}'.format(n), __name__)",
    "percent": "for n in ('a',):\n importlib.import_module('.py.%s' % n, package=__package__)",
    "full_name": "importlib.import_module(f'{__name__}.py.a')",
    "listdir": IN_FOLDER + " if file.endswith('.py'):\n  importlib.import_module('.py.' + file[:-3], __name__)",
    "pathlib": "for p in sorted((here / 'py').glob('*.py')):\n importlib.import_module(f'.py.{p.stem}', __name__)",
    "scandir": "with os.scandir(here / 'py') as all:\n for e in all:\n  if not e.is_file(): continue\n"
    "  importlib.import_module('.py.' + os.path.splitext(e.name)[0], __name__)",
    "pkgutil": "for m in pkgutil.iter_modules([str(here / 'py')]):\n"
    " importlib.import_module('.py.' + m.name, __name__)",
    "walk": "for top, _, names in os.walk(here / 'py'):\n for n in names:\n  if n.endswith('.py'):\n"
    "   importlib.import_module('.py.' + n.replace('.py', ''), __name__)",
    "by_path": "for f in glob.glob(os.path.join(here, 'py', '*.py')):\n"
    " spec = importlib.util.spec_from_file_location('x', f)\n"
    " spec.loader.exec_module(importlib.util.module_from_spec(spec))",
    "comprehension": "all = [importlib.import_module('.py.' + n, __name__) for n in ['a', '_b'] if n[0] != '_']",
    "dict": "for n, label in {'a': 'A'}.items():\n importlib.import_module('.py.' + n, __name__)",
    "function": "def load(name, where='py'):\n return importlib.import_module(f'.{where}.{name}', __name__)\nload('a')",
    "method": "class L:\n def __init__(self, n): self.n = n\n"
    " def go(self): __import__(f'py.{self.n}', globals(), level=1)\n"
    "L('a').go()",
    "one_line": "def f(): from .py import a\nf()",
    "with": "import warnings\nwith warnings.catch_warnings():\n from .py import a",
    "own_with": "import contextlib\n@contextlib.contextmanager\ndef quiet():\n yield\n"
    "with quiet():\n from .py import a",
    "once": "DONE = False\ndef f():\n global DONE\n if DONE: return\n DONE = True\n from .py import a\nf()",
}
# These load, but whether they do cannot be told.
UNSURE = {
    "undecided": "import random\nif random.random() > 2:\n import absent",
    "early_return": "import random\ndef run():\n if random.random() < 2:\n  return\n import absent\nrun()",
    "computed_name": "import importlib, json\nimportlib.import_module(json.loads('\"av\"'))",
    "exec": "exec('import av')",
    "strange_with": "class Q:\n def __enter__(s): pass\n def __exit__(s, *e): return True\nwith Q():\n import absent",
    "lost_part": {"__init__.py": "try:\n from . import a\nexcept Exception:\n pass", "a.py": "import comfy.absent"},
    "huge_and_late": f"X = '{'a' * 1000}'\n" * (MOST_BYTES // 900) + "import av",
}
# A node's __init__.py, or all its files.
LOAD = {
    "optional": "try:\n import absent\nexcept ImportError:\n absent = None",
    "fallback": "try:\n from av import newer\nexcept (ImportError, AttributeError):\n import av",
    "suppressed": "import contextlib\nwith contextlib.suppress(ImportError):\n import absent",
    "for_typing": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n import absent",
    "other_system": "import sys\nif sys.platform == 'darwin':\n import absent",
    "script": "if __name__ == '__main__':\n import absent",
    "unknown_test": "import random\nif random.random() > 2:\n import av",
    "asks_for_it": "import os\nif os.environ.get('USE_EXTRA'):\n import extra",
    "asks_the_app": "import comfy.utils\nif hasattr(comfy, 'newer'):\n import comfy.newer",
    "asks_version": "import av\nif getattr(av, 'version', 2) < 1:\n from av import older\nelse:\n import av",
    "find_spec": "import importlib.util\nif importlib.util.find_spec('absent') is not None:\n import absent as x",
    "helper": "def has(n):\n try:\n  __import__(n)\n  return True\n except ImportError:\n  return False\n"
    "if has('ab' + 'sent'):\n import absent",
    "flag_elsewhere": {
        "__init__.py": "from .a import HAS\nif HAS:\n import absent",
        "a.py": "try:\n import absent\n HAS = True\nexcept ImportError:\n HAS = False",
    },
    "skips_a_file": {
        "__init__.py": IN_FOLDER
        + " if file.startswith('_'): continue\n importlib.import_module(f'.py.{file[:-3]}', __name__)",
        "py/_old.py": "import absent",
        "py/a.py": "import av",
    },
    "removed_from_list": {
        "__init__.py": "import importlib\nnames = ['a']\nnames += ['a']\n"
        "for n in names[1:]:\n importlib.import_module('.' + n, __name__)",
        "a.py": "import av",
    },
    "own_fallback": {
        "__init__.py": "try:\n from . import a\nexcept ImportError:\n import av",
        "a.py": "import av.absent",
    },
    "optional_part": {"__init__.py": "try:\n from . import a\nexcept ImportError:\n pass", "a.py": "import absent"},
    "unused_method": "class A:\n def __init__(self): self.x = 1\n def run(self):\n  import absent\nA()",
    "renames_no_file": "import pathlib\ndef f(p):\n if p.name == 'x': p.replace(p.parent / 'y')\n"
    "f(pathlib.Path(__file__))",
    "uncalled": "def run():\n import absent",
    "planted": "import sys, types\nsys.modules['made_up'] = types.ModuleType('x')\nimport made_up",
    "patched": "import av\nav.extra = 1\nfrom av import extra",
    "vendored": {"__init__.py": ON_PATH + "import inner", "vendor/inner.py": "import av"},
    "circular": {"__init__.py": "from . import a", "a.py": "from . import b\nX = 1", "b.py": "from . import a"},
    "star": {"__init__.py": "from .a import X", "a.py": "from .b import *", "b.py": "X = 1"},
    "made_names": {"__init__.py": "from .a import X", "a.py": "globals()['X'] = 1"},
    "unused_file": {"__init__.py": "", "old.py": "import absent\nprint 'old'"},
    "with space é": "import comfy.utils\nrun = comfy.utils.upscale",
    "latin_1": {"__init__.py": "# coding: latin-1\nimport av # é".encode("latin-1")},
    "bom_crlf": {"__init__.py": "\ufeffimport av\r\n".encode()},
    "huge": "import av\n" + f"X = '{'a' * 1000}'\n" * (MOST_BYTES // 900),
}
FAIL = {
    "plain": "import absent",
    "name": "from av import absent",
    "lazy_name": "from transformers import Absent",
    "base_class": "import av\nclass Mine(av.Absent): pass",
    "submodule": "import av.absent",
    "wrong_handler": "try:\n import absent\nexcept KeyError:\n pass",
    "raised_again": "try:\n import absent\nexcept ImportError:\n raise RuntimeError('install it')",
    "both_ways": "try:\n import absent\nexcept ImportError:\n import absent_too",
    "this_system": "import sys\nif sys.platform != 'darwin':\n import absent",
    "called": "def setup():\n import absent\nsetup()",
    "by_list": {
        "__init__.py": "import importlib\nfor n in ['a']:\n importlib.import_module(f'.{n}', __name__)",
        "a.py": "import absent",
    },
    "vendored_fails": {"__init__.py": ON_PATH + "import inner_too", "vendor/inner_too.py": "import absent"},
    "app_module": "import comfy.absent",
    "app_name": "from comfy.utils import absent",
    "own_file": "from .absent import X",
    "syntax": "import av\nprint 'old'",
    "undeclared_encoding": {"__init__.py": "X = 'é'".encode("cp1252")},
    "utf_16": {"__init__.py": "import av".encode("utf-16")},
    "huge_fails": "import absent\n" + LOAD["huge"],
    "dunder": "__import__('absent')",
    "stray_return": "import av\nreturn",
    "late_future": "from __future__ import annotations",
    "second_witness": {
        "__init__.py": "import importlib, json\nimportlib.import_module(json.loads('\".a\"'), __name__)",
        "a.py": "import webcolors",
        "requirements.txt": b"webcolors",
    },
}
for name, code in LOADERS.items():
    LOAD[f"by_{name}_ok"] = {"__init__.py": HERE + code, "py/a.py": "import av"}
    FAIL[f"by_{name}_bad"] = {"__init__.py": HERE + code, "py/a.py": "import absent"}


def add_nodes(app, nodes):
    for name, files in nodes.items():
        for file, code in (files if isinstance(files, dict) else {"__init__.py": files}).items():
            path = app.folder / "custom_nodes" / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(code if isinstance(code, bytes) else (WITNESS + code).encode())


@pytest.mark.parametrize("python", ["own", "3.8", "3.13"])
def test_each_shape_is_read_as_it_really_loads(small_app, python):
    if python != "own":
        found = next(REAL_HOME.glob(f".pyenv/versions/{python}.*/bin/python"), None)
        if found is None or wheels.WINDOWS:
            pytest.skip(f"needs pyenv's Python {python}")
        prefix, site = small_app.venv.prefix, small_app.venv.site.rename(small_app.folder.parent / "site")
        subprocess.run([found, "-m", "venv", "--clear", "--without-pip", prefix], check=True)
        small_app.venv = Venv(prefix, create=False)
        shutil.copytree(site, small_app.venv.site, dirs_exist_ok=True)
    add_nodes(small_app, LOAD | FAIL | UNSURE)
    if not wheels.WINDOWS:
        for name in ("plain", "vendored_fails"):
            (small_app.folder / "custom_nodes" / name / "loop").symlink_to("..")
            (small_app.folder / "custom_nodes" / name / "requirements.txt").symlink_to("requirements.txt")
    assert small_app.truth() == (True, set(FAIL))
    if not wheels.WINDOWS:
        (small_app.folder / "custom_nodes/itself").symlink_to("itself")
        os.mkfifo(small_app.folder / "custom_nodes/name/requirements.txt")
        os.mkfifo(small_app.folder / "custom_nodes/pipe.py")
    for round_number in range(2):  # the second reads the outlines that the first left, some of them cut short
        small_app.write("comfy/text.py", f"from transformers import Qwen2Tokenizer  # {round_number}")
        result = api.check_beside_app(small_app)
        assert (set(result.app.failing), set(result.app.unsure)) == (set(FAIL), set(UNSURE))
        assert (result.app.loading, result.gaps) == (len(LOAD) + 2, ())
        outlines = sorted(paths.bytecode_folder(small_app.venv.environment.id).glob("outlines/*"))
        assert outlines
        for outline in outlines[::5]:
            os.truncate(outline, 40)


simple = st.sampled_from(
    [
        *("import av", "import absent", "from av import absent", "from numpy import dtypes", "import comfy.absent"),
        *("flag = True", "flag = False", "flag = random.random() > 2", "flag = hasattr(sys, 'absent')", "pass"),
        *("1 / 0", "raise ImportError"),
    ]
)
SHAPES = (
    "if flag:\n{}\nelse:\n{}",
    "if not flag and sys.version_info > (3,):\n{}\nelse:\n{}",
    "try:\n{}\nexcept ImportError:\n{}",
    "try:\n{}\nexcept Exception:\n flag = False\nelse:\n{}",
    "try:\n{}\nexcept ZeroDivisionError:\n{}",
    "try:\n{}\nfinally:\n{}",
    "for _ in (1, 2):\n{}\n if flag: break\n{}",
    "with contextlib.suppress(Exception):\n{}\n{}",
    "with contextlib.nullcontext():\n{}\n{}",
    "for n in [1, 2]:\n if flag: continue\n{}\nelse:\n{}",
    "while random.random() < 2:\n{}\n{}\n break",
    "def f():\n global flag\n{}\n if flag: return\n{}\nf()",
)


def nested(inner):
    block = st.lists(inner, min_size=1, max_size=2).map(lambda lines: textwrap.indent("\n".join(lines), " "))
    return st.builds(str.format, st.sampled_from(SHAPES), block, block)


programs = st.lists(st.recursive(simple, nested, max_leaves=5), min_size=1, max_size=3).map("\n".join)


@pytest.mark.skipif(wheels.WINE, reason="the reader is the same there, and each round takes ten seconds")
@settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(programs, min_size=40, max_size=40))
def test_no_node_is_wrongly_accused_or_vouched_for(small_app, codes):
    nodes = {f"n{i}": f"import contextlib, random, sys\nflag = None\n{code}" for i, code in enumerate(codes)}
    add_nodes(small_app, nodes)
    app, failed = api.check_beside_app(small_app).app, small_app.truth()[1]
    assert [nodes[name] for name in set(app.failing) - failed] == []
    # It tries imports, and does not look for other mistakes.
    missed = [nodes[name] for name in failed - {*app.failing, *app.unsure}]
    assert [code for code in missed if not any(words in code for words in ("1 / 0", "raise", "global"))] == []
