"""A real headless Chromium, which opens the pages as files."""

import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.commands import snl

FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]


class Viewer:
    """An open page."""

    def __init__(self, page):
        self.page = page

    def settle(self):
        """Wait until the last action has been drawn at rest."""
        self.page.wait_for_function("() => document.body.dataset.busy === '0'")

    def choose(self, layer):
        self.page.select_option("#layer", label=layer)
        self.settle()

    def press(self, selector):
        self.page.click(selector)
        self.settle()

    @property
    def layers(self):
        return self.page.locator("option").all_inner_texts()

    @property
    def legend(self):
        entries = [label.locator("span").all_text_contents()[1:] for label in self.page.locator("#legend label").all()]
        return {name: int(count.replace(",", "")) for name, count in entries}

    @property
    def drawn(self):
        return int(self.page.get_attribute("body", "data-drawn"))

    def pixels(self):
        return np.array(Image.open(io.BytesIO(self.page.locator("canvas").screenshot())))[..., :3]

    def where(self, colour):
        """The rows and columns of the pixels with exactly this colour."""
        return np.argwhere((self.pixels() == colour).all(2))

    def pick(self, row, column):
        self.page.click("canvas", position={"x": int(column), "y": int(row)})
        self.settle()
        return dict(line.locator("td").all_text_contents() for line in self.page.locator("#picked tr").all())


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def view(browser, tmp_path):
    """Write a page and open it, without a network. Any error or request of the page fails the test."""
    context, faults = browser.new_context(viewport={"width": 800, "height": 500}, offline=True), []
    context.set_default_timeout(180_000)

    def opened(source, *words):
        snl("view", f"input={source}", f"output={tmp_path / 'page.html'}", "overwrite=true", "device=cpu", *words)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        (viewer := Viewer(page)).settle()
        return viewer

    yield opened
    context.close()
    assert faults == []
