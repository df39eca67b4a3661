"""The probe: python torchkeeper_probe.py REQUEST.json

It writes JSON lines to the file named in the request, never to stdout, which packages print to. Each step is announced
before it begins, so a crash or a hang has a name.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.util
import json
import os
import re
import sys
import threading
import time
import traceback
import warnings
from functools import partial
from typing import Any, Callable

FORMAT = 1
MEMORY_LIMIT_BYTES = 480 * 2**20
TASK_MEMORY_BYTES = 4 * 2**30  # for work of a real job's size
MOST_WARNINGS = 50
GPU_LIBRARIES = r"(lib)?(cudnn|cublas|nvjitlink|miopen|rocblas|hipblas|amdhip|cudart)"
HERE = os.path.dirname(os.path.abspath(__file__))


def sibling(name: str) -> Any:
    """Imports a module from this folder.

    By path: embedded Python does not search a script's folder, and no name of ours should shadow a package.
    """
    spec = importlib.util.spec_from_file_location(f"torchkeeper_{name}", os.path.join(HERE, f"{name}.py"))
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def loaded_libraries(names: str) -> list[str]:
    if sys.platform == "win32":
        import ctypes

        modules = (ctypes.c_void_p * 4096)()
        used = ctypes.c_uint32()
        name = ctypes.create_unicode_buffer(32768)
        kernel32 = ctypes.WinDLL("kernel32")
        paths = []
        kernel32.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(used))
        for module in modules[: used.value // ctypes.sizeof(ctypes.c_void_p)]:
            kernel32.GetModuleFileNameW(ctypes.c_void_p(module), name, len(name))
            paths.append(name.value)
    else:
        with open("/proc/self/maps", "rb") as maps:
            paths = [os.fsdecode(line[line.index(b"/") :].rstrip(b"\n")) for line in maps if b"/" in line]
    wanted = re.compile(names, re.IGNORECASE)
    return sorted({os.path.realpath(path) for path in set(paths) if wanted.match(os.path.basename(path))})


class Probe:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.output = open(request["output"], "a", encoding="ascii")  # noqa: SIM115
        self.kernels = sibling("kernels")
        self.stopwatch = sibling("stopwatch")
        self.cards = sibling("card")
        self.blocks = sibling("blocks")
        self.timing = sibling("timing")
        self.torch: Any = None
        self.card: Any = None  # torch.cuda, which also serves ROCm, or torch.xpu
        self.device = "cpu"
        self.shrink = 1
        self.has_bf16 = False
        self.described: dict[str, Any] = {}
        self.head_start: Any = None
        self.reader = threading.Thread(target=self.read_rest, daemon=True)
        self.warned: set[str] = set()

    def say(self, **record: Any) -> None:
        self.output.write(json.dumps({"format": FORMAT, "at": time.time(), **record}) + "\n")
        self.output.flush()

    def warn(self, message: object, *details: Any, **more: Any) -> None:
        text = str(message)[:1000]
        if len(self.warned) < MOST_WARNINGS and text not in self.warned:
            self.warned.add(text)
            self.say(warning=text)

    def step(self, name: str, action: Callable[[], dict[str, Any] | None]) -> bool:
        self.say(begin=name)
        try:
            self.say(done=name, data=action() or {})
        except BaseException as error:  # a package may even call sys.exit
            # A wrapper's message often leaves out the reason.
            chain = [error, error.__cause__] if error.__cause__ else [error]
            message = "".join(line for item in chain for line in traceback.format_exception_only(type(item), item))
            unsupported = not isinstance(error, RuntimeError) or "not implemented" in message
            self.say(
                failed=name,
                message=message if len(message) < 20000 else f"{message[:10000]}\n{message[-10000:]}",
                memory=self.kernels.is_out_of_memory(error),
                unsupported=unsupported or isinstance(error, NotImplementedError),
            )
            return False
        return True

    def start(self) -> dict[str, Any]:
        arm = self.request["arm"]
        for name in arm["dropped"]:  # again, because a .pth file may have set them since
            os.environ.pop(name, None)
        os.environ.update(arm["variables"])
        sibling("as_app").set_variables(self.request.get("own_settings"), self.request.get("only") == "allocator")
        variables = {name: os.environ[name] for name in self.request["watched"] if name in os.environ}
        return {"variables": variables, "pid": os.getpid(), "python_version": "{}.{}".format(*sys.version_info)}

    def read_rest(self) -> None:
        """A probe that was started early gets the rest of its request while it imports torch."""
        if rest := self.request.get("rest"):
            while not os.path.exists(rest):
                time.sleep(0.02)
            with open(rest, encoding="ascii") as stream:
                self.request.update(json.load(stream))
        if self.request.get("head_start"):
            self.head_start = sibling("head_start").HeadStart(self.cards.load_driver)

    def import_torch(self) -> dict[str, Any]:
        if self.request["arm"]["preload"]:
            sibling("preload").preload(self.request["arm"]["preload"])
        self.reader.start()
        torch = self.torch = importlib.import_module("torch")
        torch.set_grad_enabled(False)
        flags = torch._C._cuda_getArchFlags() if hasattr(torch._C, "_cuda_getArchFlags") else None
        return {"torch_file": torch.__file__, "archs": flags.split() if flags else None}

    def numpy(self) -> None:
        self.torch.from_numpy(self.torch.zeros(2).numpy())

    def cudnn(self) -> dict[str, Any]:
        # torch.backends.cudnn.version() would raise on a mismatch, and tell neither number.
        module = self.torch._C._cudnn
        return {
            "cudnn_compiled": ".".join(map(str, module.getCompileVersion())),
            "cudnn_runtime": ".".join(map(str, module.getRuntimeVersion())),
        }

    @staticmethod
    def limit_memory(card: Any, count: int) -> None:
        with contextlib.suppress(AttributeError, RuntimeError):
            card.set_per_process_memory_fraction(min(count / card.get_device_properties(0).total_memory, 1.0))

    def open_device(self) -> dict[str, Any]:
        torch = self.torch
        name = "xpu" if self.request["backend"] == "xpu" else "cuda"
        card = getattr(torch, name)
        if not card.is_available():
            return {"gpu_available": False}
        device = self.cards.describe(torch, card.get_device_properties(0), name == "cuda" and not torch.version.hip)
        self.described = device
        self.shrink = self.cards.shrink_for(device)
        if device["capability"]:
            self.has_bf16 = device["capability"] >= [8, 0]
        else:
            self.has_bf16 = not (device["gfx"] or "").startswith(("gfx8", "gfx10"))
        self.limit_memory(card, MEMORY_LIMIT_BYTES)
        card.synchronize()
        if torch.version.hip:  # a layer with a bias is what goes through hipBLASLt, which some cards lack
            square = torch.empty((64, 64), dtype=torch.float16, device=name).normal_(0, 1)
            torch.nn.functional.linear(square, square, square[0])
        self.card, self.device = card, name
        forced, switch = self.request["arm"]["cudnn"], self.request["miopen_switch"]
        if forced is not None:
            torch.backends.cudnn.enabled = forced
        elif self.request.get("miopen_off"):
            torch.backends.cudnn.enabled = bool(switch) and os.environ.get(switch) == "1"
        return {"gpu_available": True, "device": device, **self.switches()}

    def switches(self) -> dict[str, Any]:
        """Whether cuDNN and fused attention are on.

        A package's start-up file can turn off cuDNN or fused attention for every program in the environment.
        """
        backends = self.torch.backends
        fused = [kind for kind in ("flash", "mem_efficient", "cudnn") if hasattr(backends.cuda, f"enable_{kind}_sdp")]
        if self.request["arm"].get("fused_attention"):
            for kind in fused:
                getattr(backends.cuda, f"enable_{kind}_sdp")(True)
        enabled = [getattr(backends.cuda, f"{kind}_sdp_enabled")() for kind in fused]
        return {"cudnn_enabled": bool(backends.cudnn.enabled), "attention_enabled": any(enabled) if fused else None}

    def new_suite(self) -> Any:
        suite = self.kernels.Kernels(self.torch, self.device, self.shrink, self.has_bf16)
        pattern = self.request.get("slow_at_fp16")
        if self.card and pattern and re.search(pattern, self.described["name"]):
            suite.apps_half = suite.single
        return suite

    def timer(self) -> Any:
        return self.timing.Timer(self, MEMORY_LIMIT_BYTES)

    def prove_accelerator(self, suite: Any, task: dict[str, Any]) -> None:
        proofs = sibling("accelerators").Proofs(suite, task["first_attention"], sibling)
        prove = partial(proofs.prove, task["name"], self.timer().seconds_of, loaded_libraries)
        self.step(f"accelerator:{task['name']}", prove)

    def compare_settings(self, suite: Any, task: dict[str, Any]) -> None:
        tuning, accelerators = sibling("tuning"), sibling("accelerators")
        blocks = self.blocks.Blocks(self.kernels, suite)
        sides = [tuning.Steps(blocks, suite, accelerators, task[side]) for side in ("present", "other")]
        for kind in tuning.KINDS:
            self.step(f"tuning:{kind}", partial(tuning.compare, kind, *sides))

    def run_only(self, only: str) -> None:
        """What needs a process of its own."""
        tasks = {"accelerator": self.prove_accelerator, "tuning": self.compare_settings}
        if only not in tasks:
            self.step(only, partial(sibling("as_app").QUESTIONS[only], self.torch))
        elif not self.request["use_card"] or self.step("device", self.open_device):
            if self.card:
                self.limit_memory(self.card, TASK_MEMORY_BYTES)
            gc.freeze()
            gc.enable()
            tasks[only](self.new_suite(), self.request["task"])

    def run_extras(self) -> None:
        extras = sibling("extras")
        torch, request = self.torch, self.request
        if request["attention_backends"] and self.device == "cuda":
            self.step("attention-backends", lambda: {"attention_backends": extras.attention_backends(torch)})
        for name, (module, needs_card) in request["companions"].items():
            if self.device == "cuda" or not needs_card:
                self.step(f"companion:{name}", lambda: extras.try_companion(torch, name, module, self.device))  # noqa: B023

    def run(self) -> None:
        request = self.request
        warnings.showwarning = self.warn
        self.step("start", self.start)
        is_loaded = self.step("import", self.import_torch)
        if is_loaded:
            self.reader.join()
        if is_loaded and request.get("only"):
            self.run_only(request["only"])
        elif is_loaded:
            if request["numpy"]:
                self.step("numpy", self.numpy)
            if self.torch.version.cuda and hasattr(self.torch._C, "_cudnn"):
                self.step("cudnn", self.cudnn)
            opened = not request["use_card"] or self.step("device", self.open_device)
            if opened and request["benchmark"]:
                self.timer().benchmark()
            self.step("libraries", lambda: {"libraries": loaded_libraries(GPU_LIBRARIES)})
            if opened:
                gc.freeze()  # or the first collection would go through all of torch
                gc.enable()
                self.run_extras()
        self.say(end=True)


def ask_for_full_speed() -> None:
    """Opts out of Windows' power throttling.

    Windows moves processes without a window to its slow cores, which would look like a slowdown.
    """
    if sys.platform == "win32":
        import ctypes

        power_throttling, never_throttle_speed = 4, (ctypes.c_uint32 * 3)(1, 1, 0)
        with contextlib.suppress(AttributeError):
            ctypes.WinDLL("kernel32").SetProcessInformation(
                ctypes.c_void_p(-1), power_throttling, never_throttle_speed, 12
            )


def main() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    ask_for_full_speed()
    gc.disable()  # importing torch makes much that lasts and little garbage, and a pause would spoil a timing
    with open(sys.argv[1], encoding="ascii") as stream:
        Probe(json.load(stream)).run()
    os._exit(0)  # unloading torch takes half a second, and some drivers crash doing it


if __name__ == "__main__":
    main()
