"""The OTLP/JSON dialect: proto3 JSON, but with hex ids and enums as numbers."""

import base64
import json

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sealspan_processors.decode import decode_request
from sealspan_processors.errors import MalformedRequestError
from sealspan_processors.infer import InferenceRules
from sealspan_processors.otlp_json import decode_json_request
from sealspan_processors.pipeline import Pipeline
from tests.support.otlp import CAPTURES, key_values
from tests.support.redaction import redactor
from tests.support.tools import vectors

TRACE, SPAN = "5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174"
PIPELINE = Pipeline(redactor(), InferenceRules())

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('\\u"d8\U0001f600\u2028'), max_size=8)
UINT32, UINT64 = st.integers(0, 2**32 - 1), st.integers(0, 2**64 - 1)
VALUES = st.recursive(
    st.none() | TEXT | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
ATTRIBUTES = {
    "attributes": st.dictionaries(TEXT, VALUES, max_size=3).map(key_values),
    "dropped_attributes_count": UINT32,
}
IDS = {"trace_id": st.binary(min_size=16, max_size=16), "span_id": st.binary(min_size=8, max_size=8)}
CONTEXT = {"trace_state": TEXT, "flags": UINT32, **ATTRIBUTES}


def message(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def some(member, at_least=0):
    return st.lists(member, min_size=at_least, max_size=2)


SPANS = message(
    IDS,
    parent_span_id=IDS["span_id"],
    name=TEXT,
    kind=st.integers(0, 6),
    start_time_unix_nano=UINT64,
    end_time_unix_nano=UINT64,
    events=some(message(time_unix_nano=UINT64, name=TEXT, **ATTRIBUTES)),
    links=some(message(IDS, **CONTEXT)),
    dropped_events_count=UINT32,
    dropped_links_count=UINT32,
    status=message(message=TEXT, code=st.integers(0, 2)),
    **CONTEXT,
)
SCOPES = message({"spans": some(SPANS, 1)}, scope=message(name=TEXT, version=TEXT, **ATTRIBUTES), schema_url=TEXT)
ENTITIES = some(message(schema_url=TEXT, type=TEXT, id_keys=some(TEXT), description_keys=some(TEXT)))
GROUPS = message(
    {"scope_spans": some(SCOPES, 1)}, resource=message(entity_refs=ENTITIES, **ATTRIBUTES), schema_url=TEXT
)


def with_hex_ids(value):
    if isinstance(value, list):
        return list(map(with_hex_ids, value))
    if not isinstance(value, dict):
        return value
    ids = ("traceId", "spanId", "parentSpanId")
    return {key: base64.b64decode(inner).hex() if key in ids else with_hex_ids(inner) for key, inner in value.items()}


def assert_both_forms_agree(request, **options):
    text = json.dumps(with_hex_ids(MessageToDict(request, use_integers_for_enums=True)), **options)
    ours, binary = stored(text.encode()), PIPELINE.process(decode_request(request.SerializeToString()), "test")
    assert (ours.spans, ours.evidence, ours.rejected) == (binary.spans, binary.evidence, binary.rejected)


def stored(body):
    return PIPELINE.process(decode_json_request(body), "test")


def document(*spans):
    complete = [{"traceId": TRACE, "spanId": SPAN, **span} if isinstance(span, dict) else span for span in spans]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": complete}]}]}).encode()


def span_of(**fields):
    [span] = stored(document(fields)).spans
    return span


def value_of(value):
    """`value` is JSON text. A neighbour shows that nothing else is lost with it."""
    body = document({"attributes": [{"key": "a", "value": "VALUE"}, {"key": "b", "value": {"intValue": 1}}]})
    attributes = json.loads(stored(body.replace(b'"VALUE"', value.encode())).spans[0].attributes)
    assert attributes["b"] == 1
    return attributes["a"]


@given(some(GROUPS, 1), st.booleans())
def test_json_and_protobuf_give_the_same_stored_spans(groups, escaped):
    assert_both_forms_agree(ExportTraceServiceRequest(resource_spans=groups), ensure_ascii=escaped)


def test_recorded_traffic_is_the_same_in_both_forms():
    for path in (path for path in CAPTURES if path.suffix == ".pb"):
        assert_both_forms_agree(ExportTraceServiceRequest.FromString(path.read_bytes()), indent=1)


def test_the_protocols_own_examples():
    [span] = stored((vectors("otlp") / "trace.json").read_bytes()).spans
    assert (span.trace_id, span.span_id, span.parent_span_id) == (TRACE, SPAN, "eee19b7ec3c1b173")
    assert (span.service, span.kind, span.start_time_unix_nano) == ("my.service", 2, 1544712660000000000)
    with pytest.raises(MalformedRequestError, match="only traces"):
        stored((vectors("otlp") / "logs.json").read_bytes())


def test_ids_are_hex_in_either_case_on_parents_and_links_too():
    upper = {"traceId": TRACE.upper(), "spanId": SPAN.upper()}
    span = span_of(**upper, parentSpanId="00F067AA0BA902B7", links=[upper])
    assert (span.trace_id, span.span_id, span.parent_span_id) == (TRACE, SPAN, "00f067aa0ba902b7")
    assert TRACE in span.links and SPAN in span.links


@pytest.mark.parametrize(
    "bad",
    [
        {"traceId": base64.b64encode(bytes.fromhex(TRACE)).decode()},
        {"traceId": "0" * 32},
        {"spanId": SPAN[:-1]},
        {"spanId": 7},
        {"startTimeUnixNano": "soon"},
        {"startTimeUnixNano": str(2**64)},
        {"name": ["list"]},
        None,
        "text",
    ],
    ids=str,
)
def test_a_bad_span_is_counted_and_costs_only_itself(bad):
    batch = stored(document(bad, {"name": "sound"}))
    assert (batch.rejected, [span.name for span in batch.spans]) == (1, ["sound"])


@pytest.mark.parametrize("form", [str, int])
@pytest.mark.parametrize("number", [1_790_000_000_123_456_789, 2**63 - 1])
def test_64_bit_integers_are_exact_as_text_and_as_numbers(form, number):
    assert span_of(startTimeUnixNano=form(number)).start_time_unix_nano == number
    assert value_of(json.dumps({"intValue": form(-number)})) == -number


def test_enums_are_numbers_and_their_names_are_understood_too():
    for kind, code in ((3, 2), ("3", "2"), ("SPAN_KIND_CLIENT", "STATUS_CODE_ERROR")):
        span = span_of(kind=kind, status={"code": code})
        assert (span.kind, span.status_code) == (3, 2)


def test_unknown_fields_and_nulls_change_nothing():
    nulls = dict.fromkeys(["parentSpanId", "name", "kind", "attributes", "events", "links", "status", "flags"])
    assert span_of(**nulls, future={"nested": [1]}) == span_of()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('{"stringValue": "\\ud83d\\ude00 \\ud83d \\\\ud83d"}', "\U0001f600 \ufffd \\ud83d"),
        ('{"bytesValue": "+/8="}', {"$bytes": "+/8="}),
        ('{"bytesValue": "-_8"}', {"$bytes": "+/8="}),
        ('{"doubleValue": "NaN"}', {"$double": "NaN"}),
        ('{"doubleValue": "-Infinity"}', {"$double": "-Infinity"}),
        ('{"doubleValue": "1.5"}', 1.5),
        ('{"intValue": 2e3}', 2000),
        ('{"future": 1, "stringValue": null, "boolValue": false}', False),
        ('{"stringValueStrindex": 4}', None),
        ('{"arrayValue": {}}', []),
        ("null", None),
        ('{"intValue": "9223372036854775808"}', "[REDACTED:unreadable]"),
        ('{"intValue": 1.5}', "[REDACTED:unreadable]"),
        ('{"stringValue": 5}', "[REDACTED:unreadable]"),
        ('"bare"', "[REDACTED:unreadable]"),
        ('{"doubleValue": 1e999}', {"$double": "Infinity"}),
        ('{"intValue": 1e999}', "[REDACTED:unreadable]"),
        pytest.param('{"intValue": ' + "9" * 5000 + "}", "[REDACTED:unreadable]", id="5000 digits"),
    ],
)
def test_attribute_values(value, expected):
    assert value_of(value) == expected


@pytest.mark.parametrize("levels", [24, 25, 40])
def test_deep_values_are_cut_at_the_same_level_in_both_forms(levels):
    value = "core"
    for _ in range(levels):
        value = [value]
    span = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "attributes": key_values({"deep": value})}
    assert_both_forms_agree(ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [span]}]}]))


def test_a_byte_order_mark_and_broken_utf8_are_survived():
    body = b"\xef\xbb\xbf" + document({"name": "caf?"}).replace(b"?", b"\xe9")
    assert stored(body).spans[0].name == "caf\ufffd"


@pytest.mark.parametrize("body", [b"{}", b'{"resourceSpans": null}', b'{"resourceSpans": [{}], "future": 1}'])
def test_an_empty_request_is_fine(body):
    assert (stored(body).spans, stored(body).rejected) == ([], 0)


def test_spans_in_another_wrapping_are_refused_rather_than_ignored():
    for body in (b'{"result": %b}' % document({}), document({}).replace(b"resourceSpans", b"batches")):
        with pytest.raises(MalformedRequestError, match="at the top"):
            stored(body)


@pytest.mark.parametrize(
    "body",
    [
        b"hunter2",
        b'["hunter2"]',
        b'{"resourceSpans": "hunter2"}',
        b'{"resourceSpans": [{"resource": {"droppedAttributesCount": -1}}]}',
        b'{"resource_spans": [{}]}',
        b'{"resourceSpans": [{"scope_spans": [{}]}]}',
        b'{"resourceMetrics": [{}]}',
        b'{"future": ' + b"[" * 100_000,
        document({"name": "hunter2"})[:-3],
    ],
    ids=lambda body: ascii(body[:40]),
)
def test_what_is_not_a_trace_request_is_refused_without_being_quoted(body):
    with pytest.raises(MalformedRequestError) as raised:
        stored(body)
    assert "hunter2" not in str(raised.value)


def test_no_depth_of_nesting_escapes_as_another_error():
    outcomes = set()
    for depth in (int(1.05**step) for step in range(285)):  # Up to a million, which is past any stack.
        body = document({"future": "NEST", "attributes": [{"key": "a", "value": "NEST"}]})
        try:
            batch = stored(body.replace(b'"NEST"', b"[" * depth + b"]" * depth))
            outcomes.add(len(batch.spans) + batch.rejected)
        except MalformedRequestError:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}
