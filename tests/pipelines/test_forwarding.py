import os
import time

import pytest
from prometheus_client import REGISTRY

from sealspan.config import Config, ConfigError, load_config
from sealspan.config.forward import ForwardConfig, Header
from sealspan.config.store import RetentionConfig
from sealspan.config.values import Duration
from sealspan.errors import SealspanError
from sealspan.lake.manifest import read_manifest
from sealspan.layout import Layout
from sealspan.receiver.forwarding import forwarder
from sealspan.receiver.forwarding.forwarder import Forwarder
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention, Erase, Targets
from tests.pipelines.backends import Answer, GrpcBackend, HttpBackend
from tests.support.collector import TLS, add_token, issue_certificates
from tests.support.otlp import action, build_store, open_store, request, send, span, span_hex
from tests.support.receiver import Receiver, eventually

DOWN = Answer(503, "UNAVAILABLE")


@pytest.fixture(params=[GrpcBackend, HttpBackend])
def backend(request):
    with request.param() as running:
        yield running


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(forwarder, "FIRST_PAUSE_SECONDS", 0)
    with open_store(tmp_path, Config(retention=RetentionConfig(lake=Duration(seconds=0.001)))) as opened:
        yield opened


@pytest.fixture
def counted():
    """How far each counter has moved since the test began."""

    def read():
        names = ("sent", "rejected", "lost")
        return {name: REGISTRY.get_sample_value(f"sealspan_forward_{name}_spans_total") for name in names}

    before = read()
    return lambda: {name: value - before[name] for name, value in read().items() if value != before[name]}


def forwarder_for(store, backend, **settings):
    return Forwarder(store.layout, ForwardConfig(backend.endpoint, backend.protocol, **settings))


def add(store, *names, attributes=None):
    send(store, *(span(name, attributes, trace=number + 1) for number, name in enumerate(names)))
    store.flush()
    return list(names)


def test_only_spans_that_arrive_after_forwarding_is_switched_on_are_sent(store, backend, counted):
    add(store, "before")
    forwarding = forwarder_for(store, backend)
    add(store, "after")
    forwarding.run()
    forwarding.run()
    assert (backend.names, counted()) == (["after"], {"sent": 1})


@pytest.mark.parametrize(
    "answer",
    [DOWN, Answer(504, "DEADLINE_EXCEEDED"), Answer(401, "UNAUTHENTICATED"), Answer(307, "UNIMPLEMENTED")],
    ids=lambda answer: answer.grpc,
)
def test_spans_wait_out_passing_trouble_and_wrong_settings(store, backend, counted, answer, caplog):
    forwarding, backend.answers = forwarder_for(store, backend), [answer]
    names = add(store, "a", "b")
    forwarding.run()
    assert (counted(), REGISTRY.get_sample_value("sealspan_forward_waiting_spans")) == ({}, 2)
    forwarding.run()
    assert (backend.names, counted(), len(backend.arrivals)) == (names, {"sent": 2}, 2)
    assert "2 spans wait" in caplog.text
    assert "own words" not in caplog.text


def test_the_pause_that_the_backend_asks_for_is_kept(store, backend):
    forwarding, backend.answers = forwarder_for(store, backend), [Answer(429, "RESOURCE_EXHAUSTED", retry_after=1)]
    add(store, "a")
    eventually(lambda: forwarding.run() or backend.names)
    first, second = backend.arrivals
    assert second - first >= 1


@pytest.mark.parametrize(
    ("answer", "counts"),
    [
        (Answer(400, "INVALID_ARGUMENT"), {"rejected": 3, "sent": 1}),
        (Answer(500, "INTERNAL"), {"rejected": 3, "sent": 1}),
        (Answer(rejected=2), {"rejected": 2, "sent": 2}),
    ],
)
def test_what_the_backend_rejects_is_counted_and_not_sent_again(store, backend, counted, answer, counts):
    forwarding, backend.answers = forwarder_for(store, backend), [answer]
    add(store, "a", "b", "c")
    forwarding.run()
    add(store, "d")
    forwarding.run()
    assert (counted(), len(backend.arrivals)) == (counts, 2)


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        (b'{"partialSuccess":{"rejectedSpans":"2","errorMessage":"too old"}}', {"rejected": 2, "sent": 1}),
        (b'\xef\xbb\xbf {"partial_success": {"rejected_spans": 2}, "took": 5}\n', {"rejected": 2, "sent": 1}),
        (b'{"partialSuccess":{"rejectedSpans":2,"errorMessage":"d\xe9j\xe0 vu"}}', {"rejected": 2, "sent": 1}),
        (b'{"partialSuccess":{"errorMessage":"only a warning"}}', {"sent": 3}),
        *((body, {"sent": 3}) for body in (b"", b"{}", b'{"partialSuccess":null}', b"OK", b'"OK"', b"[1]", b"null")),
    ],
)
def test_a_reply_in_json_or_plain_text_is_counted_for_what_it_says(store, counted, body, counts):
    with HttpBackend() as backend:
        forwarding, backend.usual = forwarder_for(store, backend), Answer(body=body)
        add(store, "a", "b", "c")
        forwarding.run()
    assert (counted(), len(backend.arrivals)) == (counts, 1)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("RESOURCE_EXHAUSTED", "grpc: received message after decompression larger than max 50000"),
        ("RESOURCE_EXHAUSTED", "gRPC message exceeds maximum size 50000: 80000"),
        ("RESOURCE_EXHAUSTED", "Received message exceeds the maximum configured message size."),
        ("OUT_OF_RANGE", "Error, decoded message length too large: found 80000 bytes, the limit is: 50000 bytes"),
    ],
)
def test_a_span_too_large_for_the_backend_costs_only_itself(store, backend, counted, code, words):
    forwarding, backend.max_bytes = forwarder_for(store, backend), 50_000
    backend.too_large = Answer(413, code, words=words)
    send(store, span("huge", {"text": "x " * 40_000}, trace=20))
    names = add(store, *(f"span {number}" for number in range(40)), attributes={"text": "x " * 2000})
    forwarding.run()
    assert (backend.names, counted()) == (names, {"sent": 40, "rejected": 1})


def test_a_span_over_the_limit_of_a_real_grpc_server_costs_only_itself(store, counted):
    with GrpcBackend() as backend:
        forwarding = forwarder_for(store, backend)
        send(store, span("huge", {f"text.{number}": "x " * 450_000 for number in range(5)}, trace=20))
        names = add(store, "a", "b")
        forwarding.run()
    assert (backend.names, counted()) == (names, {"sent": 2, "rejected": 1})


def test_a_rate_limit_that_asks_for_no_pause_costs_no_span(store, backend, counted):
    forwarding, backend.usual = forwarder_for(store, backend), Answer(429, "RESOURCE_EXHAUSTED", words="slow down")
    names = add(store, *(f"span {number}" for number in range(32)), attributes={"text": "x " * 10_000})
    forwarding.run()
    assert len(backend.arrivals) <= 6
    backend.usual = Answer()
    forwarding.run()
    assert (backend.names, counted()) == (names, {"sent": 32})


def test_a_size_limit_in_unknown_words_is_met_by_halving(store, backend, counted):
    forwarding, backend.max_bytes = forwarder_for(store, backend), 50_000
    backend.too_large = Answer(413, "RESOURCE_EXHAUSTED")
    names = add(store, *(f"span {number}" for number in range(40)), attributes={"text": "x " * 2000})
    forwarding.run()
    assert (backend.names, counted()) == (names, {"sent": 40})


def test_a_restart_resumes_inside_a_flush_that_was_merged_meanwhile(store, backend, counted, monkeypatch):
    monkeypatch.setattr(forwarder, "BATCH_BYTES", 500)
    forwarding, backend.answers = forwarder_for(store, backend), [Answer(), DOWN]
    names = add(store, *(f"first {number}" for number in range(10)))
    forwarding.run()
    assert 0 < len(backend.names) < 10
    for flush in range(9):
        names += add(store, f"later {flush} a", f"later {flush} b")
    with store.maintaining("compaction") as session:
        session.lake.compact_once()
    assert len(read_manifest(store.layout.lake).of("spans")) < 10
    forwarder_for(store, backend).run()
    assert (backend.names, counted()) == (names, {"sent": 28})


def test_spans_removed_during_an_outage_are_counted_and_never_sent(store, backend, counted):
    forwarding, backend.usual = forwarder_for(store, backend), DOWN
    add(store, "expired", "expired too")
    forwarding.run()
    time.sleep(0.01)
    carry_out(store, ApplyRetention())
    send(store, span("erased", id=5), span("kept"))
    store.flush()
    forwarding.run()
    assert counted() == {"lost": 2}
    carry_out(store, Erase(Targets(spans=(span_hex(5),)), "privacy-officer", "a request"))
    backend.usual = Answer()
    forwarder_for(store, backend).run()
    assert (backend.names, counted()) == (["kept"], {"lost": 3, "sent": 1})


def test_headers_come_from_text_the_environment_and_a_file_that_can_change(store, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    monkeypatch.setenv("NETRC", str(netrc := tmp_path / "netrc"))
    netrc.write_text("default login someone password other\n")
    (token := tmp_path / "token").write_text("old\n")
    headers = {"X-Scope": "prod", "x-team": Header(env="TEAM"), "Authorization": Header("Bearer ", file=token)}
    forwarding = forwarder_for(store, backend, headers=headers)
    token.write_bytes(b"\xef\xbb\xbfnew\r\n")
    add(store, "a")
    forwarding.run()
    assert [backend.headers[name.lower()] for name in headers] == ["prod", "blue", "Bearer new"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('endpoint = "traces.example:4317"', "write the endpoint as https://"),
        ('endpoint = "https://traces.example:port"', "Port"),
        ('endpoint = "https://user:word@traces.example"', "put credentials in headers"),
        ('endpoint = "https://traces.example/v1/traces"', "a gRPC endpoint has no path"),
        ('endpoint = "http://traces.example"\nca_file = "ca.pem"', "need an https://"),
        ('endpoint = "https://traces.example"\ncert_file = "client.pem"', "go together"),
        ('endpoint = "https://traces.example"\nheaders.key = { env = "A", file = "b" }', "either env or file"),
        ('endpoint = "https://traces.example"\nheaders.key = { envv = "A" }', "envv"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, message):
    (tmp_path / "config.toml").write_text(f"[forward]\n{settings}\n")
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "config.toml")


def test_a_secret_or_certificate_that_cannot_be_read_stops_the_start(tmp_path):
    layout = Layout(build_store(tmp_path / "data"))
    with pytest.raises(SealspanError, match="NOT_SET, which holds nothing"):
        Forwarder(layout, ForwardConfig("https://127.0.0.1:1", headers={"key": Header(env="NOT_SET")}))
    with pytest.raises(ConfigError, match="cannot be loaded"):
        Forwarder(layout, ForwardConfig("https://127.0.0.1:1", ca_file=layout.signing_key))


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_receiver_journals_through_an_outage_and_then_forwards_over_mutual_tls(tmp_path, protocol):
    issue_certificates(tmp_path, tmp_path / "backend")
    backend = Receiver(tmp_path / "backend", TLS + 'client_ca_file = "ca.pem"\n')
    environment = os.environ | {"BACKEND_TOKEN": add_token(backend, "front")}
    backend.start().stop()  # For its ports.
    config = f"""[forward]
        endpoint = "https://{backend.grpc if protocol == "grpc" else backend.http}"
        protocol = "{protocol}"
        ca_file = "ca.pem"
        cert_file = "client.pem"
        key_file = "client.key"
        headers.authorization = {{ text = "Bearer ", env = "BACKEND_TOKEN" }}"""
    with Receiver(tmp_path, config, env=environment) as front:
        assert front.post(request(action("deploy", {"db.password": "planted-secret"}))).status == 200
        eventually(lambda: front.metric("sealspan_forward_retries_total"))
        assert front.metric("sealspan_forward_waiting_spans") == 1
        front.kill()
        with backend:
            front.start()
            eventually(lambda: front.metric("sealspan_forward_sent_spans_total") == 1)
    assert backend.sql("select action_id, reporter from records where kind = 'action'") == [
        {"action_id": "deploy", "reporter": "front"}
    ]
    assert environment["BACKEND_TOKEN"] not in front.log.read_text()
