"""How the code of the app and its nodes differs from earlier code, part by part."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from torchkeeper.errors import Unworkable
from torchkeeper.model import CodeVersion, Environment, Launch, SavedCode
from torchkeeper.observe.code import git, versions
from torchkeeper.observe.code.places import places
from torchkeeper.observe.probes.app_runner import Mirror
from torchkeeper.repair.code import clones, mirrors, store, unpacked
from torchkeeper.repair.code.checkouts import Checkout
from torchkeeper.wording import code_labels, named, one_line


def differences(earlier: Sequence[SavedCode] | None, present: Sequence[CodeVersion]) -> Iterator[str]:
    """What going back to a point's code would change, in a few words each."""
    if earlier is None:
        return
    now = {version.key: version for version in present}
    then = {saved.version.key: saved.version for saved in earlier if saved.version.is_on}
    for key, old in then.items():
        name = one_line(old.name, 80)
        if key in now and not old.is_same_code(now[key]):
            label = code_labels(old, now[key])[0]
            yield named(name, label) if label else f"another {name}"
        elif key not in now or not now[key].is_on:
            yield name
    for key, new in now.items():
        if new.is_on and not new.is_app and key not in then:
            yield f"no {one_line(new.name, 80)}"


class CodeComparison:
    """Parts go by their present ids."""

    def __init__(
        self, environment: Environment, launch: Launch, earlier: Sequence[SavedCode], known: Iterable[CodeVersion] = ()
    ) -> None:
        self.environment = environment
        self.launch = launch
        seen = {version.part: version for version in known}
        self.places = {place.part: place for place in places(environment, launch)}
        self.present = {part: versions.version_of(environment, at, seen.get(part)) for part, at in self.places.items()}
        then = {saved.version.key: saved for saved in earlier if saved.version.is_on}
        self.earlier = {part: then.pop(now.key) for part, now in self.present.items() if now.key in then}
        self.removed = list(then.values())
        self.updated = frozenset(
            part for part, saved in self.earlier.items() if not saved.version.is_same_code(self.present[part])
        )
        self.app = next((part for part, place in self.places.items() if place.is_app), None)
        self.obstacles: dict[str, str] = {}  # for each part that was found unable to go back, why
        self._reversals: dict[str, Checkout] = {}
        self._mirrors: dict[str, Mirror] = {}

    def reversal(self, part: str) -> Checkout:
        """Empty if nothing differs, and if it cannot go back."""
        if part not in self._reversals:
            self._reversals[part] = Checkout()
            if part in self.earlier:
                self._work_out(part)
        return self._reversals[part]

    def _work_out(self, part: str) -> None:
        place = self.places[part]
        kind = clones if self.present[part].kind == "git" else unpacked
        try:
            with store.reading(self.environment) as copies:
                # With no update to take back, it is the edits to its source that are.
                self._reversals[part] = kind.reversal_of(copies, place, self.earlier[part], part not in self.updated)
        except Unworkable as error:
            if part in self.updated:
                why = f". {error}" if isinstance(error, git.Unreadable) else f": {error}."
                self.obstacles[part] = f"{one_line(place.name, 80)} cannot go back{why}"

    def can_go_back(self, part: str | None) -> bool:
        return bool(part and self.reversal(part))

    def mirror(self, part: str, scratch: Path) -> Mirror:
        """It is made once, so `scratch` has to last as long as this comparison."""
        if part not in self._mirrors:
            folder = scratch / f"code-{len(self._mirrors)}"
            self._mirrors[part] = mirrors.mirror_of(self.places[part], self.reversal(part), folder)
        return self._mirrors[part]
