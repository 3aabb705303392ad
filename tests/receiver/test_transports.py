import gzip
import json
import socket
import zlib

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind

from tests.support.otlp import CAPTURES, CASES, DATA, action, request, span, trace_hex
from tests.support.receiver import Receiver, eventually

JSON = "application/json"


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with Receiver(tmp_path_factory.mktemp("receiver"), "[receiver]\nmax_request_mib = 8") as running:
        yield running


def names_in(receiver, trace):
    receiver.settle()
    return sorted(row["name"] for row in receiver.sql(f"select name from spans where trace_id = '{trace_hex(trace)}'"))


def message_of(reply):
    return status_pb2.Status.FromString(reply.body).message


EXPORTERS = {
    "grpc": lambda r: GrpcExporter(r.grpc, insecure=True),
    "grpc-gzip": lambda r: GrpcExporter(r.grpc, insecure=True, compression=grpc.Compression.Gzip),
    "http": lambda r: HttpExporter(f"http://{r.http}/v1/traces"),
    "http-gzip": lambda r: HttpExporter(f"http://{r.http}/v1/traces", compression=Compression.Gzip),
}


@pytest.mark.parametrize("transport", EXPORTERS)
def test_the_python_sdk_is_stored_redacted_journaled_and_verified(receiver, transport):
    provider = TracerProvider(resource=Resource.create({"service.name": transport}))
    provider.add_span_processor(BatchSpanProcessor(EXPORTERS[transport](receiver)))
    tracer = provider.get_tracer("test")
    stock = {"http.method": "GET", "http.url": "https://api.example/v1/items?token=s3cr3t", "http.status_code": 200}
    with tracer.start_as_current_span("tool") as tool:
        tracer.start_span("GET", kind=SpanKind.CLIENT, attributes=stock).end()
    provider.shutdown()

    child = f"select * from spans where service = '{transport}' and name = 'GET'"
    [row] = eventually(lambda: receiver.sql(child))
    assert row["parent_span_id"] == f"{tool.get_span_context().span_id:016x}"
    assert row["attributes"]["http.url"].startswith("https://api.example/v1/items?token=[REDACTED:")
    [record] = receiver.sql(f"select evidence, state, body from records where span_id = '{row['span_id']}'")
    assert (record["evidence"], record["state"]) == ("inferred", "completed")
    assert record["body"]["action"]["host"] == "api.example"
    assert receiver.run("verify").exit_code == 0


def test_recorded_traffic_and_awkward_cases_are_stored_once(tmp_path):
    cases = json.loads((DATA / "cases/cases.json").read_text())
    captured = sum(json.loads(path.read_text())["span_count"] for path in DATA.glob("captures/*/expected.json"))
    receiver = Receiver(tmp_path)
    for _ in range(2):
        with receiver:
            for path in CASES + CAPTURES:
                reply = receiver.post(path.read_bytes(), JSON if path.suffix == ".json" else "application/x-protobuf")
                assert (reply.status, reply.body) == (200, b"{}" if path.suffix == ".json" else b"")
    assert receiver.sql("select count(*) n from spans") == [{"n": captured + sum(c["spans_stored"] for c in cases)}]
    declared = receiver.sql("select count(*) n from records where kind = 'action' and action_id like 'act_c%_%'")
    assert declared == [{"n": sum(case["actions_journaled"] for case in cases)}]
    assert len(receiver.sql("select * from spans")) > captured
    assert receiver.run("verify").exit_code == 0


def test_chunked_and_many_member_gzip_bodies(receiver):
    body = request(span("chunked", trace=10))
    assert receiver.post(iter([body[:20], body[20:]])).status == 200
    body = request(span("members", trace=10))
    assert receiver.post(gzip.compress(body[:30]) + gzip.compress(body[30:]), Content_Encoding="GZIP").status == 200
    assert receiver.post(zlib.compress(request(span("deflate", trace=10))), Content_Encoding="deflate").status == 200
    assert names_in(receiver, 10) == ["chunked", "deflate", "members"]


def test_a_client_that_waits_for_100_continue_is_answered(receiver):
    host, port = receiver.http.split(":")
    with socket.create_connection((host, port), timeout=20) as client:
        client.sendall(b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n")
        client.sendall(b"Content-Type: application/json; charset=utf-8\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(b"{}")
        assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_an_empty_request_succeeds(receiver):
    assert receiver.post(b"").status == 200
    assert receiver.export(b"") == b""


def test_invalid_spans_are_counted_and_the_rest_kept(receiver):
    short_id = span("bad", trace=11)
    short_id.span_id = b"1234"
    body = request(short_id, span("good", trace=11), span("zero", trace=0))
    for reply in (receiver.export(body), receiver.post(body).body):
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
        assert partial.rejected_spans == 2
        assert "span id" in partial.error_message
    as_json = receiver.post(b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"xyz"}]}]}]}', JSON)
    assert json.loads(as_json.body)["partialSuccess"]["rejectedSpans"] == "1"
    assert names_in(receiver, 11) == ["good"]
    assert receiver.metric('sealspan_spans_rejected_total{reason="invalid"}') == 5


def test_a_request_past_grpcs_default_limit_is_accepted(receiver):
    receiver.export(request(*(span("big", {"text": "word " * 200_000}, trace=12) for _ in range(5))))
    assert names_in(receiver, 12) == ["big"] * 5


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff do-not-echo", {}, 400, "not an OTLP"),
        (b"do-not-echo", {"Content_Encoding": "gzip"}, 400, "gzip"),
        (gzip.compress(b"do-not-echo" * 9)[:-5], {"Content_Encoding": "gzip"}, 400, "cut short"),
        (b"x", {"Content_Encoding": "br"}, 415, "encoding"),
        (b"x", {"content_type": "text/plain"}, 415, "content type"),
        (b"\0" * (9 << 20), {}, 413, "8 MiB"),
        (gzip.compress(b"\0" * (99 << 20), 1), {"Content_Encoding": "gzip"}, 413, "8 MiB"),
        (b"", {"Origin": "https://page.example"}, 403, "web pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause_and_quote_nothing(receiver, body, headers, status, cause):
    reply = receiver.post(body, **headers)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/x-protobuf")
    assert cause in message_of(reply)
    assert b"do-not-echo" not in reply.body + receiver.log.read_bytes()


def test_a_json_request_is_refused_in_json(receiver):
    reply = receiver.post(b'{"resourceSpans": "do-not-echo"}', JSON)
    assert (reply.status, reply.headers["Content-Type"]) == (400, JSON)
    assert "resourceSpans" in json.loads(reply.body)["message"]
    assert b"do-not-echo" not in reply.body


@pytest.mark.parametrize(
    ("body", "options", "code"),
    [
        (b"\xff\xff", {}, grpc.StatusCode.INVALID_ARGUMENT),
        (b"\0" * (9 << 20), {}, grpc.StatusCode.RESOURCE_EXHAUSTED),
        (b"\0" * (9 << 20), {"compression": grpc.Compression.Gzip}, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ],
    ids=["broken", "large", "large-when-inflated"],
)
def test_grpc_refusals_are_counted_and_not_retried(receiver, body, options, code):
    reason = "malformed" if code == grpc.StatusCode.INVALID_ARGUMENT else "cut_off"
    before = receiver.metric(counter := f'sealspan_requests_refused_total{{reason="{reason}"}}')
    with pytest.raises(grpc.RpcError) as refusal:
        receiver.export(body, **options)
    assert refusal.value.code() == code
    assert not refusal.value.trailing_metadata()
    eventually(lambda: receiver.metric(counter) == before + 1)


@pytest.mark.parametrize("signal", ["metrics", "logs"])
def test_other_signals_are_refused(receiver, signal):
    reply = receiver.request("POST", f"/v1/{signal}", b"", {"Content-Type": "application/x-protobuf"})
    assert (reply.status, "only traces" in message_of(reply)) == (404, True)
    method = f"/opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service/Export"
    with grpc.insecure_channel(receiver.grpc) as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(method)(b"", timeout=30)
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED
    assert "only traces" in refusal.value.details()


def test_traces_are_only_posted(receiver):
    reply = receiver.request("GET", "/v1/traces")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")


def test_a_broken_request_line_is_not_logged(receiver):
    host, port = receiver.http.split(":")
    with socket.create_connection((host, port), timeout=20) as client:
        client.sendall(b"POST /v1/traces HTTP/1.1\r\nAuthorization Bearer do-not-echo\r\n\r\n")
        assert b" 400 " in client.recv(1000)
    assert b"do-not-echo" not in receiver.log.read_bytes()


def test_a_full_disk_is_a_refusal_that_senders_retry(tmp_path):
    with Receiver(tmp_path, "[receiver]\nmin_free_mib = 999_999_999") as receiver:
        reply = receiver.post(request(action("act_1")))
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert "MiB free" in message_of(reply)
        with pytest.raises(grpc.RpcError) as refusal:
            receiver.export(request(action("act_1")))
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        retry = dict(refusal.value.trailing_metadata())["google.rpc.retryinfo-bin"]
        assert error_details_pb2.RetryInfo.FromString(retry).retry_delay.seconds == 1
        assert [receiver.request("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]
        assert receiver.metric('sealspan_requests_refused_total{reason="unavailable"}') == 2


def test_metrics_count_spans_duplicates_and_redactions(tmp_path):
    body = request(span(attributes={"note": "mail someone@example.org", "fake": "[REDACTED:made-up]"}), action("act_1"))
    with Receiver(tmp_path) as receiver:
        receiver.post(body)
        receiver.post(body)
        page = receiver.request("GET", "/metrics").body.decode()
    for line in (
        "sealspan_spans_accepted_total 2.0",
        "sealspan_spans_duplicate_total 2.0",
        'sealspan_redactions_total{rule="email"} 1.0',
        "sealspan_commit_seconds_count 2.0",
    ):
        assert line in page
    assert "made-up" not in page
