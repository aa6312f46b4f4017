"""Headless Chromium, in a network namespace."""

import base64
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from lab.waiting import wait_for

from web.programs import program

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--hide-scrollbars"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get(url)
        self.await_state("live")

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        """Of the matching elements that can be seen."""
        return self.evaluate("[...document.querySelectorAll(arguments[0])]"
                             ".filter(e => e.checkVisibility()).map(e => e.textContent)", selector)

    def field(self, within, name):
        return self.texts(f'{within} [data-field="{name}"]')[0]

    def await_state(self, state):
        wait_for(f"the page to be {state}", lambda: self.field("header", "state") == state)

    def line(self, within, label):
        """A chart's points, as (seconds from the newest, value)."""
        return self.evaluate(
            "Chart.getChart(document.querySelector(arguments[0] + ' canvas')).data.datasets"
            ".find(line => line.label === arguments[1]).data.map(p => [p.x, p.y])", within, label)

    def resize(self, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def layout_faults(self):
        script = Path(__file__).with_name("layout.js").read_text()
        return self.driver.execute_script(f"{script}\nreturn layoutFaults();")

    def boxes(self, selector):
        """Where the matching elements are in the window."""
        return self.evaluate("[...document.querySelectorAll(arguments[0])]"
                             ".map(e => e.getBoundingClientRect().toJSON())", selector)

    def marks(self, selector):
        """The colours of the dots before the matching elements, by their text."""
        return dict(self.evaluate(
            "[...document.querySelectorAll(arguments[0])]"
            ".map(e => [e.textContent, getComputedStyle(e, '::before').backgroundColor])",
            selector))

    def hover(self, selector):
        box, = self.boxes(selector)
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
            "type": "mouseMoved", "x": box["right"] - 20, "y": box["top"] + box["height"] / 3})

    def photograph(self, file):
        """The whole page, however long it is."""
        size = self.driver.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
        picture = self.driver.execute_cdp_cmd("Page.captureScreenshot", {
            "captureBeyondViewport": True, "clip": {**size, "scale": 1}})
        Path(file).write_bytes(base64.b64decode(picture["data"]))

    def complaints(self):
        """Script errors, failed loads and breaches of the content policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE"]


@contextmanager
def browser(namespace, size=(1920, 1080)):
    """The calling thread stays in the namespace meanwhile, to reach the browser's driver."""
    chromium, driver = program("chromium"), program("chromedriver")
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with namespace.entered(), tempfile.TemporaryDirectory(prefix="fwd-") as home:
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        service = Service(driver, env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home})
        with webdriver.Chrome(service=service, options=options) as chrome:
            page = Page(chrome)
            page.resize(*size)
            yield page
