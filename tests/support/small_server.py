"""The small app's server.py: it runs graphs, and answers as ComfyUI's server does. Only the standard library is used.

A job does not take the time that its nodes say that they took; its history just tells so.
"""

import collections
import contextlib
import ctypes
import importlib.util
import json
import os
import pathlib
import shutil
import sys
import time
import traceback
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

HERE = pathlib.Path(__file__).resolve().parent
WRITES = collections.deque(maxlen=300)
TYPES, HISTORY, CACHE, RUNNING = {}, {}, {}, []


def say(text):
    WRITES.append({"t": datetime.now().isoformat(), "m": text + "\n"})
    print(text, flush=True)


def hold_a_library_of_torch():
    """That is how the service tells an app from other scripts. The stand-in torch has none."""
    import _queue

    import torch

    source = getattr(_queue, "__file__", None) or importlib.import_module("_ctypes").__file__
    copy = pathlib.Path(torch.__file__).parent / "__pycache__" / f"held-{os.getpid()}.dll"
    copy.parent.mkdir(exist_ok=True)
    shutil.copy(source, copy)
    ctypes.CDLL(str(copy))


def load_nodes():
    times = []
    for path in sorted(HERE.glob("custom_nodes/*/__init__.py")):
        if path.parent.suffix == ".disabled":
            continue
        spec = importlib.util.spec_from_file_location(path.parent.name, path)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            say(traceback.format_exc())
            say(f"Cannot import {path.parent} module for custom nodes: {error}")
            times.append(f"   0.0 seconds (IMPORT FAILED): {path.parent}")
            continue
        TYPES.update({name: (spec.name, each) for name, each in getattr(module, "NODE_CLASS_MAPPINGS", {}).items()})
        times.append(f"{getattr(module, 'LOADS_IN', 0):6.1f} seconds: {path.parent}")
    for line in ("Import times for custom nodes:", *times):
        say(line)


def described():
    kinds = {"text": ["STRING", {"multiline": True}], "access": ["STRING"], "model": [["cats.safetensors"]]}
    return {
        name: {"python_module": f"custom_nodes.{pack}", "input": {"required": kinds | getattr(run, "needs", {})}}
        for name, (pack, run) in TYPES.items()
    }


def execute(job_id, graph, extra):
    """In the order of the ids. A node gives the seconds that it took."""
    seconds, cached, last = 0.01, [], ("execution_success", {})
    RUNNING.append([0, job_id, graph, extra, [max(graph)]])
    for key, node in sorted(graph.items()):
        links = [value[0] for value in node["inputs"].values() if isinstance(value, list)]
        if CACHE.get(key) == node and set(links) <= set(cached):
            cached.append(key)
            continue
        if node["inputs"].get("waits"):
            return
        try:
            seconds += TYPES[node["class_type"]][1](**node["inputs"])
            CACHE[key] = None if (HERE / "no-cache").exists() or "--cache-none" in sys.argv else node
        except KeyboardInterrupt:
            last = "execution_interrupted", {"node_id": key}
            break
        except Exception as error:
            say(f"!!! Exception during processing !!! {error}\n{traceback.format_exc()}")
            last = "execution_error", {
                "node_id": key, "node_type": node["class_type"], "exception_type": type(error).__name__,
                "exception_message": f"{error}\n", "traceback": traceback.format_tb(error.__traceback__),
                "current_inputs": {name: [value] for name, value in node["inputs"].items()},
            }  # fmt: skip
            break
    ended = time.time() * 1000
    began = {"timestamp": ended - seconds * 1000}
    messages = [("execution_start", began), ("execution_cached", {**began, "nodes": cached})]
    RUNNING[-1][2] = {key: {**node, "is_changed": [float("nan")]} for key, node in graph.items()}
    shown = [{"filename": path.name, "subfolder": "", "type": "output"} for path in HERE.glob("output/*.png")]
    HISTORY[job_id] = {
        "prompt": RUNNING.pop(),
        "outputs": {max(graph): {"images": shown}},
        "status": {"messages": [*messages, (last[0], {**last[1], "timestamp": ended})]},
    }
    say(f"Prompt executed in {seconds:.2f} seconds")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *message):
        with (HERE.parent / "requests.txt").open("a") as file:
            file.write(f"{self.command} {self.path}\n")

    def answer(self, value):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        path, _, count = self.path.partition("?max_items=")
        job_id = path.removeprefix("/history/")
        answers = {
            "/system_stats": lambda: {"system": {"argv": sys.argv}, "devices": []},
            "/internal/logs/raw": lambda: {"entries": list(WRITES)},
            "/object_info": described,
            "/history": lambda: dict(list(HISTORY.items())[-int(count) :]),
            "/prompt": lambda: {"exec_info": {"queue_remaining": len(RUNNING)}},
            "/queue": lambda: {"queue_running": RUNNING},
        }
        self.answer(answers[path]() if path in answers else {job_id: HISTORY[job_id]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))  # left unread, it resets the line
        if self.path == "/restart":  # as ComfyUI-Manager does it
            self.answer({})
            os.execv(sys.executable, [sys.executable, *sys.argv])
        job_id = str(uuid.uuid4())
        say("got prompt")
        for key, node in asked["prompt"].items():
            for name in getattr(TYPES[node["class_type"]][1], "needs", {}).keys() - node["inputs"].keys():
                say(f"\x1b[31m[ERROR]\x1b[0m * {node['class_type']} {key}:")
                say(f"\x1b[31m[ERROR]\x1b[0m   - Required input is missing: {name}")
                self.answer({})
                return
        execute(job_id, asked["prompt"], asked["extra_data"])
        self.answer({"prompt_id": job_id})


def serve():
    hold_a_library_of_torch()
    load_nodes()
    if "--disable-pinned-memory" not in sys.argv:
        say("Enabled pinned memory")
    if "--dont-print-server" not in sys.argv:
        say("Starting server")
    HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
