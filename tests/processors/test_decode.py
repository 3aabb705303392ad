import pytest

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import MAX_PARTS, MAX_SPANS, decode_attributes, decode_request
from sealspan_processors.errors import RequestTooLargeError
from sealspan_processors.otlp_json import decode_json_request
from tests.support.otlp import key_values, request, span


def within(field, content):
    return otlp.Members(**{field: [content]}).SerializeToString()


def in_a_scope(spans):
    return within("groups", within("scopes_or_spans", spans))


@pytest.mark.parametrize(
    "body",
    [
        b"\x0a\x00" * (MAX_SPANS + 1),
        within("groups", b"\x12\x00" * (MAX_SPANS + 1)),
        in_a_scope(b"\x12\x00" * (MAX_SPANS + 1)),
        in_a_scope(within("scopes_or_spans", b"\x5a\x00" * (MAX_PARTS + 1))),
    ],
    ids=["resources", "scopes", "spans", "events"],
)
def test_a_flood_of_empty_messages_is_refused_before_it_is_parsed(body):
    with pytest.raises(RequestTooLargeError):
        decode_request(body)


def test_a_flood_of_empty_json_objects_is_refused():
    with pytest.raises(RequestTooLargeError):
        decode_json_request(b'{"resourceSpans":[' + b"{}," * (2 * MAX_PARTS + 1) + b"{}]}")


def test_a_large_ordinary_request_passes_the_count():
    body = request(*[span(attributes={"text": "x" * 1000})] * 2000)
    assert len(decode_request(body).resource_spans[0].scope_spans[0].spans) == 2000


def test_a_huge_array_is_not_parsed():
    encoded = [pair.SerializeToString() for pair in key_values({"huge": [b"x" * (1 << 20)] * 9, "small": [1], "e": ""})]
    assert decode_attributes(encoded) == [("huge", "[REDACTED:too-long]"), ("small", [1]), ("e", "")]
