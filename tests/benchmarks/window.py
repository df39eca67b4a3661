"""How soon the window opens, and how long its pages take: python -m tests.benchmarks.window

The install has 300 nodes, 200 checks and 10,000 jobs. It is held against one with a tenth of each.
"""

import subprocess
import time
from statistics import median

import psutil

from tests.benchmarks.scratch import scratch, seconds
from tests.support import browser, busy_history
from tests.support.running import Service, command, wait_until
from tests.support.small_app import OPTIONS, SmallApp
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.daemon import orders
from torchkeeper.protocol import client, transport, window

PAGES = ("", "timeline", "speed", "nodes", "tools")
POINTS = 8
ROUNDS = 15


def install(folder, tenths):
    app = SmallApp(folder / f"ComfyUI {tenths}", folder / "wheels")
    app.write("comfy/cli_args.py", OPTIONS)
    for number in range(30 * tenths - 3):
        app.node(f"Pack-{number}", "import gguf")
    watch_list.watch([app.venv.environment])
    for number in range(POINTS):
        app.node("Pack-0", f"import gguf  # {'.' * number}")
        api.check(app)
    busy_history.fill(app.venv.environment, checks=20 * tenths, jobs=1000 * tenths)
    return app.venv.environment.id


def to_usable_page(tab, place):
    """From the command's start, with neither the window nor the service's reader running."""
    window.close()
    service = Service().start()
    wait_until(lambda: not client.view().activity and not psutil.Process(service.process.pid).children(), "rest")
    time.sleep(3)
    began = time.perf_counter()
    link = subprocess.run(command("open", "--no-browser"), capture_output=True, text=True).stdout.strip()
    tab.page.goto(link + place)
    took = time.perf_counter() - began
    assert "Check now" in tab.text
    service.stop()
    return took


def page_times(tab, address):
    """The server's answer, and the page as drawn."""
    tab.page.goto(address)
    return tab.page.evaluate(
        "(([page]) => [page.responseEnd, page.loadEventEnd])(performance.getEntriesByType('navigation'))"
    )


def main():
    with scratch() as folder, browser.new_tab() as tab:
        small, large = install(folder, 1), install(folder, 10)
        baseline = median(seconds(command("status")) for _ in range(5))
        for name, place in (("the home page", ""), ("the large install", window.place_of(large))):
            took = median(to_usable_page(tab, place) for _ in range(5))
            print(f"From the click to {name}: {took:.2f} s, {took / baseline:.1f} times `status`")
        service = Service().start()
        try:
            root = tab.open().page.url
            for page in PAGES:
                rounds = [
                    [page_times(tab, root + window.place_of(key, page)) for key in (small, large)]
                    for _ in range(ROUNDS)
                ]
                before, answered, drawn = (median(each[i][j] for each in rounds) for i, j in ((0, 1), (1, 0), (1, 1)))
                growth = f"{drawn / before:.1f} times the small one"
                print(f"  {page or 'overview':9}{answered:4.0f} ms to answer, {drawn:4.0f} ms until drawn: {growth}")
            for name in ("service", window.NAME, orders.READER):
                process = psutil.Process(transport.contact_of(name)["pid"])
                share = f"{process.cpu_percent(5):.1f}% of a core beside an open tab"
                print(f"  {name}: {process.memory_info().rss / 1e6:.0f} MB, {share}")
        finally:
            window.close()
            service.stop()


if __name__ == "__main__":
    main()
