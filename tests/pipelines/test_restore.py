"""What is forwarded equals what was sent, but for what redaction removed."""

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sealspan_processors.decode import decode_request
from sealspan_processors.infer import InferenceRules
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import RedactionRules, Redactor
from sealspan_processors.restore import encode_request
from tests.support.otlp import CAPTURES, key_values, request, span

# No rule can match text of these characters, which still need every kind of escaping.
texts = st.text('xyz "\\\n\0\u2028é😀$.', max_size=8)
counts = st.integers(0, 2**32 - 1)
times = st.integers(0, 2**64 - 1)
integers = st.integers(-(10**9), 10**9) | st.sampled_from([-(2**63), 2**63 - 1, 2**53 + 1])
scalars = st.none() | st.booleans() | integers | st.floats() | texts | st.binary(max_size=8)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=4
)
described = {
    "attributes": st.dictionaries(texts, values, max_size=3).map(key_values),
    "dropped_attributes_count": counts,
}


def messages(**fields):
    return st.fixed_dictionaries(fields)


def few(strategy, at_least=0):
    return st.lists(strategy, min_size=at_least, max_size=2)


def ids(size):
    return st.binary(min_size=size, max_size=size).filter(any)


context = {"trace_id": ids(16), "span_id": ids(8), "flags": counts, "trace_state": st.sampled_from(["", "ot=th:8"])}
spans = messages(
    **context,
    **described,
    parent_span_id=st.just(b"") | ids(8),
    name=texts,
    kind=st.integers(0, 6),
    start_time_unix_nano=times,
    end_time_unix_nano=times,
    events=few(messages(name=texts, time_unix_nano=times, **described)),
    links=few(messages(**context, **described)),
    dropped_events_count=counts,
    dropped_links_count=counts,
    status=messages(code=st.integers(0, 2), message=texts),
)
entities = messages(schema_url=texts, type=texts, id_keys=few(texts), description_keys=few(texts))
scopes = messages(scope=messages(name=texts, version=texts, **described), schema_url=texts, spans=few(spans, 1))
groups = messages(resource=messages(entity_refs=few(entities), **described), schema_url=texts, scope_spans=few(scopes))


def stored(body):
    return (
        Pipeline(Redactor(RedactionRules(), bytes(32)), InferenceRules()).process(decode_request(body), "local").spans
    )


def flattened(body):
    """Each span with its surroundings. As text, so that NaN equals NaN and 1 differs from 1.0."""
    return sorted(
        (str(group.resource), group.schema_url, str(scoped.scope), scoped.schema_url, str(one))
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scoped in group.scope_spans
        for one in scoped.spans
    )


@given(few(groups, 1))
def test_every_field_comes_back_unchanged(resource_spans):
    body = ExportTraceServiceRequest(resource_spans=resource_spans).SerializeToString()
    assert flattened(encode_request(stored(body))) == flattened(body)


@given(spans, st.text("abcdefghijkmnpq", min_size=12, max_size=20))
def test_only_the_secret_changes(fields, secret):
    def body_with(password):
        one = fields | {"attributes": fields["attributes"] + key_values({"db.password": password})}
        return ExportTraceServiceRequest(resource_spans=[{"resource": {}, "scope_spans": [{"spans": [one]}]}])

    restored = encode_request(stored(body_with(secret).SerializeToString()))
    marker = ExportTraceServiceRequest.FromString(restored).resource_spans[0].scope_spans[0].spans[0].attributes[-1]
    assert marker.value.string_value.startswith("[REDACTED:")
    assert flattened(restored) == flattened(body_with(marker.value.string_value).SerializeToString())
    assert secret.encode() not in restored


def test_recorded_traffic_is_stored_the_same_after_forwarding():
    bodies = [body for path in CAPTURES if not (body := path.read_bytes()).startswith((b"{", b"\x1f\x8b"))]
    rows = [row for body in bodies for row in stored(body)]
    assert len(rows) > 50
    assert sorted(map(repr, stored(encode_request(rows)))) == sorted(map(repr, rows))


def test_a_map_that_only_resembles_a_typed_value_stays_a_map():
    lookalikes = {"a": {"$bytes": "not base64!"}, "b": {"$double": "1.5"}, "c": {"$bytes": "aGk=", "more": 1}}
    body = request(span("work", lookalikes, status={}))
    assert flattened(encode_request(stored(body))) == flattened(body)
