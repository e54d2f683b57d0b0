import shutil

import pytest
from playwright.sync_api import sync_playwright

from earvox.report import write_report
from metrics.sweeps import add_calibration, curve, rollout, write_sweep
from support import QUIET_CHROMIUM

MARKUP = "</td><script>document.title='ran'</script><img src=x>"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        yield browser.new_page(viewport={"width": 380, "height": 800})
        browser.close()


def test_the_page_on_a_phone(tmp_path, page):
    marked = rollout(MARKUP, ["你好", MARKUP], MARKUP, language="zh", adapter=MARKUP)
    folder = write_sweep(tmp_path, [*curve([0, 1, 2]), marked], model=MARKUP)
    add_calibration(folder, [(0.9, True, False)])
    write_report([folder], folder)
    requests, errors, url = [], [], (tmp_path / "report.html").as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)

    answer = page.locator("#answers .card").first.locator("tr[data-from]:visible")
    line = page.locator(".axes span").first
    assert "threshold 0" in answer.inner_text()
    before = line.bounding_box()["x"]
    page.fill("#budget", "3.6")
    assert "threshold 1" in answer.inner_text()
    assert line.bounding_box()["x"] > before
    page.fill("#slider", "1")
    assert "too slow" in answer.inner_text()
    assert page.input_value("#budget") == "1"

    assert page.locator("td.written[lang=zh]").all_inner_texts() == ["你好", MARKUP]
    assert page.locator("script").count() == 1 and page.title() != "ran"
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert (requests, errors) == ([url], [])
