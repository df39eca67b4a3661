"""Questions and the pickers, by the XDG portal, zenity or kdialog. Each raises Unavailable without them."""

import asyncio
import html
import os
import secrets
import shutil
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from dbus_fast import Message, Variant

from torchkeeper_tray.desktop import Unavailable
from torchkeeper_tray.linux.bus import PROPERTIES, Bus, Remote

PORTAL = Remote(
    "org.freedesktop.portal.Desktop", "/org/freedesktop/portal/desktop", "org.freedesktop.portal.FileChooser"
)
PORTAL_VERSION_WITH_FOLDERS = 3
# The portal's responses and the programs' exit statuses alike.
CHOSEN = 0
CANCELLED = 1


async def _run(title: str, zenity: list[str], kdialog: list[str]) -> str | None:
    """What the dialog printed, or None if it was cancelled."""
    commands = [["zenity", *zenity], ["kdialog", *kdialog]]
    if "KDE" in os.environ.get("XDG_CURRENT_DESKTOP", ""):
        commands.reverse()
    command = next((command for command in commands if shutil.which(command[0])), None)
    if command is None:
        raise Unavailable("neither zenity nor kdialog is installed")
    process = await asyncio.create_subprocess_exec(*command, "--title", title, stdout=asyncio.subprocess.PIPE)
    try:
        printed, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
    if process.returncode not in (CHOSEN, CANCELLED):
        raise Unavailable(f"{command[0]} failed")
    return os.fsdecode(printed).removesuffix("\n") if process.returncode == CHOSEN else None


def _for_zenity(text: str) -> list[str]:
    return ["--no-markup", "--width=460", f"--text={text}"]


def _for_kdialog(text: str) -> str:
    """It guesses whether text is markup and expands backslashes, so it is given markup for certain."""
    return "<qt>" + html.escape(text).replace("\\", "&#92;").replace("\n", "<br>") + "</qt>"


async def confirm(title: str, text: str, button: str) -> bool:
    zenity = ["--question", *_for_zenity(text), f"--ok-label={button}", "--cancel-label=Cancel"]
    kdialog = ["--yesno", _for_kdialog(text), "--yes-label", button, "--no-label", "Cancel"]
    return await _run(title, zenity, kdialog) is not None


async def inform(title: str, text: str) -> None:
    await _run(title, ["--info", *_for_zenity(text)], ["--msgbox", _for_kdialog(text)])


async def ask_for_text(title: str) -> str | None:
    return await _run(title, ["--text-info", "--editable", "--width=700", "--height=400"], ["--textinputbox", title])


async def pick_folder(bus: Bus, title: str) -> Path | None:
    return await _pick(bus, title, is_folder=True)


async def pick_file(bus: Bus, title: str) -> Path | None:
    return await _pick(bus, title, is_folder=False)


async def _pick(bus: Bus, title: str, is_folder: bool) -> Path | None:
    try:
        chosen = await _ask_portal(bus, title, is_folder)
    except Unavailable:
        start = f"{Path.home()}/"
        zenity = ["--file-selection", f"--filename={start}"]
        if is_folder:
            chosen = await _run(title, [*zenity, "--directory"], ["--getexistingdirectory", start])
        else:
            chosen = await _run(title, zenity, ["--getopenfilename", start])
    return Path(chosen) if chosen else None


async def _ask_portal(bus: Bus, title: str, is_folder: bool) -> str | None:
    [version] = await bus.call(Remote(PORTAL.name, PORTAL.path, PROPERTIES), "Get", "ss", PORTAL.interface, "version")
    if is_folder and version.value < PORTAL_VERSION_WITH_FOLDERS:
        raise Unavailable("the portal is too old to pick folders")
    token = f"torchkeeper{secrets.token_hex(4)}"
    responses: asyncio.Queue[Message] = asyncio.Queue()

    def on_response(signal: Message) -> None:
        if str(signal.path).endswith(token):
            responses.put_nowait(signal)

    await bus.listen("org.freedesktop.portal.Request", "Response", on_response)
    options = {"handle_token": Variant("s", token), "directory": Variant("b", is_folder)}
    await bus.call(PORTAL, "OpenFile", "ssa{sv}", "", title, options)
    response, results = (await responses.get()).body
    if response != CHOSEN or not results["uris"].value:
        return None
    return os.fsdecode(unquote_to_bytes(urlsplit(results["uris"].value[0]).path))
