"""Where the torchkeeper command begins. It imports little, so that a check can set torch loading first."""

import contextlib
import gc
import sys


def _checked_place(words: list[str]) -> str | None:
    """On Windows, a loaded library is in an installer's way, so there a check first makes sure that none is at work."""
    named = [word for word in words if word not in ("--json", "--verbose", "-v")]
    return named[1] if len(named) == 2 and named[0] == "check" and sys.platform != "win32" else None


def main() -> None:
    gc.set_threshold(100_000)  # importing makes much that lasts, and little garbage
    with contextlib.ExitStack() as stack:
        if place := _checked_place(sys.argv[1:]):
            from torchkeeper.observe.probes import early

            stack.enter_context(early.starting(place))
        from torchkeeper.cli import commands

        status = commands.run()
    gc.freeze()  # or Python's last collection, as it exits, would take a tenth of a quick check's time
    sys.exit(status)
