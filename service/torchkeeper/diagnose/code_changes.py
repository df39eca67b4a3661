"""What happened to the app's and the nodes' code between two looks."""

from collections.abc import Sequence

from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Change, ChangeKind, CodeVersion
from torchkeeper.wording import code_label, code_labels, one_line


def _kind(version: CodeVersion) -> ChangeKind:
    return "app" if version.is_app else "node"


def _is_older(new: CodeVersion, old: CodeVersion) -> bool:
    if new.version and old.version and numbers(new.version) != numbers(old.version):
        return numbers(new.version) < numbers(old.version)
    return 0 < new.made_at < old.made_at


def update(old: CodeVersion, new: CodeVersion) -> Change | None:
    is_unreadable = any(each.kind == "git" and each.commit is None for each in (old, new))
    if old.is_same_code(new) or (is_unreadable and old.version == new.version):
        return None
    return Change(_kind(new), one_line(new.name, 80), *code_labels(old, new), is_older=_is_older(new, old))


def code_changes(before: Sequence[CodeVersion], after: Sequence[CodeVersion]) -> tuple[Change, ...]:
    earlier = {version.key: version for version in before}
    changes = []
    for new in after:
        old, name = earlier.pop(new.key, None), one_line(new.name, 80)
        if old is None:
            if new.is_on:
                changes.append(Change(_kind(new), name, None, code_label(new)))
            continue
        if change := update(old, new):
            changes.append(change)
        if old.is_on != new.is_on:
            changes.append(Change("switch", name, "off", "on") if new.is_on else Change("switch", name, "on", "off"))
    changes += [
        Change(_kind(old), one_line(old.name, 80), code_label(old), None) for old in earlier.values() if old.is_on
    ]
    return tuple(changes)
