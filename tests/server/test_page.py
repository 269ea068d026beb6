import json
import re

import pytest

from support.browser import browsing
from support.scripted_model import CODE, ENDLESS, GREET, INJECT, MARKUP
from support.server import wait_until

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsing(tmp_path_factory.mktemp("chromium")) as tab:
        yield tab


@pytest.fixture
def page(browser, server):
    browser.command("Page.navigate", url=server.url)
    wait_until(lambda: browser.texts("#problem") == ["Enter the API key."])
    browser.enter("#key", server.key)
    wait_until(lambda: browser.evaluate("document.querySelector('#model').value") == "script")
    assert browser.evaluate("document.querySelector('#model').length") == 2
    yield browser
    assert not browser.heard("Runtime.exceptionThrown")
    requests = [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")]
    assert all(url.startswith((server.url, "data:")) for url in requests)


def say(page, text):
    page.enter("#message", text)
    wait_until(lambda: page.texts("#send"))


def test_it_chats_with_folded_reasoning_and_remembers_the_turns(page):
    say(page, GREET)
    assert (page.texts(".user"), page.texts(".text"), page.texts(".reasoning")) == ([GREET], ["Hello, wörld 🦊"], [])
    page.click("summary")
    assert page.texts(".reasoning") == ["A greeting."]
    assert page.texts(".rate")[0].startswith("6 tokens")
    say(page, GREET)
    sent = [each["request"] for each in page.heard("Network.requestWillBeSent") if "postData" in each["request"]]
    assert [each["content"] for each in json.loads(sent[-1]["postData"])["messages"]] == [
        GREET,
        "Hello, wörld 🦊",
        GREET,
    ]
    page.click("#clear")
    assert page.texts("article") == []


def test_markup_stays_text_and_fences_make_code_blocks(page):
    say(page, MARKUP + INJECT)
    page.click("summary")
    assert (page.texts(".reasoning"), page.texts(".text p")) == ([MARKUP], [f"See {MARKUP} x", "Done."])
    assert (page.texts("pre code"), page.texts("p code")) == ([CODE], ["x"])
    assert page.evaluate("[document.querySelectorAll('main img, main script').length, 'hacked' in window]") == [
        0,
        False,
    ]


def test_it_streams_until_the_stop_button_ends_the_work(page, server):
    page.enter("#message", ENDLESS)
    wait_until(lambda: "tokens/s" in "".join(page.texts(".rate")))
    assert page.texts(".text")[0].startswith("and on and on")
    page.click("#stop")
    server.await_answers()
    wait_until(lambda: page.texts("#send"))
    assert re.fullmatch(r"\d+ tokens, [\d.]+ tokens/s, stopped", page.texts(".rate")[0])


def test_an_error_is_shown_and_the_message_is_kept(page):
    page.evaluate("document.querySelector('#model').value = 'tiny/llama'")
    say(page, "x" * 700)
    assert "the context holds 600" in page.texts("#problem")[0]
    assert page.evaluate("document.querySelector('#message').value") == "x" * 700
