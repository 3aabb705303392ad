"""The console in a real Chromium. A script error or a breach of the content security policy fails any test."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from sealspan.boundary.requests import recorded_session
from tests.console.support import MARKUP, ask
from tests.support.receiver import cli
from tests.support.tools import require

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, complaints = context.new_page(), []
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        yield page
        assert complaints == []


def test_from_a_host_name_to_a_bundle_that_verifies(page, console, store, tmp_path):
    page.goto(console.link)
    expect(page).to_have_url(f"{console.origin}/")
    expect(page.locator(".activity")).to_contain_text("102 outbound requests")
    page.get_by_label("Host").fill("deploy.example")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{console.origin}/?host=deploy.example")
    page.get_by_role("link", name="run_release").click()
    expect(page.locator(".graph .title")).to_contain_text(["agent", "release", "POST deploy.example:443/v1/web"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download bundle").click()
    download.value.save_as(bundle := tmp_path / download.value.suggested_filename)

    (tmp_path / "key").write_text(cli("keys", "public", "--data", store).stdout)
    verified = cli("verify", bundle, "--key", tmp_path / "key", "--report", tmp_path / "report.html")
    assert verified.exit_code == 0, verified.output
    assert "act_deploy" in (tmp_path / "report.html").read_text()


def test_approving_lets_a_waiting_executor_send(page, approver, executor, site):
    page.goto(approver.link)
    page.get_by_role("link", name="Approvals").click()
    session = recorded_session(executor, credential=site.credential("guarded"))
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(session.post, site.url("scale"), json={"replicas": 3})
        row = page.get_by_role("listitem").filter(has_text=site.url("scale"))
        expect(row).to_contain_text(re.compile(r"pending\s+\d:\d\d:\d\d left"))
        row.get_by_role("link").click()
        expect(page.locator("[data-field=body]")).to_contain_text('"replicas"')
        page.get_by_label("Valid for").press("Enter")
        assert site.received() == []
        page.get_by_role("button", name="Approve").press("Enter")
        assert sending.result(30).ok
    assert [request["path"].rpartition("/")[2] for request in site.received()] == ["scale"]
    expect(page.locator(".status")).to_have_text(re.compile("approved|used"))


def test_updates_move_nothing_under_the_approver(page, approver, audit, executor, site):
    first, second = ask(executor, site, "first"), ask(executor, site, "second")
    page.goto(approver.link)
    page.goto(f"{approver.origin}/approvals")
    link = page.locator(f"[data-request={second}] a")
    link.focus()
    place = link.bounding_box()
    audit.decide("deny", _action_of(audit, first))
    third = ask(executor, site, "third")
    expect(page.locator(f"[data-request={third}]")).to_be_visible()
    expect(page.locator(f"[data-request={first}] .status")).to_have_text("denied")
    expect(link).to_be_focused()
    assert link.bounding_box() == place

    link.press("Enter")
    button = page.get_by_role("button", name="Approve")
    place = button.bounding_box()
    audit.decide("approve", _action_of(audit, second))
    expect(button).to_be_disabled()
    assert button.bounding_box() == place
    page.reload()
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator(".status")).to_have_text("revoked")


def _action_of(audit, request_id):
    with audit.approvals() as approvals:
        return approvals.find(request_id).shown.action_id


def test_markup_in_a_span_name_is_inert(page, console):
    page.goto(console.link)
    page.keyboard.press("/")
    page.keyboard.type("odd.example\n")
    expect(page).to_have_url(re.compile("host="))
    page.locator(".list .main a").click()
    expect(page.locator(".graph .title").nth(1)).to_have_text(MARKUP)
    expect(page.locator("main img, main script, main b")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_a_run_of_500_spans_by_keyboard(page, console):
    page.goto(console.link)
    page.goto(f"{console.origin}/run?id=run_batch")
    expect(page.locator(".graph .node")).to_have_count(501)
    link = page.locator(".graph a").nth(80)
    link.press("Enter")
    card = page.locator(".card:visible h2")
    for _ in ("chosen", "from its address"):
        expect(card).to_have_text("POST api.example:443/items/n80")
        expect(card).to_be_in_viewport()
        expect(link).to_be_in_viewport()
        page.goto(page.url)
    link.press("Enter")
    page.keyboard.press("Escape")
    expect(link).to_be_focused()


def test_verifying_again(page, console):
    console.verified()
    page.goto(console.link)
    page.get_by_role("link", name="Journal verified").click()
    page.get_by_role("button", name="Verify it and the lake").click()
    expect(page.locator("#verification")).to_contain_text("sealspan verify --lake")


@pytest.mark.parametrize("path", ["/", "/findings", "/run?id=run_release", "/?host=odd.example", "/journal"])
def test_a_narrow_screen_does_not_scroll_sideways(page, console, path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(console.link)
    page.goto(console.origin + path)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
