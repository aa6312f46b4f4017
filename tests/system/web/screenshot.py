"""Takes docs/dashboard.png from the demo's network. CONTRIBUTING.md has the command."""

import argparse
import time
from contextlib import ExitStack

from lab.network import BOB, Network
from lab.waiting import wait_for

from web.browser import browser
from web.client import ADDRESS

ARE_CHARTS_DRAWN = """(chart => chart.width > 0 && chart.getContext('2d')
    .getImageData(0, 0, chart.width, chart.height).data.some(Boolean))
    (document.querySelector('#total canvas'))"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with ExitStack() as stack:
        network = Network(stack)
        # The browser starts first and opens the page last, so that it takes no CPU in between.
        page = stack.enter_context(browser(network.wires))
        network.generator.start_traffic()
        end = time.monotonic() + options.seconds
        while time.monotonic() < end:
            for bob in BOB:
                network.ping(bob)
                network.traceroute(bob)
            time.sleep(1)
        page.open(f"http://{ADDRESS}/")
        wait_for("the charts to be drawn", lambda: page.evaluate(ARE_CHARTS_DRAWN))
        # Only the window: a picture of the whole page resizes the charts, which blanks them.
        page.driver.save_screenshot(options.file)


if __name__ == "__main__":
    main()
