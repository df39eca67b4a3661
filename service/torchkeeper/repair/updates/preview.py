"""Puts an update into words: what moves, what stays out and why, and what to look out for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from torchkeeper.model import AppCheck, AppError, Part
from torchkeeper.repair.updates.choosing import Choice, Losers
from torchkeeper.repair.updates.newer_code import OnOffer
from torchkeeper.repair.updates.trials import Trial, losers
from torchkeeper.repair.wheels.resolving import NEEDS_OTHER_TORCH
from torchkeeper.wording import age, code_labels, counted, error_line, listing, one_line, part_names, why_unsure

_USED = ((timedelta(days=7), "this week"), (timedelta(days=31), "this month"))


def _error_of(part: Part) -> AppError | None:
    return part.failure or (part.skipped if part.needs_skipped else part.doubt)


@dataclass(frozen=True)
class Preview:
    offer: OnOffer
    before: AppCheck
    used_at: Mapping[str, str]
    whole: Trial  # with every update
    choice: Choice
    chosen: Trial

    def _step(self, part: str) -> str:
        newer = self.offer.newer[part]
        return "{} {} -> {}".format(part_names([part]), *code_labels(newer.present, newer.version))

    def contents(self, trial: Trial) -> str:
        moving = [part for part in self.offer.newer if part in trial.moving]
        nodes = [part for part in moving if not self.offer.newer[part].place.is_app]
        items = [self._step(part) for part in moving if part not in nodes or len(nodes) == 1]
        if len(nodes) > 1:
            items.append(counted(len(nodes), self.before.noun))
        if trial.settlement.pins:
            items.append(counted(len(trial.settlement.pins), "package"))
        return listing(items)

    def _loss(self, part: Part) -> str:
        name = one_line(part.name, 80)
        if part.kind == "app":
            return f"{name} would not start"
        if part.kind == "built-in":
            name = f"{self.before.name}'s own {name}"
        if part.stops_the_app:
            return f"{name} would keep {self.before.name} from starting"
        what = {"fails": "would stop loading", "untried": "could not be tried"}.get(part.state, "may stop loading")
        if part.state == "loads" and part.needs_skipped:
            what = "would load only in part"
        if part.id in self.used_at:
            for span, when in _USED:
                if age(self.used_at[part.id]) < span:
                    return f"{name} {what}, and you used it {when}"
        return f"{name} {what}"

    def _losses(self, lost: Losers) -> str:
        said = [f"{self._loss(part)}." for part in lost[:3]]
        if lost[3:]:
            said.append(f"So would {part_names([part.id for part in lost[3:]])}.")
        return " ".join(said)

    def _with_cause(self, lost: Losers) -> str:
        said = [self._losses(lost)]
        if error := lost and _error_of(lost[0]):
            said.append(error_line(error))
            if error.kind == "error" and "torch" in error.packages[:1]:
                said.append(NEEDS_OTHER_TORCH)
        return " ".join(said)

    def _hurt_by_others(self) -> Losers:
        found = {part.id: part for held, lost in self.choice.held.items() for part in lost if part.id != held}
        return tuple(found.values())

    @property
    def in_the_way(self) -> tuple[str, ...]:
        """The nodes whose switching off would let another part's update through."""
        return tuple(part.name for part in self._hurt_by_others() if part.kind == "node")

    def on_offer(self) -> Iterator[str]:
        others = self._hurt_by_others()
        if others and len(self.whole.moving) > 1:
            yield f"On offer: {self.contents(self.whole)}. {self._losses(others)}"

    def _waiting_for_app(self) -> list[str]:
        """The nodes whose updates did well with the app's, and fail without it."""
        if not any(newer.place.is_app and part in self.choice.held for part, newer in self.offer.newer.items()):
            return []
        lost = {part.id for part in losers(self.whole, self.before)}
        loading = {part.id for part in self.whole.check.parts if part.kind == "node" and part.state == "loads"}
        fine = (loading & self.whole.moving) - lost
        return [part for part, hurt in self.choice.held.items() if part in fine and [i.id for i in hurt] == [part]]

    def held_back(self) -> Iterator[str]:
        waiting = self._waiting_for_app()
        told_elsewhere = {*waiting, *(part.id for part in self.choice.given_up)}
        for part, newer in self.offer.newer.items():
            if part in self.chosen.refused:
                yield f"Held back: {self._step(part)}. {self.chosen.refused[part]}"
            elif part in self.choice.held and part not in told_elsewhere:
                yield f"Held back: {self._step(part)}. {self._with_cause(self.choice.held[part])}"
            if newer.place.is_app and waiting:
                yield f"Held back with it, for lack of the newer {self.before.name}: {part_names(waiting, 20)}"
        yield from not_fetched(self.offer)

    def cautions(self) -> Iterator[str]:
        """About what does move."""
        for part in self.choice.given_up:
            yield f"Switch {one_line(part.name, 80)} off. {self._with_cause((part,))}"
        for clash in self.chosen.settlement.clashes:
            yield f"{clash.why} This goes by {part_names([clash.other or ''])}."
        old = {part.id: part for part in self.before.parts}
        for part in self.chosen.check.parts:
            was = old.get(part.id)
            if part.kind == "node" and part not in self.choice.given_up:
                if (why := why_unsure(part)) and not (was and why_unsure(was)):
                    yield f"{one_line(part.name, 80)} could not be tried in full. {why}"
            elif part.failure and was is None:
                yield f"{self.before.name}'s new {one_line(part.name, 80)} will not load. {error_line(part.failure)}"

    def details(self) -> Iterator[str]:
        if len(self.chosen.moving) > 1:
            yield from (f"Update {self._step(part)}" for part in self.offer.newer if part in self.chosen.moving)
        failing = {part.id for part in self.before.parts if part.state == "fails" and not part.failed_at}
        if mended := [part.id for part in self.chosen.check.parts if part.id in failing and part.state == "loads"]:
            yield f"This mends {part_names(mended)}"


def not_fetched(offer: OnOffer) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for part, why in offer.obstacles.items():
        by_reason.setdefault(why, []).append(part)
    for why, parts in by_reason.items():
        yield f"Not updated: {part_names(parts, 6)}, {'as for each' if parts[1:] else 'as'} {why}."


def left_alone(offer: OnOffer) -> Iterator[str]:
    def names(kinds: Sequence[str]) -> str:
        return part_names([each.part for each in offer.not_clones if each.kind in kinds], 6)

    if offer.current:
        yield f"Up to date: {part_names(offer.current, 6)}"
    if from_registry := names(["registry"]):
        yield f"From the registry, and so left to the manager: {from_registry}"
    if by_hand := names(["folder", "file"]):
        yield f"Not from git, so there is nowhere to look for an update: {by_hand}"
