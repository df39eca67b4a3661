"""Moves to another torch because the user wants it. Nothing is mended, so nothing may get worse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.amd_source import with_notice
from torchkeeper.errors import Unworkable
from torchkeeper.knowledge import app_options, fact_queries, releases
from torchkeeper.knowledge.stack import is_runtime
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Check, Facts, Fix, Gpu, Measurement, Plan, UpgradeTorch
from torchkeeper.observe.apps import whole_app
from torchkeeper.observe.apps.node_conflicts import who_asks
from torchkeeper.observe.packages import conflicts, distributions, torch_files
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.fixes.base import FixKind, Staging, with_lost_nodes
from torchkeeper.repair.fixes.build import stage_torch
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.wheels import choosing_torch, companions
from torchkeeper.wording import app_line, duration, is_block, listing, sentence, timing_label


def card_for(facts: Facts) -> Gpu | None:
    """The card that the new torch has to run on."""
    is_declined = app_options.OTHER_DEVICE & set(facts.launch.app_options)
    card = fact_queries.torch_card(facts)
    if card is None and not is_declined:
        return fact_queries.best_usable_card(facts)
    return card


def _summary(facts: Facts, build: str) -> str:
    assert facts.fingerprint.torch
    present = facts.fingerprint.torch.version
    return f"{'Update' if numbers(build)[:3] > numbers(present)[:3] else 'Change'} torch from {present} to {build}"


def offer(facts: Facts, builds: Sequence[str], notes: Sequence[str]) -> Fix:
    """Its steps say all that can be foreseen with no download, the losses first."""

    assert facts.environment
    installed = distributions.by_name(distributions.in_folder(facts.environment.site_packages))
    successors = companions.successors(facts, installed, builds[0])
    lost = [name for name, specifier in successors.items() if specifier is None]
    exact = {name: text[2:] for name, text in successors.items() if text and text[:2] == "==" and "*" not in text}
    moving = {name: exact.get(name, installed[name].version) for name in successors if name not in lost}
    arriving = {"torch": builds[0], **moving}
    steps = []
    if lost:
        steps.append(f"No ready-made {listing(lost, 9)} is known for the new torch.")
    steps += conflicts.cautions(facts.environment, list(installed.values()), arriving, lost)
    steps += who_asks(facts.environment, facts.fingerprint.packages, {**arriving, **dict.fromkeys(lost)})
    if moving:
        steps.append(f"Moving with it: {listing(list(moving), 9)}.")
    steps += notes
    steps.append(
        "The app and the speed are tested afterwards. If anything is worse, the old torch comes back by itself."
    )
    size = releases.download_bytes(builds[0])
    return with_notice(facts, Fix(UpgradeTorch(tuple(builds)), _summary(facts, builds[0]), "ask", tuple(steps), size))


def _with_nodes_that_need(removed: Sequence[str], prepared: Prepared, staging: Staging) -> Prepared:
    """Only a node that needs a removed package is given up. Any other that breaks is a reason to go back."""
    before, site = staging.facts.app_check, staging.transaction.environment.site_packages
    if not (removed and before and before.name):
        return prepared
    hidden = [
        name for item in distributions.in_folder(site, removed.__contains__) for name in whole_app.modules_of(item)
    ]
    trial = staging.try_app(Overlay((staging.transaction.site,), tuple(hidden)))
    needing = (
        i for i in trial.parts if i.failure and any(name.split(".")[0] in hidden for name in i.failure.modules[:1])
    )
    return with_lost_nodes(prepared, before, replace(trial, parts=tuple(needing)))


def _block_lines(old: Measurement | None, new: Measurement | None) -> Iterator[str]:
    if old is None or new is None or old.key != new.key:
        return
    for name, kernel in new.kernels.items():
        if is_block(name) and name in old.kernels:
            was, now = duration(old.kernels[name].median_s), duration(kernel.median_s)
            yield f"{sentence(timing_label(name))}: {was} before, {now} now."


class Upgrade(FixKind[UpgradeTorch]):
    def takes_wheels(self, action: UpgradeTorch) -> bool:
        return True

    def stage(self, action: UpgradeTorch, staging: Staging) -> Prepared:
        facts, transaction = staging.facts, staging.transaction
        prepared = stage_torch(action.builds, staging)
        arriving = distributions.by_name(distributions.in_folder(transaction.site))
        build = torch_files.read_build(transaction.site, arriving)
        if build is None:
            raise Unworkable("That wheel holds no torch. Nothing was changed.")
        if reason := choosing_torch.misfit(build, card_for(facts), facts):
            raise Unworkable(f"torch {build.version} cannot be used here: {reason}. Nothing was changed.")

        lost = [name for name in prepared.removed if not is_runtime(name)]
        versions = {name: item.version for name, item in arriving.items()} | dict.fromkeys(lost)
        # A library that gives way to the same one for a newer CUDA is no loss, so it needs no confirming.
        installed = distributions.by_name(distributions.in_folder(transaction.environment.site_packages))
        superseded = [conflicts.removal(installed[name]) for name in prepared.removed if is_runtime(name)]
        cautions = []
        if action.builds[0] not in (build.version, arriving["torch"].version):
            cautions.append(f"torch {action.builds[0]} or a companion could not be had, so this is {build.version}")
        cautions += [line for line in prepared.plan.cautions if line not in superseded]
        cautions += who_asks(transaction.environment, facts.fingerprint.packages, versions)
        plan = Plan(
            _summary(facts, build.version), (*prepared.plan.details, *superseded), prepared.plan.moves, tuple(cautions)
        )
        return _with_nodes_that_need(lost, replace(prepared, plan=plan), staging)

    def before_and_after(self, before: Check, after: Check, was_timed: bool) -> tuple[str, ...]:
        lines: list[str] = []
        if was_timed:
            lines += _block_lines(before.result.measurement, after.result.measurement)
        remaining = {item.rule for item in after.result.alarms}
        lines += [
            f"No longer a problem: {item.title}." for item in before.result.problems if item.rule not in remaining
        ]
        if app_line(before.result) != app_line(after.result):
            lines.append(f"Before: {app_line(before.result)}")
        return tuple(lines)


KIND = Upgrade()
