import json
from pathlib import Path

import srt
from playwright.sync_api import expect
from sacrebleu import sentence_chrf

from serving.browser import browser_page
from support import whole


def test_the_microphone_by_keyboard_and_then_a_file(server, talk, local):
    expected = "".join(step.text for step in whole(local, talk[1], "de", vad=True))
    with browser_page(talk[0]) as page:
        requests, errors, sockets = [], [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("websocket", lambda socket: sockets.append(socket.url))
        page.goto(server.url)
        expect(page.locator("#status")).to_have_text("Ready.")
        for key in ["Tab"] * 4 + ["ArrowRight", "Tab", "Enter"]:
            page.keyboard.press(key)
        page.wait_for_selector("#srt:enabled")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text("Finished.", timeout=60_000)
        assert "value=3" in sockets[0] and float(page.inner_text("#lag").removesuffix(" s")) > 0
        # The browser resamples the sound and filters it.
        first = page.locator("#captions p").first.inner_text()
        assert sentence_chrf(first, [expected.partition(".")[0]]).score > 50

        page.set_input_files("#file", talk[0])
        expect(page.locator("#status")).to_have_text("Listening.")
        expect(page.locator("#status")).to_have_text("Finished.", timeout=60_000)
        shown = page.inner_text("#captions").split()
        assert sentence_chrf(" ".join(shown), [expected]).score > 70
        with page.expect_download() as download:
            page.click("#srt")
        cues = srt.parse(Path(download.value.path()).read_text())
        assert [word for cue in cues for word in cue.content.split()] == shown

        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert not errors
        assert all(url.removeprefix("blob:").startswith(server.url) for url in requests)


def test_captions_and_errors_stay_text(server, talk):
    markup = "<img src=x onerror=document.title='ran'>"

    def scripted(socket):
        step = {"new": markup, "end_seconds": 2, "srt": "", "vtt": ""}
        socket.on_message(lambda _: [socket.send(json.dumps(m)) for m in (step, {"error": markup})])

    with browser_page(talk[0]) as page:
        page.route_web_socket("**/v1/simulstream*", scripted)
        page.goto(server.url)
        page.click("#microphone")
        expect(page.locator("#status")).to_have_text(markup, timeout=60_000)
        assert markup in page.inner_text("#captions") and not page.locator("img").count()
