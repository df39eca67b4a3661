"""What an app does before and as it opens the card, done in its place."""

from __future__ import annotations

import os
from typing import Any

ALLOCATOR, ASYNC = "PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"


def _set_list(name: str, items: list[str]) -> None:
    os.environ.pop(name, None)
    if any(items):
        os.environ[name] = ",".join(filter(None, items))


def set_variables(own: dict[str, Any] | None, async_allocator: bool) -> None:
    if own:
        for name, value in own["defaults"].items():
            os.environ.setdefault(name, value)
        os.environ.update(own["sets"])
        for name, unwanted in own["strips"].items():
            _set_list(name, [item for item in os.environ.get(name, "").split(",") if item.strip() != unwanted])
    if async_allocator:
        _set_list(ALLOCATOR, [os.environ.get(ALLOCATOR, ""), ASYNC])


def _first_discrete(torch: Any) -> dict[str, Any]:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return {"first_discrete": next((index for index, card in enumerate(cards) if not card.is_integrated), 0)}


def _allocate(torch: Any) -> None:
    torch.empty((1024,), device="cuda")
    torch.cuda.synchronize()


QUESTIONS = {"first-discrete": _first_discrete, "allocator": _allocate}
