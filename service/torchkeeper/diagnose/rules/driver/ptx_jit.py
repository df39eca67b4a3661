"""The card is covered only by PTX, which the driver must compile first."""

from torchkeeper.diagnose.offers.build import right_build
from torchkeeper.diagnose.rules import kernel_coverage
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty

_DEFAULT_CACHE_BYTES = 2**30


def _cache_line(variables: dict[str, str]) -> str | None:
    limit = variables.get("CUDA_CACHE_MAXSIZE", "")
    if variables.get("CUDA_CACHE_DISABLE") == "1":
        return "CUDA_CACHE_DISABLE=1 turns the cache off, so the wait comes back at every start."
    if limit.isascii() and limit.isdigit() and len(limit) < 20 and int(limit) < _DEFAULT_CACHE_BYTES:
        return f"CUDA_CACHE_MAXSIZE={limit} is too small to keep the result, so the wait comes back at every start."
    return None


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("cuda", None) or facts.fingerprint.zluda:
        return PASS
    card = fact_queries.torch_card(facts)
    covered = kernel_coverage.of_torch(facts)
    package = "torch" if covered == "ptx" else kernel_coverage.extension_with(facts, "ptx")
    if card is None or package is None:
        return PASS if covered else UNKNOWN
    is_torch = package == "torch"
    archs = fact_queries.torch_archs(facts) if is_torch else facts.fingerprint.extension_archs[package]
    return Finding(
        "warning",
        f"{package} has no ready-made code for your {card.name}",
        "The first run may seem frozen for up to half an hour while the driver compiles older code (PTX), "
        "and that code misses your card's optimisations.",
        nonempty(*kernel_coverage.evidence(card, package, archs), _cache_line(fact_queries.variables(facts))),
        (right_build(facts, card),) if is_torch else kernel_coverage.extension_fixes(facts, package),
        basis=f"{card.name} {archs}",
        covers=(*NO_GPU, "cudnn-outdated") if is_torch else (),
    )


RULE = Rule("ptx-jit", judge, restorable=True)
