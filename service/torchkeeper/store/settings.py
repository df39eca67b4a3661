"""The settings file. A mistake in it names its line, and the last good settings stay in force."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from torchkeeper import secrets
from torchkeeper.errors import BadInput
from torchkeeper.knowledge.tables import tomllib
from torchkeeper.system import files, own_files, paths

FORMAT = 1


def _setting(default: Any, comment: str, least: float = 0, unit: str = "", is_common: bool = False) -> Any:
    return field(default=default, metadata={"comment": comment, "least": least, "unit": unit, "is_common": is_common})


@dataclass(frozen=True)
class Settings:
    notify_healthy: bool = _setting(
        True, "Show a short note when all is well after a new torch or a first timing.", is_common=True
    )
    scan: bool = _setting(True, "Look for new PyTorch installs at the first start and then daily.", is_common=True)
    recheck_days: float = _setting(7, "Check again after this many days, even if nothing changed.", 0.0001, "days")
    benchmark_on_battery: bool = _setting(False, "Run the speed test on battery power too.", is_common=True)
    restore_points: bool = _setting(True, "Save a restore point after each healthy check.", is_common=True)
    restore_limit_gb: float = _setting(
        12, "The most disk space that each environment's automatic points may hold.", unit="GB", is_common=True
    )
    history_checks: int = _setting(200, "How many checks to keep for each environment.", 2, "checks")
    probe_timeout_s: float = _setting(
        180, "Call it a hang when one step of a check takes longer than this.", 1, "seconds"
    )
    installer_timeout_s: float = _setting(
        90, "Call an install interrupted when it is idle and unfinished this long.", 1, "seconds"
    )
    rescan_minutes: float = _setting(
        10, "How often to compare files, in case a change went unnoticed.", 0.01, "minutes"
    )
    torch_index: str = _setting("", "A mirror of PyTorch's package index: the address above cu128, rocm6.4 and so on.")
    app_idle_s: float = _setting(
        120, "Run the speed test beside an open app once it has been idle this long.", 1, "seconds"
    )
    ignore_card_load: bool = _setting(False, "Time a card that looks busy. For a driver that always says so.")
    installs_over_s: float = _setting(
        5, "Check the app once no package or node has changed for this long.", unit="seconds"
    )
    read_runs: bool = _setting(
        True, "Learn from your own ComfyUI starts and jobs, by reading its server and its logs.", is_common=True
    )
    amd_index: str = _setting("", "A mirror of AMD's package index, for AMD's own builds of torch.")


def template() -> str:
    lines = ["# torchkeeper's settings. To change one, remove the # before it.", f"format = {FORMAT}"]
    for setting in fields(Settings):
        value = f'"{setting.default}"' if isinstance(setting.default, str) else str(setting.default).lower()
        lines += ["", f"# {setting.metadata['comment']}", f"# {setting.name} = {value}"]
    return "\n".join(lines) + "\n"


def _objection(name: str, value: Any) -> str | None:
    setting = next((setting for setting in fields(Settings) if setting.name == name), None)
    if name == "format":
        return None if value == FORMAT else "this file is from a newer torchkeeper"
    if setting is None:
        return f"there is no setting called {name}"
    if setting.type in (bool, str):
        wanted = "true or false" if setting.type is bool else "text in quotes"
        return None if type(value) is setting.type else f"{name} must be {wanted}"
    least = setting.metadata["least"]
    if type(value) in (int, setting.type) and least <= value <= 1e6:
        return None
    return f"{name} must be a {'whole ' if setting.type is int else ''}number from {least:g} to a million"


def parse(text: str) -> Settings:
    """Reads the settings. Raises ValueError with the line and the mistake."""
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at (?:line (\d+).*|end of document)\)", str(error))
        message = str(error)[: place.start()] if place else str(error)
        last_line = text.rstrip().count("\n") + 1
        line = int(place[1]) if place and place[1] else last_line
        raise ValueError(f"line {line}: {message}") from None
    for name, value in values.items():
        if objection := _objection(name, value):
            found = re.search(rf"""^[ \t\["']*{re.escape(name)}\b""", text, re.MULTILINE)
            line = text.count("\n", 0, found.start() if found else 0) + 1
            raise ValueError(f"line {line}: {objection}")
    values.pop("format", None)
    return Settings(**values)


def load() -> tuple[Settings, str | None]:
    """The settings in force, and what is wrong with the file if anything is."""
    path = paths.settings_file()
    last_good = path.with_name("settings.last-good")
    if not path.exists():
        with contextlib.suppress(OSError):  # a full disk must not keep anyone from an undo
            own_files.write_atomically(path, template())
    text = files.read_text(path)
    try:
        settings = parse(text)
    except ValueError as error:
        mistake = f"{path}, {error}. The last good settings stay in force."
        try:
            return parse(files.read_text(last_good)), mistake
        except ValueError:
            return Settings(), mistake
    copy = secrets.hide(text)  # a mirror's address may hold a password
    if copy != files.read_text(last_good):
        with contextlib.suppress(OSError):
            own_files.write_atomically(last_good, copy)
    return settings, None


def _value_of(name: str, text: str) -> Any:
    """Raises BadInput if the setting cannot take it."""
    setting = next((setting for setting in fields(Settings) if setting.name == name), None)
    if setting is None:
        raise BadInput(f"There is no setting called {name[:40]}.")
    value: Any = text.strip()
    if setting.type is bool:
        value = {"true": True, "false": False}.get(value)
    elif setting.type is not str:
        with contextlib.suppress(ValueError):
            value = int(value) if value.isdigit() else float(value)
    if objection := _objection(name, value):
        raise BadInput(f'Nothing was saved. "{setting.metadata["comment"]}" It{objection.removeprefix(name)}.')
    return value


def save(texts: Mapping[str, str]) -> None:
    """Changes these settings, given as a form has them. The file keeps its comments, and all else."""
    import tomlkit  # the service does without it

    values = {name: _value_of(name, text) for name, text in texts.items()}
    path = paths.settings_file()
    present, mistake = load()
    if mistake:
        values = {name: value for name, value in vars(present).items() if value != getattr(Settings, name)} | values
    if any(secrets.HIDDEN in str(value) for value in values.values()):
        raise BadInput(f"Nothing was saved. Type the mirror's address again, with its password for {secrets.HIDDEN}.")
    if mistake:
        own_files.set_aside(path)
    document = tomlkit.parse(template() if mistake else files.read_text(path))
    document.update(values)
    own_files.write_atomically(path, tomlkit.dumps(document))
