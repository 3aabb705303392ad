import tracemalloc

import orjson
import pytest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import decode_request
from sealspan_processors.errors import RequestTooLargeError
from sealspan_processors.infer import InferenceRules
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import RedactionRules, Redactor
from tests.support.otlp import action, key_values, request, span

STABLE = {"http.request.method": "POST", "url.full": "https://api.example/v1/items"}


def process(body, **rules):
    return Pipeline(Redactor(RedactionRules(), b"key"), InferenceRules(**rules)).process(decode_request(body), "local")


def bodies(one, **rules):
    return {kind: orjson.loads(body) for _, kind, body in process(request(one), **rules).evidence}


def client(attributes, **fields):
    return span("POST", attributes, kind=3, **fields)


@pytest.mark.parametrize(
    ("attributes", "target"),
    [
        (STABLE, ("https", "api.example", 443, "/v1/items")),
        ({"http.method": "POST", "http.url": "http://u:p@API.example:81?a=b"}, ("http", "api.example", 81, "/")),
        (STABLE | {"url.full": "http://[::1]:8080/a#b"}, ("http", "::1", 8080, "/a")),
        (
            STABLE | {"url.full": "https://h.example/hooks/VoF4noi1AnVDmMw5sZnXbWK3G3"},
            ("https", "h.example", 443, "/hooks/{id}"),
        ),
        (STABLE | {"url.template": "/v1/{thing}"}, ("https", "api.example", 443, "/v1/{thing}")),
        (
            STABLE | {"url.full": "/rel", "server.address": "h.example", "server.port": "81"},
            (None, "h.example", 81, "/rel"),
        ),
        (
            {"http.method": "POST", "http.scheme": "http", "http.host": "h.example:81", "http.target": "/a?b=c"},
            ("http", "h.example", 81, "/a"),
        ),
    ],
)
def test_a_stock_span_gives_its_target(attributes, target):
    found = bodies(client(attributes))["action"]["action"]
    assert tuple(found.get(name) for name in ("protocol", "host", "port", "path_template")) == target
    assert found["method"] == "POST"


@pytest.mark.parametrize(
    ("error_type", "message", "state"),
    [
        ("ReadTimeout", "Read timed out.", "timeout"),
        ("23", "", "timeout"),
        ("*url.Error", "context deadline exceeded", "timeout"),
        ("ConnectTimeout", "", "not_sent"),
        ("httpx.ConnectError", "[Errno 111] Connection refused", "not_sent"),
        ("java.net.UnknownHostException", "api.example", "not_sent"),
        ("ConnectionError", "HTTPSConnectionPool(host='api.example', port=443): NewConnectionError", "not_sent"),
        (
            "ConnectionError",
            "HTTPSConnectionPool(host='elsewhere.example', port=443): NewConnectionError",
            "interrupted",
        ),
        ("ConnectionError", "('Connection aborted.', RemoteDisconnected())", "interrupted"),
        ("ServerDisconnectError", "", "interrupted"),
        ("httpx.LocalProtocolError", "Illegal header value b'key'", "not_sent"),
        ("httpx.LocalProtocolError", "Too much data for declared Content-Length", "interrupted"),
        ("botocore.exceptions.EndpointConnectionError", "Could not connect to the endpoint URL", "not_sent"),
        ("botocore.exceptions.ParamValidationError", "Parameter validation failed", "not_sent"),
        ("ReadTimeout", "timed out reading /status/connection refused", "timeout"),
    ],
)
def test_only_a_failure_to_connect_reads_as_not_sent(error_type, message, state):
    event = {
        "name": "exception",
        "attributes": key_values({"exception.type": error_type, "exception.message": message}),
    }
    assert bodies(client(STABLE, status={"code": 2}, events=[event]))["action"]["outcome"]["state"] == state


def test_any_answer_is_completed_and_none_is_not():
    answered = client(STABLE | {"http.response.status_code": 503, "error.type": "503"}, status={"code": 2})
    assert bodies(answered)["action"]["outcome"] == {"state": "completed", "http_status": 503}
    assert bodies(client(STABLE))["action"]["outcome"] == {"state": "sent"}


@pytest.mark.parametrize(
    ("rules", "journaled"),
    [
        ({"enabled": False}, False),
        ({"hosts": ("*.EXAMPLE",)}, True),
        ({"hosts": ("other.example",)}, False),
        ({"hosts": ("*.example",), "exclude_hosts": ("api.*",)}, False),
    ],
)
def test_inference_can_be_narrowed_and_declared_actions_cannot(rules, journaled):
    assert bool(bodies(client(STABLE), **rules)) == journaled
    assert bodies(action("act_1", {"action.host": "api.example"}), **rules)


@pytest.mark.parametrize(
    ("channel", "one"),
    [
        ("database", client({"db.system": "postgresql", "db.operation": "DELETE", "net.peer.name": "h.example"})),
        ("messaging", span("send", {"messaging.system": "kafka", "server.address": "h.example"}, kind=4)),
        ("rpc", client({"rpc.system.name": "grpc", "rpc.method": "Pay/Charge", "server.address": "h.example"})),
    ],
)
def test_other_channels_are_journaled_only_by_rule(channel, one):
    assert not bodies(one)
    found = bodies(one, channels=frozenset({channel}))["action"]["action"]
    assert (found["channel"], found["host"]) == (channel, "h.example")


@pytest.mark.parametrize(
    ("also", "kind"),
    [
        ({}, 3),
        ({"messaging.system": "aws.sqs"}, 3),
        ({"messaging.system": "aws.sns"}, 4),
        ({"db.system": "dynamodb"}, 3),
    ],
)
def test_an_aws_call_is_journaled_wherever_http_is(also, kind):
    call = {"rpc.system": "aws-api", "rpc.service": "S3", "rpc.method": "DeleteObject", "http.status_code": 403}
    one = span("call", call | also, kind=kind, status={"code": 2})
    found = bodies(one)["action"]
    assert (found["action"]["method"], found["outcome"]) == ("DeleteObject", {"state": "completed", "http_status": 403})
    assert bodies(one, channels=frozenset({"rpc"})) == bodies(one)
    assert not bodies(one, channels=frozenset())


@pytest.mark.parametrize(
    ("said", "state"),
    [
        ({"rpc.grpc.status_code": 7}, "completed"),
        ({"rpc.response.status_code": "NOT_FOUND"}, "completed"),
        ({"rpc.grpc.status_code": 14}, "interrupted"),
        ({"rpc.grpc.status_code": 13}, "interrupted"),
    ],
)
def test_only_a_grpc_code_that_a_server_gave_is_an_answer(said, state):
    one = client({"rpc.system": "grpc", **said}, status={"code": 2})
    assert bodies(one, channels=frozenset({"rpc"}))["action"]["outcome"]["state"] == state


def test_a_login_is_no_part_of_a_declared_host():
    found = bodies(action("act_1", {"action.host": "deploy:tangerine@DB.example.com"}))["action"]
    assert (found["action"]["host"], found["redaction"]) == ("db.example.com", "redacted")


def test_a_server_span_is_no_action():
    assert not bodies(span("POST", STABLE, kind=2))


def test_declared_values_take_the_journals_types():
    odd = {"action.port": "8443", "outcome.http_status": 201.0, "outcome.bytes_sent": 2**60, "actor.identity": 7}
    body = bodies(action("act_1", odd | {"outcome.state": "success"}, dropped_attributes_count=4))["action"]
    assert (body["action"]["port"], body["actor"]) == (8443, {"identity": "7"})
    assert body["outcome"] == {"http_status": 201, "reported_state": "success"}
    assert body["incomplete"] == {"dropped_attributes": 4, "missing": ["outcome.state"]}


def test_one_span_can_report_an_approval_and_its_action():
    found = bodies(action("act_1", {"approval.decision": "approved", "approval.approver": "release-approver"}))
    assert found["approval"]["approval"] == {
        "action_id": "act_1",
        "decision": "approved",
        "approver": "release-approver",
    }
    assert found["action"]["evidence"] == found["approval"]["evidence"] == "declared"


def test_a_broken_or_too_deep_value_costs_only_itself():
    deep = "bottom"
    for _ in range(30):
        deep = [deep]
    view = otlp.Request.FromString(request(span(attributes={"deep": deep, "kept": 1})))
    [one] = view.resource_spans[0].scope_spans[0].spans
    one.name, one.parent_span_id = b"caf\xe9", b"odd"
    one.attributes.append(KeyValue(key="broken").SerializeToString() + b"\x12\x02\xff\xff")
    [stored] = process(view.SerializeToString()).spans
    attributes = orjson.loads(stored.attributes)
    assert (stored.name, attributes["kept"], attributes["broken"]) == ("caf\ufffd", 1, "[REDACTED:unreadable]")
    assert "[REDACTED:too-deep]" in stored.attributes
    assert (stored.parent_span_id, attributes["sealspan.invalid_parent_id"]) == (None, True)


def test_a_small_request_cannot_stand_for_gigabytes():
    with pytest.raises(RequestTooLargeError):
        process(request(*(span() for _ in range(1000)), service="word " * 100_000))


@pytest.mark.parametrize(
    ("sent", "host", "port"),
    [
        ("db.example.", "db.example", None),
        ("db.example:8443", "db.example", 8443),
        ("[::1]:22", "::1", 22),
        ("::1", "::1", None),
    ],
)
def test_a_host_has_one_spelling_for_rules_to_match(sent, host, port):
    declared = span("POST", {"edge_type": "external_action", "action.host": sent})
    for one in (declared, client({"http.request.method": "POST", "server.address": sent})):
        found = bodies(one)["action"]["action"]
        assert (found["host"], found.get("port")) == (host, port)


def test_the_limit_is_met_before_the_copies_of_a_resource_are_made():
    body = request(*(span() for _ in range(500)), service="語" * 200_000)  # Few characters, but 600 MB once stored.
    tracemalloc.start()
    try:
        with pytest.raises(RequestTooLargeError):
            process(body)
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("sent", "field", "stored"),
    [
        ({"trace_state": "a=b"}, "trace_state", "a=b"),
        ({"events": [{}]}, "events", "[{}]"),
        ({"links": [{}]}, "links", "[{}]"),
        ({"flags": 257}, "flags", 257),
        ({"status": {"code": 2}}, "status_code", 2),
        ({"status": {"message": "no"}}, "status_message", "no"),
        ({"dropped_attributes_count": 3}, "dropped_attributes", 3),
        ({"dropped_events_count": 3}, "dropped_events", 3),
        ({"dropped_links_count": 3}, "dropped_links", 3),
    ],
)
def test_a_field_that_one_span_of_a_request_has_is_kept(sent, field, stored):
    body = request(span()) + request(span(**sent), span(status={})) + request(span())
    assert [getattr(row, field) or None for row in process(body).spans] == [None, stored, None, None]
