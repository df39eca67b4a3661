"""Asks pip which packages some requirements come to, with torch held where it is."""

import json
from collections.abc import Sequence

from packaging.requirements import Requirement

from torchkeeper.errors import Unworkable
from torchkeeper.knowledge import releases
from torchkeeper.knowledge.module_names import stand_ins
from torchkeeper.knowledge.stack import BUILT_ON_TORCH, in_stack
from torchkeeper.model import Facts
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.packages import conflicts, distributions, requirement_files
from torchkeeper.observe.packages.distributions import canonical, satisfies
from torchkeeper.progress import Progress
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels import sources
from torchkeeper.repair.wheels.sources import Folder, Index, NotAvailable, Source
from torchkeeper.system import files


def held_packages(facts: Facts) -> dict[str, str]:
    """Torch's stack. NumPy is as free as any other package."""
    return {name: version for name, version in facts.fingerprint.packages.items() if in_stack(name) and name != "numpy"}


def _constraints(facts: Facts, asked: set[str]) -> tuple[list[str], list[str]]:
    """What must hold: torch and the app's requirements. What should: all else that is asked for and met now."""
    environment, versions = facts.environment, facts.fingerprint.packages
    assert environment
    held = held_packages(facts)
    must = [f"{name}=={version}" for name, version in held.items()]
    should = []
    wishes = [
        (False, item)
        for _, _, item in conflicts.demands(environment, distributions.in_folder(environment.site_packages))
    ]
    for source in app_parts.sources(environment, facts.launch):
        wishes += [
            (source.kind == "app", i) for i in requirement_files.read(source.requirements, environment).requirements
        ]
    for is_the_apps, item in wishes:
        name = canonical(item.name)
        is_met = name in versions and satisfies(versions[name], item.specifier)
        if not item.specifier or name in held:
            continue
        if is_the_apps and (is_met or name in asked):
            must.append(f"{name}{item.specifier}")
        elif is_met:
            should.append(f"{name}{item.specifier}")
    return must, should


def resolve(
    wanted: Sequence[str], facts: Facts, transaction: Transaction, source: Source, progress: Progress
) -> list[str]:
    """A requirement for each package that has to be added or changed."""
    torch = facts.fingerprint.torch
    pins = []
    open_ones = []
    for text in wanted:
        name = canonical(Requirement(text).name)
        fitting = releases.companion_specifier(name, torch.version) if torch and name in BUILT_ON_TORCH else None
        if fitting:
            pins.append(name + fitting)
        else:
            open_ones.append(text)
    if not open_ones:
        return pins
    must, should = _constraints(facts, {canonical(Requirement(text).name) for text in open_ones})
    asking = source if isinstance(source, Index) else Index(transaction.environment, transaction.scratch, progress)
    if "-s" in facts.launch.flags or facts.launch.variables.get("PYTHONNOUSERSITE"):
        asking = asking.with_variables({"PYTHONNOUSERSITE": "1"})  # or pip counts packages that the app cannot see
    options = sources.offline_options(source) if isinstance(source, Folder) else []
    limits, report = transaction.scratch / "constraints.txt", transaction.scratch / "report.json"
    for constraints in ([*must, *should], must):
        limits.write_text("\n".join(constraints), encoding="utf-8")
        try:
            asking.rehearse([*options, "-c", files.ordinary(limits), "--report", files.ordinary(report)], open_ones)
            break
        except NotAvailable as error:
            if constraints is must or not should:
                raise Unworkable(f"Nothing was changed, and torch stays as it is. {error}") from None
    found = {
        canonical(i["metadata"]["name"]): i["metadata"]["version"] for i in json.loads(report.read_bytes())["install"]
    }
    # A dependency on opencv-python-headless must not overwrite the opencv-python that is there.
    others = {name for name in found if facts.fingerprint.packages.keys() & stand_ins(name)[1:]}
    others -= facts.fingerprint.packages.keys()
    taken = {Requirement(pin).name for pin in pins} | others
    return pins + [f"{name}=={version}" for name, version in found.items() if name not in taken]
