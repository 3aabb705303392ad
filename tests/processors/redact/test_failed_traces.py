"""A secret that one span names, quoted bare in the errors of others."""

import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from sealspan_processors.decode import decode_request
from sealspan_processors.infer import InferenceRules
from sealspan_processors.pipeline import Pipeline
from tests.support.redaction import redactor, request_of, stored_spans, stored_text

ECHO = "[REDACTED:echo]"
LOGIN = {"gen_ai.tool.name": "login", "gen_ai.tool.call.arguments": '{"password": "otter-7391"}'}


def together(*requests):
    whole = type(requests[0])()
    for request in requests:
        whole.MergeFrom(request)
    return whole


def action_in(request):
    batch = Pipeline(redactor(), InferenceRules()).process(decode_request(request.SerializeToString()), "local")
    [(_, _, body)] = batch.evidence
    return json.loads(body)


@pytest.mark.parametrize(
    "named",
    [
        LOGIN,
        {"openinference.span.kind": "TOOL", "input.value": '{"password": "otter-7391"}'},
        {"db.statement": "SELECT 1 FROM users WHERE pin = 'otter-7391'"},
    ],
)
def test_an_exception_is_masked_on_every_span_that_it_passes_through(named):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span, said = provider.get_tracer("agent").start_as_current_span, "no account has otter-7391"
    with pytest.raises(ValueError), span("agent"), span("tool", attributes=named), span("library"):
        raise ValueError(said)
    spans = stored_spans(encode_spans(exporter.get_finished_spans()))
    assert [span.status_message for span in spans] == [f"ValueError: no account has {ECHO}"] * 3
    assert [span.redaction for span in spans] == ["redacted"] * 3
    assert "otter" not in stored_text(spans)


@pytest.mark.parametrize("order", [1, -1])
def test_it_holds_however_far_apart_the_spans_are(order):
    failed = request_of({"error.message": "otter-7391 is wrong"}, message="bad otter-7391")
    assert "otter" not in stored_text(
        stored_spans(together(*[failed, *[request_of()] * 1500, request_of(LOGIN)][::order]))
    )


def test_other_traces_and_what_only_stood_in_a_query_are_left_alone():
    elsewhere, said = request_of(LOGIN), "otter-7391 cannot 'deploy'"
    elsewhere.resource_spans[0].scope_spans[0].spans[0].trace_id = b"u" * 16
    *_, failed = stored_spans(
        together(elsewhere, request_of({"db.statement": "SELECT 'deploy'"}), request_of(message=said))
    )
    assert (failed.status_message, failed.redaction) == (said, "clean")


def test_a_tools_argument_cannot_blank_the_target_of_a_request():
    call = {"http.request.method": "POST", "url.full": "https://otter-7391/v1/drop"}
    action = action_in(together(request_of(LOGIN), request_of(call, message="otter-7391 hung up", kind=3)))
    assert action["action"]["host"] == "otter-7391"


def test_masking_where_a_redirect_led_does_not_make_the_request_unsent():
    call = {"http.request.method": "POST", "url.full": "https://a.example/v1/drop"}
    refused = request_of(call, message="HTTPConnectionPool(host='otter-7391', port=80): NewConnectionError", kind=3)
    refused.resource_spans[0].scope_spans[0].spans[0].status.code = 2
    assert action_in(together(request_of(LOGIN), refused))["outcome"]["state"] == "interrupted"
