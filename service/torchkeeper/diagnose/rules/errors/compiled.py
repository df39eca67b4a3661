"""A package's compiled part does not load: it is made for another torch, CUDA or system, or a library is missing."""

import re

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.errors import remedies
from torchkeeper.diagnose.rules.errors.case import Case, Cause, distinct_fixes, package_at
from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.module_names import BUILT_FOR_ONE_TORCH, package_of

_OF_TORCH = re.compile(r"_ZNK?(?:2at|3c10|5torch)|@(?:c10|at|torch)@@|\btorch_\w|libtorch|libc10")
_LIBRARY = re.compile(r"\b(lib[\w+-]{1,60}\.so[\d.]{0,12}): cannot open|\b([\w+-]{1,60}\.dll)'? (?:is|was) not found")
_OF_CUDA = re.compile(r"(?:lib)?(?:cu|nv|nccl)")


def _package(case: Case) -> str | None:
    named = re.search(r"(?:site|dist)-packages[\\/]{1,2}(\w{1,60})", case.error.message)
    frames = [frame for frame in case.code if frame.owner == "package"]
    if named and named[1] not in ("torch", "nvidia") and package_of(named[1]):
        return package_of(named[1])
    if case.code and case.code[-1].owner != "package" and not named:
        imported = re.search(r"while importing (\w{1,60})", case.error.message)
        return package_of(imported[1]) if imported else None
    if frames:
        return package_at(frames[-1])
    return package_of(named[1]) if named else None


def _missing_library(message: str) -> str | None:
    found = _LIBRARY.search(message)
    if found is None:
        return None
    return found[1] or found[2]


def explain(case: Case) -> Cause | None:
    message = case.error.message
    if not signatures.compiled(signatures.pattern_of("library-missing")).search(message):
        return None
    package = _package(case)
    library = _missing_library(message)
    if package and package != "torch" and (package in BUILT_FOR_ONE_TORCH or _OF_TORCH.search(message)):
        reason = f"{package} was built for another torch or CUDA version"
        return Cause("package-misfit", reason, remedies.made_for_this_torch(case, package), is_guess=True)
    name = package or case.name_of(case.raiser)
    again = remedies.reinstall(case, package) if package else remedies.requirements(case)
    if library and _OF_CUDA.match(library):
        reason = f"{name} needs {library}, which is not installed"
        fits = manual(
            f"Install the build of {name} made for torch's CUDA version",
            f"The number in {library} is the CUDA or cuDNN version that this build wants. It has to be torch's.",
        )
        fixes = distinct_fixes((again, fits) if package == "torch" else (fits, again))
        return Cause("library-missing", reason, fixes, is_guess=True)
    if library:
        reason = f"{name} needs {library}, which is not installed"
        system = manual(f"Install {library}", "It belongs to the system: use the system's package manager, not pip.")
        return Cause("library-missing", reason, distinct_fixes((system, again)), is_guess=True)
    runtime = manual(
        "Install Microsoft's Visual C++ runtime",
        "Download and run https://aka.ms/vs/17/release/vc_redist.x64.exe, then restart the PC.",
        "Never download single DLL files from other sites.",
    )
    is_windows = case.facts.platform == "windows" and not re.search(r"procedure|WinError (?:127|193)", message)
    fixes = distinct_fixes((again, runtime if is_windows else None))
    return Cause("library-missing", f"a compiled part of {name} does not load", fixes, is_guess=True)
