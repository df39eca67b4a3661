"""Shared by arch-unsupported and ptx-jit: how torch and its extensions cover the NVIDIA card."""

from torchkeeper.diagnose.offers.packages import install
from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.knowledge.architectures import Coverage, coverage
from torchkeeper.knowledge.tables import dotted
from torchkeeper.model import Facts, Fix, Gpu


def of_torch(facts: Facts) -> Coverage | None:
    card = fact_queries.torch_card(facts)
    return coverage(fact_queries.torch_archs(facts) or (), card.capability) if card and card.capability else None


def extension_with(facts: Facts, wanted: Coverage) -> str | None:
    card = fact_queries.torch_card(facts)
    if card is None or card.capability is None:
        return None
    lists = facts.fingerprint.extension_archs
    return next((name for name, archs in lists.items() if coverage(archs, card.capability) == wanted), None)


def evidence(card: Gpu, package: str, archs: tuple[str, ...] | None) -> tuple[str, ...]:
    chip = f"compute capability {dotted(card.capability)}" if card.capability else card.gfx
    return (f"The card is {chip}.", f"{package} has code for: {' '.join(archs)}.") if archs and chip else ()


def extension_fixes(facts: Facts, name: str) -> tuple[Fix, ...]:
    torch = facts.fingerprint.torch
    wanted = releases.companion_specifier(name, torch.version) if torch else None
    remove = install(f"Remove {name}", remove=[name])
    if wanted is None or wanted == f"=={facts.fingerprint.packages.get(name)}":
        return (remove,)
    return (install(f"Install the {name} made for this torch", name + wanted), remove)
