import shutil

import numpy as np
import pytest


@pytest.fixture(scope="session")
def scene():
    """Makes (before, after) of a shape: waves in counts, with noise that is worst in band 2."""

    def make(rows=40, cols=56, bands=12):
        i, j, b = np.ogrid[:rows, :cols, :bands]
        clean = 1000 + 30 * b + 300 * np.sin(i / 3) * np.cos(b / 5) + 200 * np.cos(j / 4)
        noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
        return (clean + noise * np.where(b == 2, 90, 20)).astype("f4"), clean.astype("f4")

    return make


@pytest.fixture
def small_page(monkeypatch):
    """A scene of more than 200,000 samples counts as large, and is cut into pieces of 20,000."""
    monkeypatch.setattr("hushcube.report.parts.WHOLE_SAMPLES", 200_000)
    monkeypatch.setattr("hushcube.report.parts.OVERVIEW_SAMPLES", 60_000)
    monkeypatch.setattr("hushcube.report.change.PIECE_SAMPLES", 20_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def tabs(browser):
    screens = {"desktop": (1366, 768), "phone": (360, 740)}
    return {
        name: browser.new_page(viewport={"width": w, "height": h}, has_touch=name == "phone")
        for name, (w, h) in screens.items()
    }


@pytest.fixture
def visit(tabs):
    """Opens a page. The test fails if that page raises an error or asks for anything else."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type != "error" or faults.append(message.text),
        "request": lambda request: request.is_navigation_request() or faults.append(request.url),
    }
    pairs = [(tab, *pair) for tab in tabs.values() for pair in listeners.items()]
    for tab, event, listener in pairs:
        tab.on(event, listener)

    def open_page(path, screen="desktop"):
        tabs[screen].goto(path.as_uri())
        tabs[screen].wait_for_selector("[aria-busy=true]", state="detached")
        return tabs[screen]

    yield open_page
    for tab, event, listener in pairs:
        tab.remove_listener(event, listener)
    assert faults == []
