"""Errors that a client tells apart from the rest."""

from torchkeeper.errors import BadInput, Refused
from torchkeeper.model import Environment


class NoTorch(BadInput):
    def __init__(self, environment: Environment) -> None:
        super().__init__(f"There is no torch in {environment.prefix}, so there is nothing to check.")


class NothingToFix(Refused):
    def __init__(self, environment: Environment, rule: str) -> None:
        super().__init__(f"Nothing to fix: {environment.name} does not have {rule}.")


class AlreadySo(Refused):
    """The guard or a node is as asked, or torch is the newest that fits."""
