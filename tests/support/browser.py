"""The system's Chromium, headless, with nothing but loopback to talk to."""

import contextlib
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.processes import eventually

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextlib.contextmanager
def browser_page(**options):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser.new_page(**options)
        browser.close()


def address_of(process):
    """Where a process has said that its dashboard is."""
    return eventually(lambda: re.search(r"https?://\S+/", process.log.read_text()))[0]
