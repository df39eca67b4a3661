"""The window in Chromium, used as a person does: by what its controls are called."""

import contextlib
import re
import shutil
from pathlib import Path

from tests.support.running import cli

CHROMIUM = shutil.which("chromium")
PATIENCE_MS = 120_000


class Tab:
    def __init__(self, context, screenshots=None):
        self.context = context
        self.page = context.new_page()
        self.screenshots = screenshots
        self.complaints = []
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("dialog", lambda dialog: self.complaints.append(dialog.message) or dialog.dismiss())
        self.page.on("console", self._on_console)

    def _on_console(self, message):
        if "Content Security Policy" in message.text:
            self.complaints.append(message.text)

    def open(self, link=None):
        self.page.goto(link or cli("open", "--no-browser", expect=0).out.strip(), wait_until="commit")
        self.page.wait_for_url("http://127.0.0.1:*/**")
        return self

    def another(self):
        """At the same address."""
        return Tab(self.context).open(self.page.url)

    @staticmethod
    def exactly(name):
        return re.compile(f"^{name}$")

    def control(self, name):
        roles = ("button", "link", "switch")
        first, *others = (self.page.get_by_role(role, name=name) for role in roles)
        for other in others:
            first = first.or_(other)
        return first.first

    def click(self, *names):
        """Each leads to another page."""
        for name in names:
            with self.page.expect_navigation():
                self.control(name).click()

    def unfold(self, name):
        self.page.locator("summary", has_text=name).first.click()

    def sees(self, *texts):
        for text in texts:
            try:
                self.page.locator("main, .bar").get_by_text(text).filter(visible=True).first.wait_for()
            except Exception as error:
                raise AssertionError(f"{text!r} is not in:\n{self.text}") from error

    def waits_for_rest(self):
        self.page.locator("progress").wait_for(state="detached")

    @property
    def text(self):
        return self.page.locator("body").inner_text()

    def inspect(self, name):
        """In light and dark, the screen passes axe, and needs no sideways scrolling at 700 px."""
        from axe_playwright_python.sync_playwright import Axe

        for scheme, width in (("dark", 700), ("light", 960)):
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size({"width": width, "height": 500})
            if self.screenshots:
                self.page.screenshot(path=Path(self.screenshots, f"{name}-{scheme}.png"), full_page=True)
            found = Axe().run(self.page)
            assert found.violations_count == 0, found.generate_report()
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width


@contextlib.contextmanager
def new_tab(screenshots=None):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as chromium:
        context = chromium.new_context(permissions=["clipboard-read", "clipboard-write"])
        context.set_default_timeout(PATIENCE_MS)
        yield Tab(context, screenshots)
