"""Reads what is stored about environments, without checking them again."""

from torchkeeper.workflows.status import as_of_now, defaults, details, going_back, last_good, latest, other_points

__all__ = ["as_of_now", "defaults", "details", "going_back", "last_good", "latest", "other_points"]
