"""A tiny torch for small wheels: it stands in for the card, which tests cannot have.

It really loads the cuDNN files beside it. Its operations only advance a clock, by amounts that depend on the wheel's
knobs, the simulated machine and the variables, so timings are exact and a check takes a moment.

Knobs (torch/knobs.json), which the simulated machine can also set:
    slow        {"conv": 2.0}: factors for "conv", "matmul", "attention", "copy", "launch", "norm"
    pace        a factor for all work on the card: 1 is about an H100, and 4.2 an RTX 4090
    cudnn, fused  false: cuDNN, or every fused attention, is switched off at import
    too_large   "norm": that operation runs out of memory
    on_import   a line of Python to run at import
    nan         "conv": that operation gives NaN
    when        [[{"VARIABLE": "value"}, {knobs}]]: more knobs while all those variables have those values
    first_call  seconds that the first convolution takes
    crash       "conv": that operation kills the process
    refuses     an error's text, which all work on the card raises
    real_seconds  how long each wait for the card really takes, so that NVML can be read meanwhile
    jitter      how unevenly the clock runs, as a fraction
    busy_host   true: other programs take the processor from it for milliseconds at a time
"""

import ctypes
import functools
import glob
import json
import os
import random
import struct
import sys
import time
from types import SimpleNamespace

from torch import version

__version__ = version.__version__
_HERE = os.path.dirname(__file__)


def _read(path):
    if not (path and os.path.exists(path)):
        return {}
    with open(path, encoding="utf-8") as stream:
        return json.load(stream)


_machine = _read(os.environ.get("SIMULATED_MACHINE"))
_knobs = {**_read(os.path.join(_HERE, "knobs.json")), **_machine.get("knobs", {})}
for _condition, _more in _knobs.get("when", ()):
    if all(os.environ.get(name) == value for name, value in _condition.items()):
        _knobs.update(_more)
exec(_knobs.get("on_import", ""))


def _load_cudnn():
    if sys.platform == "win32":
        paths = glob.glob(os.path.join(glob.escape(_HERE), "lib", "*.dll"))
        [ctypes.WinDLL(path) for path in paths]
        with open(next(path for path in paths if "cudnn64" in path), "rb") as stream:
            content = stream.read()
        minor, major, _, patch = struct.unpack_from("<4H", content, content.rfind(b"\xbd\x04\xef\xfe") + 8)
        return major, minor, patch
    name = f"libcudnn.so.{_knobs['compiled'][0]}"
    try:
        stub = ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:  # like torch's RPATH, which outranks LD_LIBRARY_PATH
        places = (os.path.join(_HERE, folder, name) for folder in ("../nvidia/cudnn/lib", "lib"))
        stub = ctypes.CDLL(next(filter(os.path.exists, places), name))
    major, rest = divmod(stub.cudnnGetVersion(), 10000 if _knobs["compiled"][0] >= 9 else 1000)
    return major, *divmod(rest, 100)


_cudnn = _load_cudnn() if version.cuda else None
_C = SimpleNamespace(
    _cudnn=SimpleNamespace(getCompileVersion=lambda: _knobs["compiled"], getRuntimeVersion=lambda: _cudnn),
    _cuda_getArchFlags=lambda: _knobs.get("archs"),
)
_now = _queued = 0.0
time.perf_counter = time.thread_time = lambda: _now


def _after_a_stall():
    global _now
    _now += 0.003
    return _now


if _knobs.get("busy_host"):  # only between kernels: `slow` says what it does to those
    time.perf_counter = lambda: _after_a_stall() if sys._getframe(1).f_code.co_name == "watch" else _now
_COSTS = {"conv": 300e-6, "matmul": 200e-6, "attention": 200e-6, "copy": 100e-6, "launch": 4e-6, "norm": 1e-7}


def _synchronize():
    global _now, _queued
    _now, _queued = _now + _queued, 0.0
    time.sleep(_knobs.get("real_seconds", 0))


@functools.lru_cache(maxsize=1)  # seeding takes longer than all the rest of an operation
def _unevenness(moment):
    return random.Random(moment).random() ** 2


@functools.lru_cache(maxsize=256)  # a check runs some twenty thousand operations
def _cost(kind, device, share, has_cudnn, has_flash):
    if _knobs.get("crash") == kind and has_cudnn:
        os.abort()
    on_card = device != "cpu"
    if version.cuda and on_card and f"sm_{_machine['capability'][0]}" not in _knobs["archs"]:
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    if "refuses" in _knobs and on_card:
        raise RuntimeError(_knobs["refuses"])
    if _knobs.get("too_large") == kind:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    cost = _COSTS[kind] * share * _knobs.get("slow", {}).get(kind, 1)
    if on_card and kind != "launch":
        cost *= _knobs.get("pace", 1)
    if kind == "attention" and not has_flash:
        cost *= 40
    is_too_old = _cudnn and _cudnn < (8, 7) and _machine.get("capability") == [8, 9]
    if kind == "conv" and on_card and (is_too_old or not has_cudnn):
        cost *= 3
    if kind == "attention" and _cudnn and list(_cudnn) < _knobs["compiled"]:
        cost *= 1.6
    if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
        cost *= 1.5
    return cost


def _spend(kind, tensor, share=1):
    global _now, _queued
    device = tensor.device
    cost = _cost(kind, device, share, backends.cudnn.enabled, _fused["flash"])
    if kind == "conv" and device != "cpu":
        _now += _knobs.pop("first_call", 0)
    cost *= 1 + _knobs.get("jitter", 0.01) * _unevenness(int((_now + _queued) * 200))
    if device == "cpu" or kind == "launch":
        _now += cost
    else:
        _queued += cost
    return Tensor(device, float("nan") if _knobs.get("nan") == kind else tensor.value)


class Tensor:
    def __init__(self, device="cpu", value=1.0):
        self.device, self.value = device, value

    def __getattr__(self, name):
        return lambda *arguments, **options: self

    def __getitem__(self, index):
        return self

    def __mul__(self, other):
        return self

    __add__ = __mul__

    def __sub__(self, other):
        return Tensor(value=self.value - other.value)

    def __float__(self):
        return self.value

    def cpu(self):
        return Tensor("cpu", self.value)

    def neg_(self):
        return _spend("launch", self)

    def copy_(self, source, non_blocking):
        return _spend("copy", self)


def empty(shape, dtype=None, device="cpu"):
    return _spend("launch", Tensor(device))


def matmul(left, right):
    return _spend("matmul", left)


def cat(tensors, dimension=0):
    return tensors[0]


def _operation(kind, share=1):
    return lambda tensor, *others, **options: _spend(kind, tensor, share)


def _nothing(*arguments):
    return 0


def _visible():
    """The machine's "cards", or else its one card."""
    cards = [{**_machine, **card} for card in _machine.get("cards", [{}])]
    chosen = os.environ.get("HIP_VISIBLE_DEVICES") if version.hip and "cards" in _machine else None
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES") if chosen is None else chosen
    return [card for index, card in enumerate(cards) if chosen in (None, str(index))]


def _is_available():
    is_there = _machine.get("vendor") == ("amd" if version.hip else "nvidia")
    return is_there and bool(_visible()) and not _machine.get("unusable")


def _properties(index):
    card = _visible()[index]
    major, minor = card.get("capability", (11, 0))
    identity = {"name": card["name"], "gcnArchName": card.get("gfx", ""), "major": major, "minor": minor}
    identity["is_integrated"] = card.get("integrated", False)
    rated = {name: _machine.get(name, 0) for name in ("clock_rate", "memory_clock_rate", "memory_bus_width")}
    return SimpleNamespace(
        **identity, **rated, multi_processor_count=_machine.get("units", 128), total_memory=24 * 2**30
    )


def from_numpy(array):
    if "_no_numpy" in globals():
        raise RuntimeError("Numpy is not available")


zeros = tensor = empty
set_grad_enabled = set_num_threads = _nothing
float16 = bfloat16 = float32 = uint8 = channels_last = None
backends = SimpleNamespace(cudnn=SimpleNamespace(enabled=_knobs.get("cudnn", True)), cuda=SimpleNamespace())
_fused = {"flash": _knobs.get("fused", True)}
if "fused" in _knobs:
    backends.cuda.enable_flash_sdp = lambda on: _fused.update(flash=on)
    backends.cuda.flash_sdp_enabled = lambda: _fused["flash"]
nn = SimpleNamespace(
    functional=SimpleNamespace(
        conv2d=_operation("conv"),
        conv3d=_operation("conv"),
        linear=_operation("matmul", 0.2),
        **dict.fromkeys(("group_norm", "layer_norm", "silu", "gelu", "dropout"), _operation("norm")),
        scaled_dot_product_attention=_operation("attention"),
    ),
    Identity=lambda: id,
)
cuda = SimpleNamespace(
    is_available=_is_available,
    device_count=lambda: len(_visible()),
    get_device_properties=_properties,
    synchronize=_synchronize,
    **dict.fromkeys(
        ("empty_cache", "reset_peak_memory_stats", "max_memory_allocated", "max_memory_reserved"), _nothing
    ),
)
