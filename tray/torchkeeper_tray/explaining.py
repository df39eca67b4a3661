"""Explains an error from the clipboard or a file."""

import json
import tempfile
from pathlib import Path

import pyperclip

from torchkeeper import wording
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.system import paths
from torchkeeper_tray import commands
from torchkeeper_tray.desktop import Desktop, Unavailable
from torchkeeper_tray.threads import in_thread


async def clipboard_text(desktop: Desktop) -> str | None:
    """None if the user cancels the box that stands in for a clipboard that cannot be read."""
    try:
        text: str = await in_thread(pyperclip.paste)
    except UnicodeError:
        text = ""  # a picture, say
    except pyperclip.PyperclipException:
        try:
            return await desktop.ask_for_text("Paste the error here")
        except Unavailable:
            raise TorchkeeperError('The clipboard cannot be read. Save the text, and choose "From a file".') from None
    if not text.strip():
        raise BadInput("The clipboard holds no text. Select all in the app's window, copy it, and try again.")
    return text


def explain_file(file: Path) -> tuple[Path, list[str]]:
    """The page with the answer, and the ids of the watched environments that the text is about."""
    page = paths.subfolder("reports") / f"{paths.OWN_PREFIX}explained.html"
    said = commands.output_of("explain", str(file), "--html", str(page), "--json")
    last_line = said.strip().rpartition("\n")[2]
    if not last_line.startswith("{"):
        raise TorchkeeperError(wording.one_line(last_line) or "The text could not be explained.")
    return page, [environment["id"] for environment in json.loads(last_line)["watched"]]


def explain_text(text: str) -> tuple[Path, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "clipboard.txt")
        file.write_bytes(text.encode("utf-8-sig", "replace"))
        return explain_file(file)
