from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.receiver import cli

PAGES = [
    "/",
    "/findings",
    "/activity",
    "/search?q=act_deploy",
    "/run?id=run_release",
    "/approvals",
    "/journal",
    "/live",
]


@pytest.fixture
def stranger(console):
    with httpx.Client(base_url=console.origin, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("path", [*PAGES, "/run/bundle?id=run_release", "/nowhere", "/?token=", "/?token=é"])
def test_nothing_is_shown_without_the_token(stranger, path):
    response = stranger.get(path)
    assert (response.status_code, "Set-Cookie" in response.headers) == (401, False)
    assert "Open the link that `sealspan console` printed" in response.text
    assert "deploy" not in response.text


def test_the_token_becomes_a_cookie_and_leaves_the_address(console, stranger):
    link = urlsplit(console.link)
    response = stranger.get(f"/run?id=run_release&{link.query}")
    assert response.headers["Location"] == f"/run?id=run_release#form={console.form_token}"
    cookie = response.headers["Set-Cookie"]
    assert cookie.startswith(f"sealspan_console_{link.port}=")
    assert {"HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
    assert stranger.get("/?host=a&token=stale").headers["Location"] == "/?host=a"


def test_signing_in_never_leads_to_another_host(console, stranger):
    response = stranger.get(f"{console.origin}//other.example/?{urlsplit(console.link).query}")
    assert response.headers["Location"].startswith("/other.example/")


def test_the_cookie_alone_gives_no_way_to_act(console, stranger):
    """A browser also sends it to whatever listens on other loopback ports."""
    [cookie] = console.client.cookies.values()
    assert stranger.get("/", params={"token": cookie}).status_code == 401
    assert console.post("/journal", form_token=cookie).status_code == 403
    pages = console.get("/journal").text + console.get("/live").text + console.get("/assets/console.js").text
    assert console.form_token not in pages
    assert console.link.partition("=")[2] not in pages + cookie


@pytest.mark.parametrize("host", ["other.example", "127.0.0.1.other.example", "localhost@other.example", "0.0.0.0", ""])
def test_a_foreign_host_header_is_refused_even_with_the_token(console, host):
    assert console.client.get(console.link, headers={"Host": host}).status_code == 403
    assert console.client.get("/assets/console.js", headers={"Host": host}).status_code == 403


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000"])
def test_a_tunnel_may_change_the_port(console, stranger, host):
    assert "sealspan_console_9000=" in stranger.get(console.link, headers={"Host": host}).headers["Set-Cookie"]


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_a_post_needs_our_origin(console, origin):
    headers = {"Origin": origin} if origin else {}
    assert console.client.post("/journal", data={"form_token": console.form_token}, headers=headers).status_code == 403


@pytest.mark.parametrize("form_token", ["", "wrong", "é"])
def test_a_post_needs_the_form_token(console, form_token):
    assert console.post("/journal", form_token=form_token).status_code == 403


def test_other_sites_may_link_but_not_fetch(console):
    def status(**headers):
        return console.client.get("/journal", headers={k.replace("_", "-"): v for k, v in headers.items()}).status_code

    assert status(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    assert status(Sec_Fetch_Site="same-site", Sec_Fetch_Dest="image") == 403
    assert status(Origin="http://other.example") == 403


@pytest.mark.parametrize("path", ["/journal", "/nowhere", "/search", "/assets/console.css", "/assets/..%2Fguard.py"])
def test_every_answer_has_the_policy(console, stranger, path):
    for response in (console.client.get(path), stranger.get(path)):
        policy = response.headers["Content-Security-Policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert response.headers["Cache-Control"] == "no-store"
        assert "class Guard" not in response.text


def test_what_keeps_it_from_starting_is_named(store, console, tmp_path):
    def refusal(*arguments):
        result = cli("console", "--data", store, "--listen", "127.0.0.1:0", *arguments)
        assert result.exit_code == 2
        return result.stderr

    assert "loopback only" in refusal("--listen", "0.0.0.0:0")
    assert "choose another port" in refusal("--listen", urlsplit(console.link).netloc)
    assert "there is no store" in refusal("--data", tmp_path)
    assert "does not exist" in refusal("--", "--key", tmp_path / "absent")
    assert "name the store with --data" in refusal(store)
