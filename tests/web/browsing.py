"""Chromium, and a visitor who notices console errors and faults of accessibility."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from playwright.sync_api import expect, sync_playwright

from optio.programs import NpmPackage, Programs
from optio.settings import Settings

AXE = NpmPackage(
    "axe-core",
    "4.14.1",
    "sha512-FHfa+lmNjQZfJz1q8wKqIDwC6DExcHt/pkjNQb09a3NPjCKg2rhu5qb2S4r76ASyFNNtuFooJpZe37OgudVGtQ==",
)
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


@contextmanager
def chromium():
    """The one on PATH, or else Playwright's own."""
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        found = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=found)


@cache
def _axe_source():
    with ThreadPoolExecutor() as elsewhere:  # Playwright has an event loop running in this thread
        folder = elsewhere.submit(asyncio.run, Programs(Settings()).npm(AXE)).result()
    return (folder / "axe.min.js").read_text()


def assert_accessible(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe_source())
    faults = page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
    serious = [fault for fault in faults if fault["impact"] in ("serious", "critical")]
    found = [(node["html"][:200], node["failureSummary"]) for fault in serious for node in fault["nodes"]]
    assert not found, (page.url, found)


class Visitor:
    """Opens pages, each in a browser profile of its own, and keeps what their consoles complain of."""

    def __init__(self, browser):
        self._browser, self._contexts = browser, []
        self._errors, self._expected = [], []

    def __call__(self, client, path="/", **options):
        """A page at `path`, signed in as that client's member, in that client's workspace."""
        context = self._browser.new_context(**{"base_url": client.url, "viewport": DESKTOP} | options)
        self._contexts.append(context)
        context.set_default_timeout(20_000)
        context.on("console", lambda said: said.type == "error" and self._errors.append(said.text))
        context.on("weberror", lambda thrown: self._errors.append(str(thrown.error)))
        if client.token:
            signed_in = context.request.post("/sign-in", data={"token": client.token}, headers=client.headers)
            assert signed_in.ok
        page = context.new_page()
        page.goto(path)
        return page

    def expect_error(self, text):
        """Chromium logs each refused request as an error, such as `status of 400`."""
        self._expected.append(text)

    def leave(self):
        unexpected = [error for error in self._errors if not any(text in error for text in self._expected)]
        for context in self._contexts:
            context.close()
        assert not unexpected, unexpected
