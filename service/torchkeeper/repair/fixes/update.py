"""Updates the app and its git nodes with the packages that they need, as far as a trial shows that nothing breaks."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from torchkeeper.errors import HeldBack, Refused, Unworkable, UpToDate
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Facts, Plan, UpdateCode
from torchkeeper.observe.code.calls import Foresight
from torchkeeper.observe.code.places import places
from torchkeeper.observe.packages.requirement_files import as_text
from torchkeeper.repair.code import app_data, file_changes, switching
from torchkeeper.repair.code.file_changes import FileChanges
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.fixes.missing import stage_selection
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.updates import choosing, newer_code
from torchkeeper.repair.updates.newer_code import Newer, OnOffer
from torchkeeper.repair.updates.preview import Preview, left_alone, not_fetched
from torchkeeper.repair.updates.trials import Trials
from torchkeeper.wording import error_line, listing, part_names

_INSTALL_SCRIPT = "install.py"


def _nothing_newer(offer: OnOffer) -> Refused:
    said = "\n  ".join((*not_fetched(offer), *(f"{line}." for line in left_alone(offer))))
    if offer.obstacles:
        return (Refused if offer.may_pass else Unworkable)(f"Nothing was changed.\n  {said}")
    return UpToDate(f"There is nothing newer.\n  {said}")


def _refuse_if_useless(preview: Preview, to_mend: Sequence[str]) -> None:
    reasons = (*preview.on_offer(), *preview.held_back())
    if not preview.chosen.moving:
        error = HeldBack("\n  ".join(("Nothing can be updated safely, so nothing was changed.", *reasons)))
        error.in_the_way = preview.in_the_way
        raise error
    failing = [part for part in preview.chosen.check.parts if part.id in to_mend and part.state == "fails"]
    if failing and len(failing) == len(to_mend) and failing[0].failure:
        said = f"Nothing was changed, because in a trial {preview.contents(preview.chosen)} did not mend it."
        raise Unworkable("\n  ".join((f"{said} {error_line(failing[0].failure)}", *reasons)))


def _left_undone(staging: Staging, trials: Trials, moving: Sequence[Newer]) -> Iterator[str]:
    code = profile_of(staging.transaction.environment.app).code
    is_run_by_launcher = code is not None and any(group.installer for group in code.nodes)
    for newer in moving:
        name = part_names([newer.place.part])
        if not (newer.place.is_app or is_run_by_launcher) and (newer.mirror.copy / _INSTALL_SCRIPT).is_file():
            yield f"{name} has an install script, {_INSTALL_SCRIPT}, which is not run. Its manager can run it"
        if lines := trials.not_installable(newer.place.part):
            asked = listing([f"{as_text(line)} from an address" if line.url else as_text(line) for line in lines])
            yield f"{name} now asks for {asked}, which is left out"


def _code_changes(staging: Staging, moving: Sequence[Newer], off: Sequence[str]) -> Iterator[FileChanges | None]:
    environment, launch = staging.transaction.environment, staging.facts.launch
    code = profile_of(environment.app).code
    for newer in moving:
        yield from (*newer.checkout.code, *newer.checkout.git)
        if newer.place.is_app and code:
            yield app_data.marker_changes(code, newer.checkout.code[0])
            if code.database:
                yield app_data.database_copy(code.database, newer.checkout.code[0])
    yield from switching.switches(environment, launch, [at for at in places(environment, launch) if at.part in off])


class Updating(FixKind[UpdateCode]):
    is_meant_to_last = False

    def takes_wheels(self, action: UpdateCode) -> bool:
        return True

    def stage(self, action: UpdateCode, staging: Staging) -> Prepared:
        facts, transaction = staging.facts, staging.transaction
        before = facts.app_check
        assert before
        offer = newer_code.look(action.parts, facts, transaction, staging.progress)
        if not offer.newer:
            raise _nothing_newer(offer)

        trials = Trials(staging, offer.newer)
        foresight = Foresight(transaction.environment, facts.launch)
        copies = {part: newer.mirror.copy for part, newer in offer.newer.items()}
        with ThreadPoolExecutor(1) as beside:  # the trials are other processes, so the files can be parsed meanwhile
            beside.submit(foresight.misfits, copies)
            choice = choosing.largest(list(offer.newer), trials.losers_with, action.expendable)
        whole, chosen = trials.of(frozenset(offer.newer)), trials.of(choice.moving)
        preview = Preview(offer, before, facts.runs.used_at if facts.runs else {}, whole, choice, chosen)
        _refuse_if_useless(preview, staging.fix.parts)

        moving = [newer for part, newer in offer.newer.items() if part in chosen.moving]
        off = tuple(part.id for part in choice.given_up)
        loading = {part.id for part in chosen.check.parts if part.state == "loads"} - set(off)
        misfits = foresight.misfits({part: copies[part] for part in chosen.moving})
        summary = f"Update {preview.contents(chosen)}"
        prepared = stage_selection(chosen.selection, staging, summary)
        moves = file_changes.stage(transaction, filter(None, _code_changes(staging, moving, off)))
        cautions = (  # a dialog cuts a long list short, so what will not happen comes last
            *preview.on_offer(),
            *preview.cautions(),
            *(line for part, line in misfits.items() if part in loading),
            *_left_undone(staging, trials, moving),
            *prepared.plan.cautions,
            *preview.held_back(),
        )
        details = (*preview.details(), *prepared.plan.details, *left_alone(offer))
        plan = Plan(summary, details, (*prepared.plan.moves, *moves), tuple(line.rstrip(".") for line in cautions))

        def hand_over() -> None:
            for newer in moving:
                newer.fetched.hand_over()

        return replace(prepared, plan=plan, in_the_way=preview.in_the_way, before_swap=hand_over)

    def objection(self, action: UpdateCode, prepared: Prepared, after: Facts) -> str | None:
        """A torch that was broken before may stay so."""
        return None


KIND = Updating()
