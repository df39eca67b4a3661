"""An app with ComfyUI's shape that really starts, on small wheels that break as the real packages do."""

import os
import subprocess
import textwrap
from pathlib import Path

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli

# The first line of every file of the app and its nodes, so that a test can tell whether any of them ran.
WITNESS = "open(__import__('os').environ['WITNESS'], 'a', encoding='utf-8').write(__file__ + '\\n')\n"
LOADER = """
import importlib.util, pathlib, sys
import comfy.utils, torchvision.ops
from comfy.text import Qwen2Tokenizer

def load_all():
    here = pathlib.Path(__file__).parent
    for path in (*here.glob("comfy_extras/nodes_*.py"), *sorted(here.glob("custom_nodes/*"))):
        if path.suffix == ".disabled" or path.name == "__pycache__":
            continue
        spec = importlib.util.spec_from_file_location(path.stem, path / "__init__.py" if path.is_dir() else path)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception:
            print("IMPORT FAILED:", path.stem)
"""
FILES = {
    "main.py": "import sys, nodes\nfrom app.frontend_management import Manager\nif __name__ == '__main__':\n"
    "    Manager.path()\n    nodes.load_all()\n    print('ready', flush=True)\n    sys.stdin.readline()\n",
    "nodes.py": LOADER,
    "comfy/utils.py": "import av, torch\nif hasattr(torch, 'zeros'):\n    from numpy import dtypes\n"
    "def upscale(): pass\n",
    "app/frontend_management.py": "class Manager:\n    def path():\n        import comfyui_frontend_package\n",
    "comfy/text.py": "from transformers import Qwen2Tokenizer\n",
    "comfy_extras/nodes_audio.py": "import torchaudio\n",
    "custom_nodes/Video/__init__.py": "from .frames import cv2\n",
    "custom_nodes/Video/frames.py": "import cv2\nfrom comfy.utils import upscale\n",
    "custom_nodes/Quant/__init__.py": "import gguf\ntry:\n    import flash_attn\nexcept ImportError:\n    pass\n",
    "custom_nodes/Off.disabled/__init__.py": "import absent\n",
}
# Its comfy/cli_args.py, for the tests that need one.
OPTIONS = """
import argparse, enum
class Feature(enum.Enum):
    Accumulation = "fp16_accumulation"
    Search = "autotune"
parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--reserve-vram", type=float)
parser.add_argument("--output-directory", type=str)
parser.add_argument("--fast", nargs="*", type=Feature)
parser.add_argument("--cpu", action="store_true")
parser.add_argument("--disable-xformers", action="store_true")
parser.add_argument("--disable-pinned-memory", action="store_true")
parser.add_argument("--enable-triton-backend", action="store_true")
caches = parser.add_mutually_exclusive_group()
caches.add_argument("--cache-none", action="store_true")
caches.add_argument("--cache-classic", action="store_true")
attention = parser.add_mutually_exclusive_group()
attention.add_argument("--use-sage-attention", action="store_true")
attention.add_argument("--use-flash-attention", action="store_true")
"""
REQUIREMENTS = "torch\ntorchvision\ntorchaudio\nnumpy>=1.25.0\ntransformers>=4.37.2\nav\nfrontend==1.0\n"
_LAZY = "from huggingface_hub import is_offline_mode\ndef __getattr__(name):\n    if name == 'Qwen2Tokenizer':\n"
_LAZY += "        return str\n    raise AttributeError(name)\n"
_FOR_NUMPY = "import numpy\nif numpy.MAJOR != {}:\n    raise ImportError('numpy.core.multiarray failed to import')\n"
# name==version: the module, its code, and what it requires. The first version of each is the installed one.
PACKAGES = {
    "numpy==2.2.6": ("numpy", "MAJOR = 2\ndtypes = None\n"),
    "numpy==1.26.4": ("numpy", "MAJOR = 1\ndtypes = None\n"),
    "numpy==1.24.4": ("numpy", "MAJOR = 1\n"),
    "huggingface-hub==1.3": ("huggingface_hub", "is_offline_mode = False\n"),
    "huggingface-hub==0.25.2": ("huggingface_hub", ""),
    "transformers==5.0": ("transformers", _LAZY, "huggingface-hub>=1.0"),
    "transformers==4.30.2": ("transformers", "import huggingface_hub\n", "huggingface-hub"),
    "opencv-python==4.12": ("cv2", _FOR_NUMPY.format(2), "numpy"),
    "opencv-python==4.8.1.78": ("cv2", _FOR_NUMPY.format(1), "numpy"),
    "av==15.0": ("av", ""),
    "gguf==0.17": ("gguf", "def main(): pass\n"),
    "gguf==0.10": ("gguf", "def main(): pass\n"),
    "torchaudio==2.13.0": ("torchaudio", "", "torch"),
    "frontend==1.0": ("comfyui_frontend_package", ""),
    "frontend==2.0": ("comfyui_frontend_package", ""),
}


def package(folder, pin, *definition):
    """The wheel for one of PACKAGES, or for a definition of the same form."""
    (name, _, version), (module, code, *requires) = pin.partition("=="), definition or PACKAGES.get(pin, (None, ""))
    script = "gguf-dump = gguf:main" if name == "gguf" else None
    return wheels.wheel(folder, name, version, {f"{module or name}/__init__.py": code}, requires, script)


class SmallApp:
    def __init__(self, folder, wheel_folder, files=FILES):
        self.folder, self.wheel_folder = Path(folder), wheel_folder
        self.witness = self.folder.parent / "witness"
        for name, code in files.items():
            self.write(name, code)
        (self.folder / "requirements.txt").write_text(REQUIREMENTS)
        healthy = {pin.partition("==")[0]: pin for pin in reversed(PACKAGES)}.values()
        stack = wheels.torch(wheel_folder), wheels.torchvision(wheel_folder, "0.28.0", "2.13.0")
        self.venv = Venv(self.folder / "venv").install(*stack, *map(self.wheel, healthy))

    def __fspath__(self):
        return os.fspath(self.venv)

    def write(self, name, code):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(WITNESS + textwrap.dedent(code), encoding="utf-8")

    def node(self, name, code, requirements=None):
        self.write(f"custom_nodes/{name}/__init__.py", code)
        if requirements is not None:
            (self.folder / "custom_nodes" / name / "requirements.txt").write_text(requirements, encoding="utf-8")

    def wheel(self, pin, *definition):
        return package(self.wheel_folder, pin, *definition)

    def install(self, *pins):
        self.venv.replace(*map(self.wheel, pins))

    def uninstall(self, *names):
        self.venv.uninstall(*names)

    def version(self, name):
        found = [path.name for path in self.venv.site.glob(f"{name.replace('-', '_')}-*.dist-info")]
        return found[0].removesuffix(".dist-info").partition("-")[2] if found else None

    def open(self):
        """It runs until it is sent a line."""
        variables = {**os.environ, "WITNESS": str(self.folder.parent / "real starts"), "PYTHONIOENCODING": "utf-8"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.venv.python, "-B", "main.py"]
        return subprocess.Popen(command, cwd=self.folder, env=variables, encoding="utf-8", **pipes)

    def truth(self):
        """Whether it starts, and the nodes that fail."""
        with self.open() as process:
            lines = process.communicate("\n")[0].splitlines()
        return "ready" in lines, {line.partition(": ")[2] for line in lines if line.startswith("IMPORT FAILED")}

    def check(self, *options):
        return cli("check", self, "--json", *options)

    def agreed_check(self):
        ran, (starts, failed) = self.check(), self.truth()
        assert ran.entry["app"]["starts"] == starts, ran.text
        assert not starts or set(ran.entry["app"]["failing"]) == failed, ran.text
        return ran
