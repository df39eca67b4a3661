"""A program written against the release keeps working: its names, signatures, flags and JSON keys are all there."""

import importlib
import inspect
import sys
from functools import reduce

import pytest

from tests.promises import flags, release

ONLY_ON = {
    "torchkeeper_tray.linux": "linux",
    "torchkeeper_tray.windows.desktop": "win32",
    "torchkeeper_tray.windows.dialogs": "win32",
}


def recorded(name):
    return (release.RECORDED / name).read_text(encoding="utf-8").splitlines()


def released_modules():
    modules = {}
    for line in recorded("python.txt"):
        if line.startswith(" "):
            modules[next(reversed(modules))].append(line.strip())
        elif line:
            modules[line] = []
    return modules


def misfits(released, function):
    """Why some call that was right for the `released` parameters is not right for this function."""
    old = inspect.signature(eval(f"lambda {released}: None")).parameters
    new = inspect.signature(function).parameters
    for place, (name, was) in enumerate(old.items()):
        now = new.get(name)
        if now is None or now.kind != was.kind:
            yield f"{name} is gone"
        elif was.kind == was.POSITIONAL_OR_KEYWORD and list(new).index(name) != place:
            yield f"{name} has moved"
        elif was.default is not was.empty and (now.default is now.empty or was.default not in (..., now.default)):
            yield f"{name} has lost its default"
    for name, now in new.items():
        if name not in old and now.default is now.empty and now.kind not in (now.VAR_POSITIONAL, now.VAR_KEYWORD):
            yield f"{name} is new, and needed"


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a, b=1: 0, True),
        (lambda a, b=1, c=2, *, d=3: 0, True),
        (lambda a: 0, False),
        (lambda a, c=1: 0, False),
        (lambda a, b: 0, False),
        (lambda a, b=2: 0, False),
        (lambda a, *, b=1: 0, False),
        (lambda a, c=0, b=1: 0, False),
        (lambda a, b=1, *, c: 0, False),
    ],
)
def test_a_broken_signature_would_be_noticed(function, fits):
    assert (not list(misfits("a, b=1", function))) == fits


def test_every_released_name_is_there_and_takes_the_same_calls():
    broken = []
    for module, lines in released_modules().items():
        if any(module.startswith(start) and sys.platform != platform for start, platform in ONLY_ON.items()):
            continue
        imported = importlib.import_module(module)
        for name, is_called, parameters in (line.partition("(") for line in lines):
            found = reduce(lambda owner, part: getattr(owner, part, ...), name.split("."), imported)
            reasons = ["gone"] if found is ... else misfits(parameters[:-1], found) if is_called else []
            broken += [f"{module}.{name}: {reason}" for reason in reasons]
    assert broken == []


def test_every_released_command_and_flag_is_there():
    now = set(flags.lines())
    now |= {line.replace("optional", "needed") for line in now}  # an argument may become optional
    assert set(recorded("flags.txt")) - now == set()


def test_every_released_json_key_is_printed_with_the_same_type(machine, old_cudnn_venv, tmp_path):
    machine.nvidia()
    printed = release.use(old_cudnn_venv, tmp_path)
    now = {line for command, document in printed.items() for line in release.keys_in(document, command)}
    assert set(recorded("json-keys.txt")) - now == set()
