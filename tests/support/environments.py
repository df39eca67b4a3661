"""Real venvs in scratch folders."""

import hashlib
import importlib.metadata
import importlib.util
import os
import py_compile
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import installer
import pip
import pytest
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from packaging.requirements import Requirement

from torchkeeper.observe.environments.locate import locate

WINDOWS = sys.platform == "win32"
PIP_RUNNER = Path(pip.__file__).with_name("__pip-runner__.py")


def link_or_copy(source, target):
    if not os.access(Path(target).parent, os.F_OK):  # under Wine, a stat takes fifty times as long
        Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:
        shutil.copy2(source, target)


def real_distribution(name):
    try:
        return importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"needs {name} in the test environment")


def pip_arguments(arguments):
    offline = ["--no-index"] if arguments[0] == "install" else []
    return ["--isolated", *map(os.fspath, arguments), *offline, "--disable-pip-version-check", "-q"]


class Venv:
    """Pass it to `cli` as it is; `environment` is the product's view of it."""

    def __init__(self, prefix, create=True):
        self.prefix = Path(prefix)
        if create:
            venv.EnvBuilder(symlinks=not WINDOWS).create(self.prefix)
        self.environment = locate(self.prefix)
        self.python, self.site = self.environment.python, self.environment.site_packages

    def __fspath__(self):
        return str(self.prefix)

    def install(self, *wheels):
        """Quickly, into an environment that lacks those packages. `pip` and `uv` run the real installers."""
        scheme = dict.fromkeys(("purelib", "platlib"), str(self.site))
        scheme |= {"scripts": str(self.python.parent), "data": str(self.prefix), "headers": str(self.prefix)}
        kind = "win-amd64" if WINDOWS else "posix"
        for wheel in wheels:
            with WheelFile.open(wheel) as source:
                destination = SchemeDictionaryDestination(scheme, str(self.python), kind, overwrite_existing=True)
                installer.install(source, destination, {"INSTALLER": b"pip\n"})
        for source in (self.site / "torch/version.py", self.site / "torch/__init__.py"):
            if source.exists():  # as after pip, so that a check has no bytecode to make
                py_compile.compile(source)
        return self

    def uninstall(self, *names):
        """Quickly, by the lists of files as pip does. A package that is not there is passed over."""
        for name in names:
            for distribution in list(importlib.metadata.distributions(name=name, path=[str(self.site)])):
                for path in [Path(os.path.normpath(file.locate())) for file in distribution.files]:
                    path.unlink(missing_ok=True)
                    self._remove_leftovers_of(path)

    def replace(self, *wheels):
        """Quickly. `reinstall` does the same with the real pip."""
        self.uninstall(*(Path(wheel).name.partition("-")[0] for wheel in wheels))
        self.install(*wheels)

    def _remove_leftovers_of(self, path):
        bytecode = Path(importlib.util.cache_from_source(path))
        if path.suffix == ".py":
            bytecode.unlink(missing_ok=True)
        for folder in bytecode.parents:
            if self.site not in folder.parents or any(folder.glob("*")):
                return
            if folder.exists():
                folder.rmdir()

    def link_real(self, *names, headers=False):
        """Hard-links packages of the Python that runs the tests, with all they need. Never write to those in place.

        Only compiling needs their `headers`, which are thousands of files.
        """
        pending, done = [Requirement(name) for name in names], set()
        while pending:
            wanted = pending.pop()
            if (wanted.name.lower(), frozenset(wanted.extras)) in done:
                continue
            done.add((wanted.name.lower(), frozenset(wanted.extras)))
            distribution = real_distribution(wanted.name)
            root = str(distribution.locate_file(""))
            listed = [line.rsplit(",", 2)[0] for line in distribution.read_text("RECORD").splitlines()]
            listed = [path for path in listed if not path.startswith("..") and (headers or "/include/" not in path)]
            # uv lists no bytecode, even where there is some.
            compiled = (importlib.util.cache_from_source(path) for path in listed if path.endswith(".py"))
            for path in {*map(os.path.normpath, listed), *map(os.path.normpath, compiled)}:
                if os.access(f"{root}/{path}", os.F_OK):
                    link_or_copy(f"{root}/{path}", self.site / path)
            needs = map(Requirement, distribution.requires or ())
            extras = {"", *wanted.extras}
            needs = (n for n in needs if not n.marker or any(n.marker.evaluate({"extra": e}) for e in extras))
            pending += [n for n in needs if any(importlib.metadata.distributions(name=n.name))]
        return self

    def pip_command(self, *arguments):
        return [sys.executable, "-m", "pip", "--python", str(self.python), *pip_arguments(arguments)]

    def pip(self, *arguments):
        """Real pip, offline. This is the process that `pip_command` would start after loading pip once itself."""
        # Without a PATH it does not run rustc and lsb_release to name them in its user agent.
        variables = os.environ if WINDOWS else {**os.environ, "PATH": os.devnull}
        command = [self.python, PIP_RUNNER, *pip_arguments(arguments)]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, env=variables)

    def reinstall(self, *wheels):
        self.pip("install", "--force-reinstall", "--no-deps", *wheels)

    def uv(self, *arguments):
        """Real uv, offline."""
        if WINDOWS:
            pytest.skip("under Wine, uv.exe starts only as tests.support.installers sets it up")
        from uv import find_uv_bin

        command = [find_uv_bin(), "pip", *map(os.fspath, arguments), "--python", self.python]
        subprocess.run([*command, "--offline", "--no-config", "-q"], check=True)

    def run(self, code, **variables):
        """What a line of Python prints there."""
        command = [self.python, "-B", "-X", "utf8", "-c", code]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", env={**os.environ, **variables})
        assert done.returncode == 0, done.stderr
        assert not done.stderr
        return done.stdout.strip()

    def torch_version(self):
        return self.run("import torch; print(torch.__version__)")

    def cudnn_version(self):
        """The cuDNN that a fresh process loads, such as "8.7.0"."""
        return self.run("import torch; print(*torch._C._cudnn.getRuntimeVersion(), sep='.')")

    def snapshot(self):
        return snapshot(self.prefix)


def embedded_python(prefix, imports_site=True, more_paths=()):
    """A Windows Python laid out like ComfyUI's portable one. It borrows the standard library."""
    base = Path(sys.base_prefix)
    for file in (base / "python.exe", *base.glob("*.dll"), *base.glob("Library/bin/*.dll")):  # conda keeps some there
        link_or_copy(file, prefix / file.name)
    (prefix / "Lib/site-packages").mkdir(parents=True, exist_ok=True)
    lines = [base / "Lib", base / "DLLs", ".", "Lib/site-packages", *more_paths]
    if imports_site:
        lines.append("import site")
    (prefix / f"python3{sys.version_info.minor}._pth").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return Venv(prefix, create=False)


def snapshot(root):
    """Every folder and every file's hash, less torchkeeper's own folder."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".torchkeeper"]
        found[os.path.relpath(folder, root)] = "folder"
        for name in names:
            path = os.path.join(folder, name)
            checksum = hashlib.sha256()
            if not os.path.islink(path):
                with open(path, "rb") as stream:
                    while block := stream.read(2**20):
                        checksum.update(block)
            found[os.path.relpath(path, root)] = checksum.hexdigest()
    return found


def repack(distribution, folder, headers=True):
    """The wheel that an installed package came from, rebuilt so that no test needs the network."""
    info = next(file.parts[0] for file in distribution.files if file.parts[0].endswith(".dist-info"))
    tag = next(line[5:] for line in distribution.read_text("WHEEL").splitlines() if line.startswith("Tag: "))
    path, record = Path(folder, f"{info.removesuffix('.dist-info')}-{tag}.whl"), ""
    added_by_installer = {f"{info}/{name}" for name in ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json")}
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in distribution.files:
            if "include" in file.parts and not headers:
                continue
            if file.hash and file.parts[0] != ".." and str(file) not in added_by_installer and file.locate().exists():
                archive.write(file.locate(), str(file))
                record += f"{file},{file.hash.mode}={file.hash.value},{file.size}\n"
        archive.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return path
