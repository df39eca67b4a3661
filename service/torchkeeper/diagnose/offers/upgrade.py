"""Moves to another torch because the user wants it. Nothing is mended, so nothing may get worse."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.amd_source import with_notice
from torchkeeper.diagnose.offers.base import Staging, with_lost_nodes
from torchkeeper.diagnose.offers.build import Build
from torchkeeper.errors import Unworkable
from torchkeeper.knowledge import app_options, fact_queries, releases
from torchkeeper.knowledge.stack import is_runtime
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Check, Facts, Fix, Gpu
from torchkeeper.observe.apps import whole_app
from torchkeeper.observe.packages import conflicts, distributions, torch_files
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import app_line, duration, is_block, listing, sentence, timing_label


def card_for(facts: Facts) -> Gpu | None:
    """The card that the new torch has to run on."""
    is_declined = app_options.OTHER_DEVICE & set(facts.launch.app_options)
    return fact_queries.torch_card(facts) or (None if is_declined else fact_queries.best_usable_card(facts))


def _summary(facts: Facts, build: str) -> str:
    assert facts.fingerprint.torch
    present = facts.fingerprint.torch.version
    return f"{'Update' if numbers(build)[:3] > numbers(present)[:3] else 'Change'} torch from {present} to {build}"


def offer(facts: Facts, builds: Sequence[str], notes: Sequence[str]) -> Fix:
    """Its steps say all that can be foreseen with no download, the losses first."""
    from torchkeeper.repair.restore_points import putting_back
    from torchkeeper.repair.wheels import companions

    assert facts.environment
    installed = distributions.by_name(distributions.in_folder(facts.environment.site_packages))
    successors = companions.successors(facts, installed, builds[0])
    lost = [name for name, specifier in successors.items() if specifier is None]
    exact = {name: text[2:] for name, text in successors.items() if text and text[:2] == "==" and "*" not in text}
    moving = {name: exact.get(name, installed[name].version) for name in successors if name not in lost}
    arriving = {"torch": builds[0], **moving}
    steps = (
        *[f"No ready-made {listing(lost, 9)} is known for the new torch."] * bool(lost),
        *conflicts.cautions(facts.environment, list(installed.values()), arriving, lost),
        *putting_back.who_asks(facts.environment, facts.fingerprint.packages, {**arriving, **dict.fromkeys(lost)}),
        *[f"Moving with it: {listing(list(moving), 9)}."] * bool(moving),
        *notes,
        "The app and the speed are tested afterwards. If anything is worse, the old torch comes back by itself.",
    )
    size = releases.download_bytes(builds[0])
    return with_notice(facts, Fix("upgrade", _summary(facts, builds[0]), "ask", steps, size, builds=tuple(builds)))


def _with_nodes_that_need(removed: Sequence[str], prepared: Prepared, staging: Staging) -> Prepared:
    """Only a node that needs a removed package is given up. Any other that breaks is a reason to go back."""
    before, site = staging.facts.app_check, staging.transaction.environment.site_packages
    if not (removed and before and before.name):
        return prepared
    hidden = [
        name for item in distributions.in_folder(site, removed.__contains__) for name in whole_app.modules_of(item)
    ]
    trial = staging.try_app(Overlay(staging.transaction.site, tuple(hidden)))
    needing = (
        i for i in trial.parts if i.failure and any(name.split(".")[0] in hidden for name in i.failure.modules[:1])
    )
    return with_lost_nodes(prepared, before, replace(trial, parts=tuple(needing)))


class Upgrade(Build):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.repair.restore_points import putting_back
        from torchkeeper.repair.wheels import choosing_torch, installing

        facts, transaction = staging.facts, staging.transaction
        staging.confirm_download(fix)
        prepared = installing.stage(fix, facts, transaction, staging.source, staging.progress, staging.torch_index)
        arriving = distributions.by_name(distributions.in_folder(transaction.site))
        build = torch_files.read_build(transaction.site, arriving)
        if build is None:
            raise Unworkable("That wheel holds no torch. Nothing was changed.")
        if reason := choosing_torch.misfit(build, card_for(facts), facts):
            raise Unworkable(f"torch {build.version} cannot be used here: {reason}. Nothing was changed.")
        removed = [name for name in prepared.removed if not is_runtime(name)]
        versions = {name: item.version for name, item in arriving.items()} | dict.fromkeys(removed)
        # A library that gives way to the same one for a newer CUDA is no loss.
        succeeded = [i for i in prepared.plan.cautions if i.startswith("Remove ") and is_runtime(i.split()[1])]
        cautions = (
            *[f"torch {fix.builds[0]} or a companion could not be had, so this is {build.version}"]
            * (fix.builds[0] not in (build.version, arriving["torch"].version)),
            *(line for line in prepared.plan.cautions if line not in succeeded),
            *putting_back.who_asks(transaction.environment, facts.fingerprint.packages, versions),
        )
        details = (*prepared.plan.details, *succeeded)
        plan = replace(prepared.plan, summary=_summary(facts, build.version), details=details, cautions=cautions)
        return _with_nodes_that_need(removed, replace(prepared, plan=plan), staging)

    def before_and_after(self, before: Check, after: Check, was_timed: bool) -> tuple[str, ...]:
        old, new = before.result.measurement, after.result.measurement
        lines = []
        if was_timed and old and new and old.key == new.key:
            for name in (name for name in new.kernels if is_block(name) and name in old.kernels):
                was, now = (duration(each.kernels[name].median_s) for each in (old, new))
                lines.append(f"{sentence(timing_label(name))}: {was} before, {now} now.")
        gone = {item.rule for item in before.result.problems} - {item.rule for item in after.result.alarms}
        lines += [f"No longer a problem: {item.title}." for item in before.result.problems if item.rule in gone]
        was = app_line(before.result)
        return (*lines, *[f"Before: {was}"] * (was != app_line(after.result)))


KIND = Upgrade()
