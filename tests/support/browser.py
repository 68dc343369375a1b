"""The system's Chromium, headless, with nothing but loopback to talk to."""

import contextlib
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.processes import PATIENCE_S, eventually

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextlib.contextmanager
def browser_page(**options):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        page = browser.new_page(**options)
        page.set_default_timeout(1000 * PATIENCE_S)
        expect.set_options(timeout=1000 * PATIENCE_S)
        yield page
        browser.close()


def follow(link):
    """Click, and wait until the next page has its styles and scripts."""
    with link.page.expect_event("load"):
        link.click()


def address_of(process):
    """Where a process has said that its dashboard is."""
    return eventually(lambda: re.search(r"https?://\S+/", process.log.read_text()))[0]
