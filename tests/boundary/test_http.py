"""Every HTTP client, sync and async, must behave the same."""

import asyncio
import copy
import hashlib
import importlib
import io
import socket
import ssl
import threading
import traceback
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
import requests
import trustme

from sealspan.boundary import (
    ActionRefusedError,
    ApprovalPendingError,
    BoundaryError,
    Credential,
    CredentialError,
    Retry,
    action,
    action_id_of,
)
from sealspan.boundary import http as http_core
from sealspan.boundary.httpx import AsyncTransport, Transport, recorded_client
from sealspan.boundary.requests import Adapter, recorded_session
from tests.boundary.support import SECRET, http_target, states
from tests.support.receiver import eventually

TRUSTS_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # And is quick to load.


@pytest.fixture(params=["requests", "httpx", "httpx async", "httpx2", "httpx2 async"])
def post(request, executor):
    name, _, is_async = request.param.partition(" ")
    ours = importlib.import_module(f"sealspan.boundary.{name}")

    def send(url, *, credential=None, retry=None, timeout=20, **options):
        settings = {"credential": credential, "retry": retry}
        if name == "requests":
            with recorded_session(executor, **settings) as session:
                return session.post(url, timeout=timeout, **options)
        settings |= {"timeout": timeout, "follow_redirects": True, "verify": TRUSTS_NOBODY}
        if not is_async:
            with ours.recorded_client(executor, **settings) as session:
                return session.post(url, **options)

        async def send_async():
            async with ours.recorded_async_client(executor, **settings) as session:
                return await session.post(url, **options)

        return asyncio.run(send_async())

    return send


def failure_of(call):
    with pytest.raises(Exception) as caught:
        call()
    return caught.value


def test_a_request_is_recorded_as_resolved(audit, post, site):
    url = site.url("orders/81726354/cancel?status=201&note=private-words")
    response = post(url, credential=site.credential(), json={"why": "duplicate"}, headers={"X-Team": "web"})

    [seen] = site.received()
    records = audit.bodies(action_id_of(response))
    assert states(records) == ["planned", "sent", "completed"]
    assert records[-1]["outcome"] == {"state": "completed", "http_status": 201, "bytes_sent": len(seen["body"])}
    recorded = records[-1]["action"]
    expected = {"host": "127.0.0.1", "port": site.port, "protocol": "http", "method": "POST", "attempt": 1}
    assert recorded.items() >= {**expected, "credential_ref": "deploy-token"}.items()
    assert recorded["path_template"].endswith("/orders/{id}/cancel")
    assert set(recorded["header_names"]) | {"host"} == set(seen["headers"])
    assert recorded["idempotency_key"] == seen["headers"]["idempotency-key"]
    assert recorded["body_digest"] != hashlib.sha256(seen["body"].encode()).hexdigest()
    assert seen["headers"]["authorization"] == f"Bearer {SECRET}"
    assert records[-1]["span_id"] in seen["headers"]["traceparent"]
    assert "authorization" not in response.request.headers
    for private in (SECRET, "private-words", "duplicate", "81726354"):
        assert private not in str(records)


def test_a_busy_answer_is_retried_as_a_second_attempt(audit, post, site):
    response = post(site.url("busy-once"), retry=Retry(attempts=3, backoff=0), json=[1])

    outcomes = [
        (body["action"].get("attempt"), body["outcome"].get("http_status"))
        for body in audit.bodies(action_id_of(response))
    ]
    assert outcomes == [(None, None), (1, None), (1, 503), (2, None), (2, 200)]
    first, second = site.received()
    assert (first["body"], first["headers"]["idempotency-key"]) == (
        second["body"],
        second["headers"]["idempotency-key"],
    )


@pytest.mark.parametrize(("path", "state"), [("hang", "timeout"), ("drop", "interrupted"), ("garble", "interrupted")])
def test_an_unanswered_request_may_have_happened_and_is_not_repeated(audit, post, site, path, state):
    error = failure_of(
        lambda: post(site.url(path), credential=site.credential(), timeout=0.1 if path == "hang" else 20)
    )

    assert audit.states(action_id_of(error)) == ["planned", "sent", state]
    assert len(eventually(site.received)) == 1
    printed = "".join(traceback.format_exception(error))
    assert "may have been carried out" in printed
    assert SECRET.partition(" ")[2] not in printed + repr(error)
    assert "authorization" not in error.request.headers


def test_a_refused_connection_is_not_sent(audit, post):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = failure_of(lambda: post(f"http://127.0.0.1:{unheard.getsockname()[1]}/", retry=Retry(2, backoff=0)))
    assert audit.states(action_id_of(error)) == ["planned", "sent", "not_sent", "sent", "not_sent"]


@pytest.fixture(scope="module")
def tls_site(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    with http_target(folder, folder / "server.pem") as new_site:
        yield new_site, folder / "ca.pem"


def test_an_untrusted_certificate_is_not_sent(audit, post, tls_site):
    error = failure_of(lambda: post(tls_site[0]().url()))
    assert audit.states(action_id_of(error)) == ["planned", "sent", "not_sent"]


@contextmanager
def one_connection(behave):
    """A server that hands its only connection to `behave`. Yields its address."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.settimeout(20)
            behave(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        (thread := threading.Thread(target=serve)).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def hangs_up(connection):
    connection.recv(65536)


def resets(connection):
    connection.recv(1)  # Closing with the rest unread sends a reset.


def answers_in_plain_http(connection):
    connection.recv(65536)
    connection.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


def stalls(connection):
    while connection.recv(65536):
        pass


@pytest.mark.parametrize("behave", [hangs_up, resets, answers_in_plain_http, stalls])
def test_a_failed_handshake_is_not_sent(audit, post, behave):
    with one_connection(behave) as address:
        error = failure_of(lambda: post(f"https://{address}/", timeout=0.3 if behave is stalls else 20))
    assert audit.states(action_id_of(error)) == ["planned", "sent", "not_sent"]


@pytest.mark.parametrize(
    ("scheme", "behave", "state"),
    [("https", answers_in_plain_http, "not_sent"), ("https", hangs_up, "not_sent"), ("http", hangs_up, "interrupted")],
)
def test_a_proxy_that_opens_no_tunnel_got_no_request(audit, executor, site, scheme, behave, state):
    with one_connection(behave) as address, pytest.raises(requests.ConnectionError) as caught:
        recorded_session(executor).post(f"{scheme}://127.0.0.1:{site.port}/", proxies={scheme: f"http://{address}"})
    assert audit.states(action_id_of(caught.value))[-1] == state


def test_unusable_tls_files_are_not_sent(audit, executor, tls_site, tmp_path):
    (empty := tmp_path / "empty.pem").touch()
    for options in {"verify": str(tmp_path / "absent.pem")}, {"verify": str(empty)}, {"cert": str(empty)}:
        error = failure_of(partial(recorded_session(executor).post, tls_site[0]().url(), **options))
        assert audit.states(action_id_of(error))[-1] == "not_sent"


def test_a_tls_error_after_the_handshake_may_have_happened(audit, executor, tls_site):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tls_site[1].with_name("server.pem"))

    def reads_then_breaks_tls(connection):
        with context.wrap_socket(connection.dup(), server_side=True) as secured:
            secured.recv(65536)
            connection.sendall(b"this is no TLS record")

    post = partial(recorded_session(executor).post, verify=tls_site[1], timeout=20)
    with one_connection(hangs_up) as first, one_connection(reads_then_breaks_tls) as second:
        try:
            post(f"https://{first}/")
        except requests.exceptions.SSLError:  # Its failed handshake becomes the next error's context.
            error = failure_of(lambda: post(f"https://{second}/"))
    assert (type(error), audit.states(action_id_of(error))[-1]) == (requests.exceptions.SSLError, "interrupted")


def test_a_client_certificate_is_rejected_too_late_to_prove_anything(audit, executor, tls_site):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tls_site[1].with_name("server.pem"))
    context.verify_mode, context.minimum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_3
    with one_connection(partial(context.wrap_socket, server_side=True)) as address:
        error = failure_of(lambda: recorded_session(executor).post(f"https://{address}/", verify=tls_site[1]))
    assert audit.states(action_id_of(error))[-1] == "interrupted"


def test_https(audit, executor, tls_site):
    site = tls_site[0]()
    response = recorded_session(executor, credential=site.credential()).get(site.url(), verify=tls_site[1])
    assert audit.bodies(action_id_of(response))[-1]["action"]["protocol"] == "https"
    assert "idempotency-key" not in site.received()[0]["headers"]


def test_each_redirect_is_a_new_action_and_the_credential_stops_at_its_origin(audit, post, site, other_site):
    back = other_site.url(f"redirect?to={site.url('back')}")
    credential = site.credential("deploy-token", other_site, header="X-Api-Key")
    with action() as first:
        response = post(site.url(f"redirect?to={site.url(f'away/redirect?to={back}')}"), credential=credential, json=1)

    hops = [audit.bodies(action_id_of(hop))[-1]["action"] for hop in (*response.history, response)]
    assert [hop["port"] for hop in hops] == [site.port, site.port, other_site.port, site.port]
    assert [hop.get("credential_ref") for hop in hops] == ["deploy-token", "deploy-token", None, None]
    assert [hop.get("redirected_from") for hop in hops] == [None, first.action_id, *(h["action_id"] for h in hops[1:3])]
    seen = site.received() + other_site.received()
    assert [request["headers"].get("x-api-key") for request in seen] == [SECRET, SECRET, None, None]
    assert [request["body"] for request in seen] == ["1"] * 4
    assert len({request["headers"]["idempotency-key"] for request in seen}) == 4


def test_a_credential_is_refused_for_another_host(audit, post, site, other_site):
    for url, headers in (other_site.url(), {}), (site.url(), {"Host": "other.example.com"}):
        with pytest.raises(ActionRefusedError, match="not tied to this host") as caught:
            post(url, credential=site.credential(), headers=headers)
        assert audit.states(caught.value.action_id) == ["planned", "refused"]
    assert site.received() == other_site.received() == []


def test_an_unusable_credential_is_not_sent_or_quoted(audit, post, site):
    credential = Credential("deploy-token", read=lambda: f"{SECRET}\nsecond line", hosts=[site.origin])
    with pytest.raises(CredentialError) as caught:
        post(site.url(), credential=credential)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert (audit.states(action_id_of(caught.value)), site.received()) == (["planned", "sent", "not_sent"], [])


def test_a_loop_of_ones_own_is_one_action_even_for_an_upload(audit, post, site):
    with action() as upload:
        for _ in range(2):
            post(site.url(), files={"notes": io.BytesIO(b"first")})
        with pytest.raises(ActionRefusedError, match="another target, credential, header"):
            post(site.url(), files={"notes": io.BytesIO(b"other")})
    assert audit.states(upload.action_id) == ["planned", "sent", "completed", "sent", "completed", "refused"]


def test_the_callers_own_idempotency_key_is_kept(audit, post, site):
    response = post(site.url(), headers={"Idempotency-Key": "order-7"})
    assert audit.bodies(action_id_of(response))[0]["action"]["idempotency_key"] == "order-7"
    assert site.received()[0]["headers"]["idempotency-key"] == "order-7"


def test_a_streamed_body_is_sent_whole_on_each_attempt(executor, site):
    retry = Retry(2, backoff=0)
    recorded_session(executor, retry=retry).post(site.url("a/busy-once"), data=iter([b"one", b"two"]))
    recorded_session(executor, retry=retry).post(site.url("b/busy-once"), data=io.BytesIO(b"onetwo"))
    client = httpx.Client(transport=Transport(executor, retry=retry, verify=TRUSTS_NOBODY))
    client.post(site.url("c/busy-once"), content=iter([b"one", b"two"]))
    assert [request["body"] for request in site.received()] == ["onetwo"] * 6


def test_an_endless_body_is_refused(executor, site, monkeypatch):
    monkeypatch.setattr(http_core, "MAX_STREAMED_BODY_BYTES", 1 << 20)
    with pytest.raises(BoundaryError, match="1 MiB limit"):
        recorded_session(executor).post(site.url(), data=iter(lambda: b"x" * 4096, None))


def test_a_long_retry_after_ends_the_retries(executor, site):
    response = recorded_session(executor, retry=Retry(3)).post(site.url("busy-once?after=3600"))
    assert (response.status_code, len(site.received())) == (503, 1)


def test_the_libraries_own_retries_are_refused(executor, site):
    with pytest.raises(BoundaryError, match="hide attempts"):
        Transport(executor, retries=2)
    session = requests.Session()
    session.mount("http://", Adapter(executor, max_retries=2))
    with pytest.raises(BoundaryError, match="hide attempts"):
        session.post(site.url())


def test_a_cancelled_task_is_recorded_as_interrupted(audit, executor, site):
    async def cancel_in_flight():
        async with httpx.AsyncClient(transport=AsyncTransport(executor, verify=TRUSTS_NOBODY)) as client:
            task = asyncio.create_task(client.post(site.url("hang"), timeout=20))
            await asyncio.to_thread(eventually, site.received)
            for _ in range(3):  # As anyio does, at every await.
                task.cancel()
                await asyncio.sleep(0)

    with action() as cancelled:
        asyncio.run(cancel_in_flight())
    assert audit.states(cancelled.action_id) == ["planned", "sent", "interrupted"]


def test_a_task_cancelled_while_it_is_being_recorded_is_not_sent(audit, executor, site):
    async def cancel_at_once():
        async with httpx.AsyncClient(transport=AsyncTransport(executor, verify=TRUSTS_NOBODY)) as client:
            task = asyncio.create_task(client.post(site.url()))
            await asyncio.sleep(0)
            eventually(lambda: audit.bodies(cancelled.action_id))  # Blocks the loop, so the task cannot go on.
            task.cancel()

    with action() as cancelled:
        asyncio.run(cancel_at_once())
    assert (audit.states(cancelled.action_id), site.received()) == (["planned", "sent", "not_sent"], [])


def test_a_request_through_a_proxy_is_recorded(audit, executor, site):
    with recorded_client(executor, proxy=site.origin, verify=TRUSTS_NOBODY) as client:
        response = client.get("http://target.invalid/ok")
    assert response.text == "http://target.invalid/ok"  # As the proxy saw it.
    records = audit.bodies(action_id_of(response))
    assert (states(records)[-1], records[-1]["action"]["host"]) == ("completed", "target.invalid")
    with pytest.raises(BoundaryError, match="mounts="):
        recorded_client(executor, mounts={"all://": None})


def test_the_proxy_variables_are_followed_on_the_record(audit, post, site, other_site, monkeypatch):
    monkeypatch.setenv("http_proxy", other_site.origin)
    monkeypatch.setenv("no_proxy", "")
    proxied = post(site.url(), credential=site.credential())
    assert (proxied.text, site.received()) == (site.url(), [])  # Only a proxy is given the whole URL.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    direct = post(site.url())
    assert len(site.received()) == 1
    for response in proxied, direct:
        assert audit.bodies(action_id_of(response))[-1]["action"]["port"] == site.port


def test_a_clients_options_win_over_the_proxy_variables(executor, site, other_site, monkeypatch):
    monkeypatch.setenv("http_proxy", other_site.origin)
    monkeypatch.setenv("no_proxy", "")
    with recorded_client(executor, trust_env=False, verify=TRUSTS_NOBODY) as client:
        client.get(site.url())
    assert len(site.received()) == 1
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with recorded_client(executor, proxy=other_site.origin, verify=TRUSTS_NOBODY) as client:
        assert client.get(site.url()).text == site.url()


def test_a_header_that_cannot_be_written_is_not_sent(audit, executor, site):
    error = failure_of(lambda: recorded_session(executor).post(site.url(), headers={"X-Weather": "\N{SNOWMAN}"}))
    assert (audit.states(action_id_of(error))[-1], site.received()) == ("not_sent", [])


@pytest.fixture(params=["httpx", "httpx async", "httpx2", "httpx2 async"])
def own_client(request, executor):
    """Makers of our transport and the library's, and a GET by a client that other code builds."""
    name, _, is_async = request.param.partition(" ")
    library, ours = importlib.import_module(name), importlib.import_module(f"sealspan.boundary.{name}")

    def get(url, **options):
        options |= {"verify": TRUSTS_NOBODY, "follow_redirects": True}
        if not is_async:
            with library.Client(**options) as client:
                return client.get(url)

        async def get_async():
            async with library.AsyncClient(**options) as client:
                return await client.get(url)

        return asyncio.run(get_async())

    return SimpleNamespace(
        recording=partial(ours.AsyncTransport if is_async else ours.Transport, executor, verify=TRUSTS_NOBODY),
        plain=partial(library.AsyncHTTPTransport if is_async else library.HTTPTransport, verify=TRUSTS_NOBODY),
        get=get,
    )


@pytest.mark.parametrize("route", ["proxy", "mount", "environment"])
def test_a_clients_own_route_cannot_pass_the_transport(own_client, site, route, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", site.origin)
    options = {
        "proxy": {"transport": own_client.recording(), "proxy": site.origin},
        "mount": {"transport": own_client.recording(), "mounts": {"http://": own_client.plain()}},
        "environment": {"mounts": {"all://": own_client.recording()}},
    }
    with pytest.raises(BoundaryError, match="past the record"):
        own_client.get(site.url(), **options[route])
    assert site.received() == []


def test_a_redirect_cannot_pass_the_transport(own_client, site, other_site):
    mounts = {other_site.origin: own_client.plain()}
    with pytest.raises(BoundaryError, match="past the record"):
        own_client.get(site.url(f"redirect?to={other_site.url()}"), transport=own_client.recording(), mounts=mounts)
    assert (len(site.received()), other_site.received()) == (1, [])


def test_routes_that_pass_no_transport_of_ours_are_left_alone(audit, own_client, site, other_site):
    for mounted in own_client.recording(), None:
        response = own_client.get(site.url(), transport=own_client.recording(), mounts={site.origin: mounted})
        assert audit.states(action_id_of(response)) == ["planned", "sent", "completed"]
    for options in {"mounts": {other_site.origin: own_client.recording()}}, {"proxy": site.origin}:
        response = own_client.get(site.url(), **options)
        assert (response.status_code, action_id_of(response)) == (200, None)


def test_a_plain_adapter_mounted_later_sends_nothing(audit, executor, site):
    session = recorded_session(executor)
    session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=50))
    with pytest.raises(BoundaryError, match="past the record"):
        session.delete(site.url())
    assert site.received() == []

    session.mount("http://", Adapter(executor, pool_maxsize=50))
    assert audit.states(action_id_of(session.delete(site.url()))) == ["planned", "sent", "completed"]


def test_a_misuse_is_named_before_any_send(executor):
    for make in (recorded_session, recorded_client):
        with pytest.raises(BoundaryError, match=r"retry= takes Retry\(...\), not int"):
            make(executor, retry=3)
        with pytest.raises(BoundaryError, match=r"credential= takes Credential\(...\), not str$"):
            make(executor, credential="a-value")
    with pytest.raises(BoundaryError, match="cannot be copied"):
        copy.deepcopy(recorded_session(executor))


def test_an_error_that_holds_a_response_or_wraps_ours_gives_its_action(post, site):
    response = post(site.url("ok?status=500"))
    assert action_id_of(failure_of(response.raise_for_status)) == action_id_of(response) is not None

    wrapper = ConnectionError("as an SDK would raise")
    wrapper.__cause__ = dropped = failure_of(lambda: post(site.url("drop")))
    assert action_id_of(wrapper) == action_id_of(dropped) is not None
    unrelated = ValueError()
    unrelated.__context__ = dropped
    assert action_id_of(unrelated) is None


def test_a_hop_after_an_effect_cannot_be_left_to_resume(audit, post, site):
    url = site.url(f"redirect?status=303&to={site.url('receipt')}")
    send = partial(post, url, credential=site.credential("guarded"), retry=Retry(3))
    with action(wait=0) as plan:
        assert isinstance(failure_of(send), ApprovalPendingError)
        audit.decide("approve", plan.action_id)
        error = failure_of(send)

    assert (type(error), error.reason) == (ActionRefusedError, "approval_timeout")
    assert error.__notes__ == [f"sealspan: this is a redirect from {plan.action_id}, which was sent and answered"]
    assert [seen["method"] for seen in site.received()] == ["POST"]


def test_a_hop_that_only_moves_the_request_can_be_resumed(audit, post, site):
    url = site.url(f"redirect?to={site.url('moved')}")
    send = partial(post, url, credential=site.credential("guarded"), retry=Retry(2))
    with action(wait=0):
        for _hop in range(2):
            audit.decide("approve", failure_of(send).action_id)
        assert send().status_code == 200
