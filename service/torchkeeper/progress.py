"""How long work reports on itself and learns that it should stop."""


class Progress:
    """Shows nothing and never stops. The command line and the service each have their own."""

    def say(self, text: str, fraction: float | None = None) -> None:
        """Names what is being done now."""

    def say_slow(self, text: str, fraction: float | None = None) -> None:
        """The same, for a wait or a download, which is worth a line even where no progress is shown."""
        self.say(text, fraction)

    def tick(self) -> None:
        """Called many times a second. Raising ends the work, and takes back any change under way."""

    def wait_for(self, what: str) -> None:
        """Called again and again while the work is held up."""
        self.say_slow(f"waiting for {what}")
        self.tick()
