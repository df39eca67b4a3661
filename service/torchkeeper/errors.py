"""Errors whose message is written for the user."""


class TorchkeeperError(Exception):
    exit_status = 1


class BadInput(TorchkeeperError):
    """A path, name or file that cannot be used."""

    exit_status = 2


class Refused(TorchkeeperError):
    """A change was not made, or was taken back. The environment is as it was."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or message  # for a caller that words the outcome itself


class InUse(Refused):
    """An app or an installer is using the environment; the change can be made once it exits."""


class Unworkable(Refused):
    """The fix itself does not work here, so trying it again would end the same way."""


class HeldBack(Unworkable):
    """There are updates, and none of them can be made."""

    in_the_way: tuple[str, ...] = ()  # the names of nodes that would break


class UpToDate(Unworkable):
    """No remote has newer code."""


class Cancelled(Refused):
    def __init__(self) -> None:
        super().__init__("Cancelled. Nothing was changed.")


class Overtaken(TorchkeeperError):
    """An unfinished change was not taken back, because an installer has replaced its files since."""


class RecoveryNeeded(TorchkeeperError):
    """A change could be neither finished nor taken back yet. Its backup is kept."""


class RecoveryWaits(RecoveryNeeded):
    """A change will be taken back once the app or installer that is using the environment has ended."""
