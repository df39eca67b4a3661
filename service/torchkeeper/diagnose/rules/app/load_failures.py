"""Words what does not load, why, and what to do about it. The rules about the app and the pasted errors share it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.missing import install_missing
from torchkeeper.diagnose.offers.packages import install
from torchkeeper.diagnose.offers.switch import switch_off
from torchkeeper.diagnose.offers.update import newer_code
from torchkeeper.model import AppCheck, Change, Facts, Finding, Fix, Part, Severity, Unmet, digest
from torchkeeper.wording import change_line, counted, listing, local_time, one_line

_MOST_SHOWN = 6
MISTAKE_IN_FILES = "there is a mistake in its files"


def label(check: AppCheck, part: Part) -> str:
    name = one_line(part.name, 80)
    return f"{check.name}'s own {name}" if part.kind == "built-in" else name


def subject(check: AppCheck, parts: Sequence[Part]) -> str:
    if len(parts) != 1:
        return counted(len(parts), check.noun)
    name = label(check, parts[0])
    return f"The {check.noun} {name}" if parts[0].kind == "node" else name


def happened(change: Change) -> str:
    if change.before and change.after:
        return f"{change.name} went from {change.before} to {change.after}"
    return f"{change.name} {change.after} was installed" if change.after else f"{change.name} was removed"


def _when(check: AppCheck, change: Change) -> str:
    if change.name in check.changed_at:
        return f" on {local_time(check.changed_at[change.name])}"
    return f" after {local_time(check.good_at)}" if check.good_at else ""


def blamed(check: AppCheck, names: Sequence[str]) -> list[Change]:
    changes = {change.name: change for change in check.changes}
    return [changes[name] for name in dict.fromkeys(names) if name in changes]


def change_lines(check: AppCheck, names: Sequence[str]) -> list[str]:
    return [f"{happened(change)}{_when(check, change)}." for change in blamed(check, names)[:_MOST_SHOWN]]


def unmet_line(asker: str, item: Unmet) -> str:
    has = f"{item.installed} is installed" if item.installed else "it is not installed"
    return f"{asker} asks for {item.requirement}, and {has}."


def unused_lines(part: Part) -> Iterator[str]:
    for line in part.unused_lines:
        yield f"Its requirements name another place to download from, which is not used: {line}"


def _name_in(pin: str) -> str:
    return pin.partition("=")[0]


def made_for_another(check: AppCheck) -> str:
    return f"it was made for another version of {check.name}"


def not_installed(name: str) -> str:
    return f"{one_line(name, 60)} is not installed"


def does_not_work(package: str, user: str = "it") -> str:
    return f"{package} does not work with {user}"


def reason(check: AppCheck, part: Part, is_one: bool = True) -> str:
    """Why it fails, and which update did that. Unless `is_one`, it is worded for several."""
    failure = part.failure
    assert failure
    if part.worked and (changes := blamed(check, part.culprits)):
        return happened(changes[0])
    its = "its" if is_one else "their"
    if failure.kind == "conflict":
        return f"a git pull left conflict markers in {its} files"
    update = part.updates[0] if part.updates else None
    if update is None:
        if failure.kind == "app-name" and not is_one:
            return f"they were made for another version of {check.name}"
        return _plain_reason(check, part)
    if update.kind == "app" and failure.kind == "app-name":
        what = change_line(update) if update.after else f"an update of {update.name}"
        return (
            f"{what} {'lacks' if update.is_older else 'removed'} something that {'it needs' if is_one else 'they need'}"
        )
    if failure.kind == "app-name":
        return f"{its} update needs another version of {check.name}"
    if update.kind == "app" and update.after:
        return f"after {change_line(update)}, {_plain_reason(check, part)}"
    return f"after {its + ' update' if update.kind == 'node' else 'an update'}, {_plain_reason(check, part)}"


def _plain_reason(check: AppCheck, part: Part) -> str:
    failure = part.failure
    assert failure
    if failure.kind == "app-name":
        return made_for_another(check)
    if failure.kind == "code":
        return MISTAKE_IN_FILES
    if part.gutted:
        return f"the files of {_name_in(part.gutted)} are gone"
    if part.worked and part.edited:
        return f"a file of {_name_in(next(iter(part.edited)))} was changed"
    module = failure.modules[0] if failure.modules else "a package"
    if failure.kind == "missing" and "." not in module:
        return not_installed(module)
    package = failure.packages[0] if failure.packages else one_line(module, 60)
    verb = {"crash": "crashes Python", "hang": "hangs"}.get(failure.kind)
    return f"{package} {verb}" if verb else does_not_work(package)


def _evidence(check: AppCheck, parts: Sequence[Part]) -> Iterator[str]:
    yield from change_lines(check, [name for part in parts if part.worked for name in part.culprits])
    yield from (f"{change_line(update)}." for part in parts[:_MOST_SHOWN] for update in part.updates)
    for part in parts[:_MOST_SHOWN]:
        name = label(check, part)
        failure = part.failure
        assert failure
        yield f"{name}: {failure.message} ({failure.where})" if failure.where else f"{name}: {failure.message}"
        if part.failed_at:
            yield f"That is what the real start on {local_time(part.failed_at)} showed."
        for pin, paths in part.edited.items():
            yield f"Not as {pin.replace('==', ' ')} installed {'them' if len(paths) > 1 else 'it'}: {listing(paths)}."
        if part.was_updated and not part.updates:
            yield f"The files of {name} have changed since it last loaded."
        yield from (unmet_line(name, item) for item in part.unmet[:3] if item.requirement in part.wanted)
        yield from unused_lines(part)
    if len(parts) > _MOST_SHOWN:
        yield f"Also: {listing([label(check, part) for part in parts[_MOST_SHOWN:]], 20)}."


def by_hand(check: AppCheck, part: Part, is_for_another_app: bool) -> Fix:
    name = label(check, part)
    if part.kind == "package":
        return manual(f"Install a version of {name} that fits, or remove it", "The error above says what it needs.")
    if part.kind != "node":
        return manual(f"Run {check.name}'s own updater", "Let it finish, and check again.")
    if is_for_another_app and [update.kind for update in part.updates if not update.is_older] == ["app"]:
        return manual(f"Update {name}, once its author has caught up with {check.name}", "Its manager can do that.")
    if is_for_another_app:
        return manual(
            f"Update {check.name} and {name} together",
            f"Update {check.name} with its own updater, and then the {check.noun}.",
            f"If both are up to date, switch the {check.noun} off until its author has caught up.",
        )
    return manual(
        f"Update {name}, or switch it off",
        f"Update or reinstall the {check.noun}, and follow the install steps in its README.",
        "If the error stays, send it to the author.",
    )


def _reinstall(pins: Sequence[str]) -> Fix:
    return install(f"Install {listing([_name_in(pin) for pin in pins])} again", *pins)


def fixes(facts: Facts, parts: Sequence[Part]) -> Iterator[Fix]:
    check = facts.app_check
    assert check
    without_files = sorted({part.gutted for part in parts if part.gutted})
    if without_files:
        yield replace(_reinstall(without_files), parts=tuple(part.id for part in parts if part.gutted))

    lacking = [part for part in parts if part.wanted]
    if lacking:
        wanted = [requirement for part in lacking for requirement in part.wanted]
        unused = [line for part in lacking for line in unused_lines(part)]
        yield install_missing(facts, wanted, [part.id for part in lacking], unused)
    if len({part.wanted for part in lacking}) > 1:
        for part in lacking[:4]:
            yield install_missing(facts, part.wanted, [part.id], unused_lines(part), label(check, part))

    edited = sorted({pin for part in parts for pin in part.edited} - set(without_files))
    if edited:
        again = _reinstall(edited)
        steps = (*again.steps, "What was changed in it by hand goes to the backup.")
        yield replace(again, safety="ask", steps=steps, parts=tuple(part.id for part in parts if part.edited))

    unhelped = next((part for part in parts if not part.wanted), parts[0])
    advice = by_hand(check, unhelped, unhelped.failure is not None and unhelped.failure.kind == "app-name")
    known = {version.part for version in facts.code}
    nodes = [part for part in parts if part.kind == "node" and part.id in known]
    newer = newer_code(facts, [part for part in parts if not (part.wanted or part.gutted or part.edited)])
    advice = newer or advice
    if not nodes:
        yield advice
    elif newer or any(part.is_new and not part.stops_the_app for part in nodes):  # a new one was just chosen
        yield from (advice, switch_off([part.id for part in nodes]))
    else:
        yield from (switch_off([part.id for part in nodes]), advice)


def finding(facts: Facts, parts: Sequence[Part], severity: Severity, title: str, effect: str) -> Finding:
    check = facts.app_check
    versions = facts.fingerprint.packages
    assert check
    faults = [
        (part.id, part.failure.message, [versions.get(name) for name in part.failure.packages])
        for part in parts
        if part.failure
    ]
    evidence = tuple(dict.fromkeys(_evidence(check, parts)))
    offered = tuple(fixes(facts, parts))
    return Finding(severity, title, effect, evidence, offered, digest(faults), parts=tuple(part.id for part in parts))


def about_several(facts: Facts, parts: Sequence[Part], severity: Severity, effect: str) -> Finding:
    """For nodes or packages that do not load. The title has the reason, if they share one."""
    check = facts.app_check
    assert check
    is_one = len(parts) == 1
    reasons = {reason(check, part, is_one) for part in parts}
    if all(part.worked for part in parts):
        verb = "no longer loads" if is_one else "no longer load"
    else:
        verb = "does not load" if is_one else "do not load"
    title = f"{subject(check, parts)} {verb}"
    if len(reasons) == 1:
        title += f": {reasons.pop()}"
    if not is_one:
        effect += f" They are {listing([label(check, part) for part in parts], 4)}."
    return finding(facts, parts, severity, title, effect)


def were_all_tried(facts: Facts) -> bool:
    """Whether the nodes were tried. They are not while the app itself fails."""
    check = facts.app_check
    if check is None or check.gaps:
        return False
    return check.app is None or check.app.state == "loads"
