"""Writes errors as Python and the apps print them."""

import textwrap

PORTABLE = r"C:\AI apps\ComfyUI_windows_portable"
APP, SITE = rf"{PORTABLE}\ComfyUI", rf"{PORTABLE}\python_embeded\Lib\site-packages"
PIP = rf'"{PORTABLE}\python_embeded\python.exe" -m pip'
NODE = rf"{APP}\custom_nodes\Paint-Nodes"


def traceback(error, *frames):
    """A frame is a path, or a path and its function."""
    lines = ["Traceback (most recent call last):"]
    for number, frame in enumerate(frames, 1):
        path, function = (frame, "<module>") if isinstance(frame, str) else frame
        lines += [f'  File "{path}", line {number}, in {function}', "    go_on()", "    ^^^^^^^"]
    return "\n".join([*lines, error, ""])


def package(module, file="__init__.py"):
    return rf"{SITE}\{module}\{file}"


def at_start(error, *frames):
    return traceback(error, rf"{APP}\main.py", rf"{APP}\comfy\sd.py", *frames)


def in_node(error, *frames, node=NODE):
    loader = [(rf"{APP}\nodes.py", "load_custom_node"), ("<frozen importlib._bootstrap>", "_call_with_frames_removed")]
    return (
        traceback(error, *loader, rf"{node}\__init__.py", *frames)
        + f"\nCannot import {node} module for custom nodes: {error.partition(': ')[2]}\n"
        + f"\nImport times for custom nodes:\n   0.1 seconds (IMPORT FAILED): {node}\n\nStarting server\n"
    )


def in_job(error, *frames):
    heading = f"got prompt\n!!! Exception during processing !!! {error.partition(': ')[2]}\n"
    return heading + traceback(error, (rf"{APP}\execution.py", "execute"), (rf"{NODE}\paint.py", "run"), *frames)


def each_line(change):
    return lambda text: "\n".join(map(change, text.split("\n")))


def chopped(width):
    return each_line(lambda line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))


def wrapped(width, **options):
    return each_line(lambda line: textwrap.fill(line, width, **options))
