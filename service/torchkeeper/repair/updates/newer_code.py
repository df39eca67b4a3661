"""Finds the update that each clone's remote has, and the files that it would move."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path

from torchkeeper.errors import Cancelled, Refused, Unworkable
from torchkeeper.model import CodeVersion, Environment, Facts
from torchkeeper.observe.code import earlier, git
from torchkeeper.observe.code.places import Place, places
from torchkeeper.observe.probes.app_runner import Mirror
from torchkeeper.progress import Progress
from torchkeeper.repair.code import clones, mirrors, store
from torchkeeper.repair.code.checkouts import Checkout
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.updates import remotes
from torchkeeper.repair.updates.remotes import Fetched

_AT_ONCE = 6


@dataclass(frozen=True)
class Newer:
    """One part's update."""

    place: Place
    present: CodeVersion
    version: CodeVersion
    fetched: Fetched
    checkout: Checkout
    mirror: Mirror


@dataclass
class OnOffer:
    """Parts go by their ids."""

    newer: dict[str, Newer] = field(default_factory=dict)  # the app's first
    obstacles: dict[str, str] = field(default_factory=dict)  # why a clone cannot be updated, as the end of a sentence
    may_pass: bool = False  # one of those may be gone at the next try, as a lost connection may
    current: list[str] = field(default_factory=list)
    not_clones: list[CodeVersion] = field(default_factory=list)


@contextmanager
def _fetching(wanted: Sequence[Place], scratch: Path) -> Iterator[list["AsyncResult[Fetched | None]"]]:
    """Unlike an executor's, a pool's threads keep no cancelled program waiting for a server that says nothing."""
    ended = threading.Event()

    def go_on() -> None:
        if ended.is_set():
            raise Cancelled

    with ThreadPool(_AT_ONCE) as pool:
        try:
            yield [
                pool.apply_async(remotes.fetch, (place.path, scratch / f"fetched-{number}", go_on))
                for number, place in enumerate(wanted)
            ]
        finally:
            ended.set()


def _newer(environment: Environment, place: Place, present: CodeVersion, fetched: Fetched) -> Newer:
    with git.opened(place.path, fetched.objects) as repository, store.reading(environment) as copies:
        checkout = clones.update_of(copies, repository, place, fetched.commit)
        version = earlier.version_at(environment, place, repository, fetched.commit)
    mirror = mirrors.mirror_of(place, checkout, Path(f"{fetched.objects}-code"))
    return Newer(place, present, version, fetched, checkout, mirror)


def look(parts: Sequence[str], facts: Facts, transaction: Transaction, progress: Progress) -> OnOffer:
    """For these parts, or with none for the app and every node that it loads."""
    environment, found = transaction.environment, OnOffer()
    present = {version.part: version for version in facts.code}
    chosen = set(parts) or {part.id for part in facts.parts}
    wanted = [place for place in places(environment, facts.launch) if place.part in chosen & present.keys()]
    found.not_clones = [present[place.part] for place in wanted if present[place.part].kind != "git"]
    wanted = [place for place in wanted if present[place.part].kind == "git"]
    transaction.need_space(0)
    with _fetching(wanted, transaction.scratch) as answers:
        for number, answer in enumerate(answers):
            progress.say_slow("fetching newer code", number / len(wanted))
            while not answer.ready():
                progress.tick()
                answer.wait(0.1)
    for number, (place, answer) in enumerate(zip(wanted, answers, strict=True)):
        progress.say("copying the newer code", number / len(wanted))
        progress.tick()
        try:
            if fetched := answer.get():
                found.newer[place.part] = _newer(environment, place, present[place.part], fetched)
            else:
                found.current.append(place.part)
        except Refused as error:
            found.obstacles[place.part] = str(error).rstrip(".")
            found.may_pass |= not isinstance(error, Unworkable)
    return found
