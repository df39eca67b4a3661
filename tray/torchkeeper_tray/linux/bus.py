"""Calling and serving on the session bus, with D-Bus signatures as data."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbus_fast import DBusError, ErrorType, Message, MessageType, SignatureTree, Variant
from dbus_fast.aio import MessageBus

from torchkeeper_tray.desktop import Unavailable

PROPERTIES = "org.freedesktop.DBus.Properties"


@dataclass(frozen=True)
class Remote:
    name: str
    path: str
    interface: str


@dataclass(frozen=True)
class Method:
    takes: str
    returns: str
    answer: Callable[..., list[Any]]


@dataclass(frozen=True)
class Served:
    path: str
    interface: str
    properties: Callable[[], dict[str, Variant]]
    methods: Mapping[str, Method]
    signals: Mapping[str, str]  # name -> signature


BUS_ITSELF = Remote("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus")


class Bus:
    def __init__(self, connection: MessageBus) -> None:
        self._connection = connection

    @classmethod
    async def connect(cls) -> "Bus":
        usual_socket = Path(os.environ.get("XDG_RUNTIME_DIR", "/nonexistent")) / "bus"
        if usual_socket.exists():
            os.environ.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={usual_socket}")
        try:
            return cls(await MessageBus().connect())
        except Exception as error:  # dbus-fast's own errors share no base class in all its versions
            raise Unavailable("there is no D-Bus session") from error

    @property
    def name(self) -> str:
        return str(self._connection.unique_name)

    async def closed(self) -> None:
        with suppress(OSError, EOFError):
            await self._connection.wait_for_disconnect()  # type: ignore[no-untyped-call,unused-ignore]

    async def call(self, remote: Remote, member: str, signature: str = "", *arguments: Any) -> list[Any]:
        """Raises Unavailable if nobody answers, or the answer is an error."""
        message = Message(remote.name, remote.path, remote.interface, member, signature=signature, body=list(arguments))
        try:
            reply = await asyncio.wait_for(self._connection.call(message), 30)
        except (asyncio.TimeoutError, OSError, EOFError) as error:
            raise Unavailable(f"{remote.name} does not answer") from error
        if reply is None or reply.message_type is MessageType.ERROR:
            raise Unavailable(f"{remote.name} declined {member}")
        return list(reply.body)

    async def listen(self, interface: str, member: str, on_signal: Callable[[Message], None], only: str = "") -> None:
        """`only` narrows the match rule, so that the bus does not wake this process for others' signals."""

        def receive(message: Message) -> None:
            is_signal = message.message_type is MessageType.SIGNAL
            if is_signal and message.interface == interface and message.member == member:
                on_signal(message)

        self._connection.add_message_handler(receive)
        await self.call(BUS_ITSELF, "AddMatch", "s", f"type='signal',interface='{interface}',member='{member}'{only}")

    async def is_running(self, remote: Remote) -> bool:
        [has_owner] = await self.call(BUS_ITSELF, "NameHasOwner", "s", remote.name)
        return bool(has_owner)

    async def when_started(self, remote: Remote, on_start: Callable[[], None]) -> None:
        def owner_changed(signal: Message) -> None:
            name, _, new_owner = signal.body
            if name == remote.name and new_owner:
                on_start()

        await self.listen(BUS_ITSELF.interface, "NameOwnerChanged", owner_changed, f",arg0='{remote.name}'")

    def emit(self, served: Served, signal: str, *arguments: Any) -> None:
        if self._connection.connected:
            signature = served.signals[signal]
            self._connection.send(Message.new_signal(served.path, served.interface, signal, signature, list(arguments)))

    def serve(self, served: Served) -> None:
        methods = {
            **served.methods,
            "Get": Method("ss", "v", lambda _, name: [served.properties()[name]]),
            "GetAll": Method("s", "a{sv}", lambda _: [served.properties()]),
            "Introspect": Method("", "s", lambda: [_introspection(served)]),
        }

        def receive(call: Message) -> Message | None:
            method = methods.get(call.member or "")
            if call.message_type is not MessageType.METHOD_CALL or call.path != served.path or method is None:
                return None
            if call.signature != method.takes:
                raise DBusError(ErrorType.INVALID_ARGS, f"{call.member} takes ({method.takes})")
            try:
                return Message.new_method_return(call, method.returns, method.answer(*call.body))
            except KeyError as error:
                raise DBusError(ErrorType.INVALID_ARGS, f"There is no {error}") from None

        self._connection.add_message_handler(receive)


def _introspection(served: Served) -> str:
    def arguments(signature: str, direction: str) -> str:
        return "".join(
            f'<arg type="{part.signature}" direction="{direction}"/>' for part in SignatureTree(signature).types
        )

    members = [
        f'<method name="{name}">{arguments(method.takes, "in")}{arguments(method.returns, "out")}</method>'
        for name, method in served.methods.items()
    ]
    members += [
        f'<signal name="{name}">{arguments(signature, "out")}</signal>' for name, signature in served.signals.items()
    ]
    members += [
        f'<property name="{name}" type="{value.signature}" access="read"/>'
        for name, value in served.properties().items()
    ]
    return f'<node><interface name="{served.interface}">{"".join(members)}</interface></node>'
