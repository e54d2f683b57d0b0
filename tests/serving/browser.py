import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from support import QUIET_CHROMIUM


@contextmanager
def browser_page(microphone):
    """A phone's screen, whose microphone plays this WAV file once."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    fake = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    fake.append(f"--use-file-for-fake-audio-capture={microphone}%noloop")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM + fake)
        page = browser.new_page(viewport={"width": 380, "height": 800})
        page.set_default_timeout(60_000)
        yield page
        browser.close()
