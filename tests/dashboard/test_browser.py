"""Headless Chromium, on a real stack."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from compactd_ops.private_redis import PrivateRedis
from tests.dashboard.helpers import TOKEN, converse, visiting
from tests.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)>\"'</script>&amp; ../?#"


@pytest.fixture(scope="module")  # Playwright holds this thread's event loop for as long as it lives
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "Chromium is not on PATH; `make test` installs it"
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
    assert not errors
    assert all(address.startswith("http://127.0.0.1:") for address in addresses)


def test_a_paused_queue_fills_and_then_drains_without_a_reload(page, visitor, client):
    page.goto(visitor.address + "/jobs")
    expect(page.get_by_text("No queued jobs")).to_be_visible()
    page.get_by_role("button", name="Pause live").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Paused")
    page.get_by_label("Filter").fill("half typed")

    converse(client, "ticket")
    queued = visitor.await_jobs()
    assert queued > 0
    expect(page.locator("tbody tr")).to_have_count(queued)
    expect(page.get_by_label("Filter")).to_be_focused()
    expect(page.get_by_label("Filter")).to_have_value("half typed")

    page.get_by_role("button", name="Resume live").click()
    expect(page.locator("#tab-done")).to_have_text(f"Done {queued}")
    expect(page.get_by_text("No queued jobs")).to_be_visible()


def test_a_failed_job_shows_markup_as_text_and_can_be_retried(page, visitor, client, model):
    model.fail(MARKUP, permanent=True)
    converse(client, MARKUP, namespace="<i>")[0].wait()
    visitor.await_jobs()
    failed = visitor.counts()["failed"]
    page.goto(visitor.address + "/jobs?state=failed")
    row = page.locator("tbody tr").first
    expect(row.locator(".error")).to_have_text(MARKUP)
    expect(row.get_by_role("link")).to_have_text(f"<i> / {MARKUP}")
    expect(page.locator("main img, main i")).to_have_count(0)

    model.failure = None
    row.get_by_role("button", name="Retry").click()
    expect(page.locator("#tab-failed")).to_have_text(f"Failed {failed - 1}")
    eventually(lambda: visitor.counts()["done"] == 1)
    page.locator("#tab-done").click()
    expect(row).to_contain_text("A summary is staged")
    expect(row).to_contain_text("$0.01")

    row.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator("main img, main i")).to_have_count(0)


def test_a_session_is_found_and_opened_on_a_phone(page, visitor, client):
    converse(client, "other", 1)
    _, reports = converse(client, "ticket-42", 20)
    call = next(number for number, report in enumerate(reports, 1) if report.rewritten)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(visitor.address + "/sessions")
    page.get_by_label("Id, or its start").fill("tick")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="ticket-42").click()
    expect(page.locator("#chart canvas")).to_be_visible()
    expect(page.locator("#contents")).to_contain_text("Tool results")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_role("link", name=f"Call {call}", exact=True).click()
    expect(page.locator("#left")).to_contain_text(reports[call - 1].removed[0].handle)
    expect(page.locator("#written")).to_contain_text("tokens")


def test_a_signed_in_page_says_that_redis_is_down_and_recovers(page, tmp_path):
    redis = PrivateRedis(tmp_path)
    with visiting(redis.url, token=TOKEN) as visitor:
        page.goto(visitor.address)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Redis is not answering")
        assert redis.password not in page.content()
        with redis:
            expect(page.get_by_role("heading", level=1)).to_have_text("Agents are not being served")
            expect(page.locator("canvas")).to_have_count(4)
