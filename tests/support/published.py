"""Looks into published wheels without running them."""

import ast
import re
import subprocess
import sys
import zipfile

# torch's wheels for the Mac are a tenth the size of the others, and have the same Python names.
_PLATFORMS = ("macosx_14_0_arm64", "manylinux_2_28_x86_64", "manylinux2014_x86_64", "win_amd64")


def download(requirement, folder):
    for python in ("3.10", "3.12"):
        options = [f"--python-version={python}", *(f"--platform={name}" for name in _PLATFORMS), "--only-binary=:all:"]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", *options, "-d", folder, requirement]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            return zipfile.ZipFile(re.search(r"(?:Saved|already downloaded) (.*\.whl)", done.stdout)[1])
    raise AssertionError(done.stderr)


def _top_level(nodes):
    for node in nodes:
        yield node
        if isinstance(node, (ast.If, ast.Try, ast.With)):
            yield from _top_level([*node.body, *getattr(node, "orelse", ())])


def _defines(wheel, module, name, seen):
    stem = module.replace(".", "/")
    for end in (".py", ".pyi", "/__init__.py", "/__init__.pyi"):
        file = stem + end
        source = wheel.read(file) if file in wheel.NameToInfo and file not in seen else b""
        seen.add(file)
        is_worth_parsing = name.encode() in source or b"import *" in source
        for node in _top_level(ast.parse(source).body if is_worth_parsing else ()):
            targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
            names = [getattr(item, "id", None) or getattr(item, "name", None) for item in targets]
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names = [alias.asname or alias.name for alias in node.names]
            if name in names:
                return True
            if "*" in names:
                base = file.split("/")[: -node.level] if node.level else []
                if _defines(wheel, ".".join([*base, *filter(None, [node.module])]), name, seen):
                    return True
    return False


def provides(wheel, dotted):
    """Whether the wheel has this module, or a module that defines this name."""
    as_module = re.compile(rf"(?:[^/]*\.data/\w+/)?{dotted.replace('.', '/')}(?:/|\.py$|\.[^/]*(?:so|pyd)$)")
    parent, _, name = dotted.rpartition(".")
    return any(map(as_module.match, wheel.namelist())) or bool(parent and _defines(wheel, parent, name, set()))


def mentions(wheel, text, file=r".*\.py"):
    return any(text.encode() in wheel.read(name) for name in wheel.namelist() if re.fullmatch(file, name))
