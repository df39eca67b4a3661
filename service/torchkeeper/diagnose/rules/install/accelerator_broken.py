"""An accelerator that the app uses fails, or gives wrong numbers."""

import re
from typing import NamedTuple

from torchkeeper.diagnose.offers import accelerators as offers
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.packages import install
from torchkeeper.diagnose.rules.install import companion_mismatch, triton_headers
from torchkeeper.diagnose.rules.rule import PASS, SEVERITY_ORDER, UNKNOWN, Judgement, Rule
from torchkeeper.knowledge import accelerators
from torchkeeper.model import AcceleratorRun, Facts, Finding, Fix
from torchkeeper.wording import nonempty

# Sources: Triton's runtime/build.py, triton-windows' README, and the loaders' own messages.
_NO_COMPILER = re.compile(r"(?i)Failed to find C compiler|InvalidCxxCompiler|Errno 2.{0,200}(cc|cl|g\+\+)(\.exe)?'")
_NO_CUDA_HEADER = re.compile(r"cuda\.h'?(: No such file| not found)")
_NO_TRITON = re.compile(r"No module named 'triton|working triton installation|TritonMissing")
_LONG_PATH = re.compile(r"WinError 206")
_OTHER_BUILD = re.compile(r"DLL load failed|undefined symbol|cannot open shared object|no kernel image|load C\+\+/CUDA")
_NO_KERNEL = re.compile(r"No operator found|Unsupported CUDA architecture|only supports Ampere|requires compute capab")


class _Cause(NamedTuple):
    says: str  # the end of the title
    fixes: list[Fix]
    is_mending_first: bool = True  # before the offer to do without it


def _again(facts: Facts, name: str) -> list[Fix]:
    package = accelerators.package_of(facts, name)
    if name == "triton":
        return offers.matching_triton(facts)
    if package == "comfy-kitchen":
        return [install(f"Install {package} again", f"{package}=={facts.fingerprint.packages[package]}")]
    if name == "compile":
        return []
    torch = facts.fingerprint.torch
    build = f"torch {torch.version}, CUDA {torch.cuda}" if torch and torch.cuda else "your torch"
    step = f"Take the wheel for {build} and Python {facts.python_version} from its makers' download page."
    return [manual(f"Install the {accelerators.TABLE[name].label} made for this torch", step)]


def _cause(facts: Facts, name: str, run: AcceleratorRun) -> _Cause:
    message = run.failure.message if run.failure else ""
    triton = facts.accelerators.get("triton") if accelerators.TABLE[name].compiles and run.failure else None
    if run.is_cache_to_blame:
        return _Cause("does not work: its cache of compiled code is stale", [offers.new_cache(facts)])
    if run.failure is None:
        return _Cause("gives wrong numbers", _again(facts, name), False)
    if _NO_COMPILER.search(message):
        return _Cause("does not work: there is no C compiler", [offers.compiler(facts)])
    if _LONG_PATH.search(message):
        step = "Open Settings, System, Advanced, and turn on Enable long paths. That needs an administrator."
        return _Cause("does not work: Windows refuses its long paths", [manual("Turn on long paths", step)])
    if _NO_TRITON.search(message):
        return _Cause("does not work: Triton is not installed", offers.matching_triton(facts))
    if _NO_CUDA_HEADER.search(message):
        return _Cause("does not work: Triton lacks CUDA's header files", offers.matching_triton(facts))
    if accelerators.TABLE[name].compiles and companion_mismatch.misfit(facts, accelerators.package_of(facts, "triton")):
        return _Cause("does not work: Triton was made for another torch", offers.matching_triton(facts))
    if name != "triton" and triton and triton.failure:
        return _Cause("does not work, because Triton does not", offers.matching_triton(facts))
    if _OTHER_BUILD.search(message):
        return _Cause("was built for another torch, CUDA or card", _again(facts, name), False)
    if _NO_KERNEL.search(message):
        return _Cause("has no code for this card", [], False)
    says = {"hang": "hangs, or waits for an answer to a dialog", "crash": "crashes"}
    return _Cause(says.get(run.failure.kind, "does not work"), _again(facts, name), False)


def _effect(name: str, run: AcceleratorRun) -> str:
    if run.is_wrong:
        return "Pictures can come out black or noisy, with no error."
    falls_back = (
        name in ("sageattention", "flash-attn", "comfy-kitchen") and run.failure and run.failure.kind == "error"
    )
    return "Jobs run without its gain, and the app hardly says so." if falls_back else "Jobs that use it fail."


def _what_it_did(label: str, run: AcceleratorRun) -> str:
    if run.failure:
        return f"Trying {label} failed: {run.failure.message}"
    if run.error is None:
        return "Its results are not numbers at all."
    return f"Its results are {run.error:.0%} away from torch's own. Sound ones are within 2%."


def _finding(facts: Facts, name: str, why: str) -> Finding | None:
    label, package = accelerators.TABLE[name].label, accelerators.package_of(facts, name)
    used, off = f"It counts because {why}.", offers.turn_off(facts, name)
    failure = facts.probe.failure(f"companion:{package}") if facts.probe else None  # to load it
    is_missing = accelerators.flag_for(facts, name) in facts.unmet_flags
    if accelerators.is_needed_to_start(facts, name) and (is_missing or failure):
        no_triton = offers.matching_triton(facts) if failure and _NO_TRITON.search(failure.message) else []
        return Finding(
            "error",
            f"The app is told to use {label}, which {'is missing' if is_missing else 'does not load'}",
            "The app does not start.",
            nonempty(f"Trying {label} failed: {failure.message}" if failure else None, used),
            (*no_triton, *off, *_again(facts, name)),
            basis=repr((name, facts.fingerprint.packages.get(package or ""))),
        )
    run = facts.accelerators.get(name)
    if run is None or run.works or failure or triton_headers.is_cause_of(run):
        return None  # the last two have rules of their own
    cause = _cause(facts, name, run)
    fixes = (*cause.fixes, *off) if cause.is_mending_first else (*off, *cause.fixes)
    return Finding(
        "warning",
        f"{label} {cause.says}",
        _effect(name, run),
        nonempty(_what_it_did(label, run), "With an empty cache it works." if run.is_cache_to_blame else None, used),
        fixes or (manual(f"Do without {label}", "Turn it off in your app's settings, or in your workflow."),),
        basis=repr((name, cause.says, facts.fingerprint.packages.get(package or ""))),
    )


def judge(facts: Facts) -> Judgement:
    if facts.is_from_log:
        return UNKNOWN
    used = accelerators.in_use(facts)
    found = (finding for name, why in used.items() if (finding := _finding(facts, name, why)))
    is_untried = any(name not in facts.accelerators and accelerators.is_available(facts, name) for name in used)
    return min(found, key=lambda finding: SEVERITY_ORDER[finding.severity], default=UNKNOWN if is_untried else PASS)


RULE = Rule("accelerator-broken", judge, restorable=True)
