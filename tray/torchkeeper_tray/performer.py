"""Carries out a click."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from torchkeeper import wording
from torchkeeper.errors import TorchkeeperError
from torchkeeper.model import digest
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import (
    Added,
    AddFolder,
    ApplyChange,
    CheckNow,
    Preview,
    PreviewRestore,
    PreviewUpgrade,
    Request,
)
from torchkeeper.system import autostart, files, paths
from torchkeeper_tray import commands, explaining, messages, offers
from torchkeeper_tray.actions import Action, Confirm, GoBack, ShowReport, ShowSteps, StartAtLogin, UpdateTorch
from torchkeeper_tray.desktop import Desktop, Unavailable
from torchkeeper_tray.messages import Message
from torchkeeper_tray.threads import in_thread

PATIENCE_S = 120

log = logging.getLogger(__name__)


def write_report(prefix: str | None) -> Path:
    page = paths.subfolder("reports") / f"{paths.OWN_PREFIX}{digest(prefix) if prefix else 'all'}.html"
    before = files.signature(page)
    chosen = [prefix] if prefix else []
    said = commands.output_of("report", *chosen, "--html", str(page), patience_s=PATIENCE_S)
    if files.signature(page) in (None, before):
        raise TorchkeeperError(wording.one_line(said[-300:]) or "No report was made.")
    return page


class Performer:
    def __init__(self, desktop: Desktop, redraw: Callable[[], None]) -> None:
        self._desktop = desktop
        self._redraw = redraw
        self._under_way: set[Action] = set()

    async def perform(self, action: Action) -> None:
        if action in self._under_way:
            return  # a second click while the first one's dialog is open
        self._under_way.add(action)
        try:
            await self._dispatch(action)
        except TorchkeeperError as error:
            await self._desktop.notify(Message("That could not be done", str(error)))
        except Exception:
            log.exception("Could not carry out %r", action)
            await self._desktop.notify(
                Message("Something went wrong", "The log has the details.", buttons=(("Logs", "logs"),))
            )
        finally:
            self._under_way.discard(action)

    async def _dispatch(self, action: Action) -> None:
        match action:
            case Confirm():
                await self._confirm(action)
            case GoBack():
                await self._go_back(action)
            case UpdateTorch():
                await self._update_torch(action)
            case ShowSteps():
                await self._show_steps(action)
            case ShowReport(prefix):
                await self._show_report(prefix)
            case StartAtLogin(enabled):
                await in_thread(autostart.enable if enabled else autostart.disable)
                self._redraw()
            case "add-folder":
                await self._add_folder()
            case "explain-clipboard":
                if (text := await explaining.clipboard_text(self._desktop)) is not None:
                    await self._show_answer(*await in_thread(partial(explaining.explain_text, text)))
            case "explain-file":
                await self._explain_file()
            case "settings":
                await self._open(paths.settings_file())
            case "logs":
                await self._open(paths.log_folder())
            case "quit":
                pass  # the tray sees to that itself
            case _:
                await self._send(action)

    async def _send(self, request: Request) -> None:
        await in_thread(partial(client.send, request, PATIENCE_S))
        if isinstance(request, ApplyChange) and request.wait:
            promise = "torchkeeper goes ahead as soon as it has closed."
            await self._desktop.notify(Message("Close the app when you are ready", promise, "checking"))

    async def _confirm(self, question: Confirm) -> None:
        try:
            if await self._desktop.confirm(question.title, question.text, question.button):
                await self._send(question.request)
        except Unavailable:
            agree = (question.button, question.request)
            await self._desktop.notify(
                Message(question.title, question.text, "attention", (agree,), messages.UNTIL_ANSWERED)
            )

    async def _go_back(self, place: GoBack) -> None:
        request = PreviewRestore(place.environment, place.point)
        offer = (await in_thread(lambda: client.ask(request, Preview, PATIENCE_S))).offer
        assert offer
        agreed = offers.agree_to(place.environment, offer)
        await self._confirm(Confirm(f"Go back in {place.name}?", offers.as_question(offer), "Go back", agreed))

    async def _update_torch(self, place: UpdateTorch) -> None:
        looking = await self._desktop.notify(Message("Looking for a newer torch…", f"For {place.name}.", "checking"))
        try:
            preview = await in_thread(lambda: client.ask(PreviewUpgrade(place.environment), Preview, 5 * PATIENCE_S))
        finally:
            if looking:
                await self._desktop.withdraw(looking)
        offer = preview.offer
        if offer is None:
            await self._desktop.notify(
                Message("No newer torch", preview.why_none, "healthy", (), messages.LONG_ENOUGH_TO_READ)
            )
            return
        agreed = offers.agree_to(place.environment, offer)
        await self._confirm(Confirm(f"Update torch in {place.name}?", offers.as_question(offer), "Update", agreed))

    async def _show_steps(self, steps: ShowSteps) -> None:
        try:
            await self._desktop.inform(steps.title, offers.in_full(steps.offer))
        except Unavailable:
            await self._show_report(steps.prefix)  # it lists them too, and they can be copied from there

    async def _show_report(self, prefix: str | None) -> None:
        await self._open(await in_thread(partial(write_report, prefix)))

    async def _open(self, path: Path) -> None:
        try:
            await self._desktop.open(path)
        except Unavailable:
            raise TorchkeeperError(f"No program here opens {path}") from None

    async def _explain_file(self) -> None:
        try:
            file = await self._desktop.pick_file("Choose the file that holds the error")
        except Unavailable:
            raise TorchkeeperError(
                "This desktop has no file picker. Install zenity, or type in a terminal: torchkeeper explain FILE"
            ) from None
        if file:
            await self._show_answer(*await in_thread(partial(explaining.explain_file, file)))

    async def _show_answer(self, page: Path, watched: list[str]) -> None:
        for environment in watched:  # its result comes as a notification, with the fix
            await self._send(CheckNow(environment))
        await self._open(page)

    async def _add_folder(self) -> None:
        try:
            folder = await self._desktop.pick_folder("Choose the folder of an app or a Python environment")
        except Unavailable:
            raise TorchkeeperError(
                "This desktop has no folder picker. Install zenity, or type in a terminal: torchkeeper watch FOLDER"
            ) from None
        if folder:
            added = await in_thread(lambda: client.ask(AddFolder(str(folder)), Added, PATIENCE_S))
            names = wording.listing([wording.one_line(name, 40) for name in added.names])
            promise = "You will be told if something breaks or slows down."
            await self._desktop.notify(Message(f"Watching {names}", promise, "healthy"))
