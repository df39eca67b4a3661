"""A GPU library is loaded from outside the environment, in place of its own."""

from pathlib import Path

from torchkeeper.diagnose.offers.cudnn import swap_cudnn
from torchkeeper.diagnose.offers.hook import OWN_LIBRARIES_FIRST
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import SLOWNESS, slow_start_in
from torchkeeper.knowledge import cudnn, fact_queries, libraries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Finding, Fix, Severity
from torchkeeper.wording import listing

_EFFECTS = {
    "error": "torch fails at its start or in the middle of a job.",
    "warning": "Jobs can be slower or fail, with no hint why.",
    "info": "It works, so there is nothing you need to do.",
}


def _generation(path: Path) -> tuple[str | None, str]:
    """A library's family and major version.

    libcublas.so.11 does not stand in for libcublas.so.12: the two load side by side.
    """
    name = libraries.soname(path.name)
    separator = ".so." if ".so." in name else "_"
    return libraries.family(name), name.rpartition(separator)[2]


def _is_own_cudnn_unfit(facts: Facts) -> bool:
    """Whether torch rejects the version that is running, and the environment's own files are that version too."""
    own = facts.fingerprint.cudnn
    running = fact_queries.cudnn_version(facts)
    compiled = fact_queries.cudnn_compiled(facts)
    is_same = own is not None and numbers(own.version)[:3] == numbers(running)[:3]
    return bool(is_same and running and compiled and not cudnn.torch_accepts(running, compiled))


def _foreign(facts: Facts) -> list[Path]:
    generations = set(map(_generation, facts.fingerprint.libraries))
    found = [path for path in fact_queries.foreign_libraries(facts) if _generation(path) in generations]
    # Making a cuDNN win that torch rejects could never help: cudnn-incompatible has the fix for that.
    return [path for path in found if not (libraries.family(path.name) == "cuDNN" and _is_own_cudnn_unfit(facts))]


def _severity(facts: Facts, foreign: list[Path]) -> Severity:
    """Another copy that is whole, no older and working is worth only a note."""
    if fact_queries.core_failures(facts):
        return "error"
    if facts.baseline and facts.baseline.slower and fact_queries.has_changed(facts, "library"):
        return "warning"
    families = {libraries.family(path.name) for path in foreign}
    loaded = facts.probe.libraries if facts.probe else ()
    mixed = {libraries.family(path.name) for path in loaded if path in facts.fingerprint.libraries} & families
    own_cudnn = numbers(facts.fingerprint.cudnn.version if facts.fingerprint.cudnn else None)[:3]
    older = "cuDNN" in families and numbers(fact_queries.cudnn_version(facts))[:3] < own_cudnn
    return "warning" if mixed or older else "info"


def _fixes(facts: Facts, foreign: list[Path]) -> tuple[Fix, ...]:
    folders = listing(sorted({str(path.parent) for path in foreign})) or "any CUDA folder"
    preloaded = any(str(path.parent) in fact_queries.variables(facts).get("LD_PRELOAD", "") for path in foreign)
    search_path = "PATH" if facts.platform == "windows" else "LD_LIBRARY_PATH"
    variable = "LD_PRELOAD" if preloaded else search_path
    by_hand = manual(
        "Hide the other copy",
        f"Take {folders} out of {variable} for this app.",
        "If it is not listed there, it is a system package: remove that if nothing else needs it.",
    )
    own_names = {libraries.soname(path.name) for path in facts.fingerprint.libraries}
    borrowed = {libraries.soname(path.name) for path in foreign} - own_names
    if any(name.startswith("libcudnn") and name.endswith(".so.9") for name in borrowed):
        # The wheel lacks that part, so loading its own first cannot help. 9.24 ships all of them.
        return (swap_cudnn(facts, "9.24"), by_hand)
    cannot_win = preloaded or facts.fingerprint.hook.preload or not own_names
    return (by_hand,) if cannot_win else (OWN_LIBRARIES_FIRST, by_hand)


def _load_errors(facts: Facts) -> dict[str, str]:
    """By family. A library that failed to load leaves only its error message."""
    loaded = facts.probe.libraries if facts.probe else ()
    ruled_out = {libraries.family(path.name) for path in loaded}
    if facts.platform == "windows":  # torch loads its cuBLAS by full path there, so that error has other causes
        ruled_out.add("cuBLAS")
    errors = {}
    for family in ("cuDNN", "cuBLAS", "nvJitLink"):
        if family not in ruled_out and (line := fact_queries.known_line(facts, "library-shadowed", family)):
            errors[family] = line
    return errors


def _covers(facts: Facts, families: list[str], severity: Severity) -> tuple[str, ...]:
    covers: list[str] = []
    if severity == "error":
        covers += ("torch-broken", "companion-mismatch")
    if fact_queries.has_changed(facts, "library"):
        covers += SLOWNESS
    else:
        covers += slow_start_in(facts, fix=OWN_LIBRARIES_FIRST)
    if "cuDNN" in families:
        covers += ("cudnn-incompatible", "cudnn-outdated")
    return tuple(covers)


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("cuda", None) or facts.fingerprint.zluda:
        return PASS
    foreign = _foreign(facts)
    if foreign:
        families = sorted({libraries.family(path.name) or "" for path in foreign})
        evidence = [f"{path.name} is loaded from {path.parent}." for path in foreign[:4]]
    elif errors := _load_errors(facts):
        families = list(errors)
        evidence = list(errors.values())
    else:
        return PASS if facts.probe and facts.probe.libraries else UNKNOWN
    own = facts.fingerprint.cudnn
    running = fact_queries.cudnn_version(facts)
    if "cuDNN" in families and own and own.version and numbers(running)[:3] != numbers(own.version)[:3]:
        evidence.append(f"The environment has cuDNN {own.version}, but {running} is running.")
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        if any(str(path.parent) in facts.launch.variables.get(name, "") for path in foreign):
            evidence.append(f"{name} leads there; it is set in {facts.launch.sources.get(name, 'an unknown place')}.")
    severity = _severity(facts, foreign) if foreign else "error"
    return Finding(
        severity,
        f"Another {listing(families)} {'is' if foreign else 'seems to be'} loaded instead of torch's own",
        _EFFECTS[severity],
        tuple(evidence),
        _fixes(facts, foreign),
        basis=repr((families, sorted({str(path.parent) for path in foreign}))),
        covers=_covers(facts, families, severity),
    )


RULE = Rule("library-shadowed", judge)
