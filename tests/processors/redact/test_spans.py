"""The walk over a request, and what only a whole span can tell."""

import json

import pytest
from google.protobuf.descriptor import FieldDescriptor
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sealspan_processors.redact.echoes import MAX_SEARCHED
from tests.support.redaction import request_of, stored_attributes, stored_span, stored_spans, stored_text

IDS = {"trace_id", "span_id", "parent_span_id"}
ARGUMENTS = '{"target": "web", "password": "abc"}'
SCRUBBED = '{"target": "web", "password": "[REDACTED:secret]"}'
ECHO = "[REDACTED:echo]"


def text_paths(descriptor, path=()):
    """Every way to a text or bytes field, passing through each recursive field once."""
    for field in descriptor.fields:
        if field.message_type and field not in path:
            yield from text_paths(field.message_type, (*path, field))
        elif field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES) and field.name not in IDS:
            yield (*path, field)


@pytest.mark.parametrize(
    "path",
    list(text_paths(ExportTraceServiceRequest.DESCRIPTOR)),
    ids=lambda path: ".".join(field.name for field in path),
)
def test_every_text_field_of_otlp_is_visited(path):
    message = request = request_of()
    for field in path[:-1]:
        child = getattr(message, field.name)
        message = (child[0] if child else child.add()) if field.is_repeated else child
    text, last = "juniper Bearer planted-4821", path[-1]
    value = text.encode() if last.type == FieldDescriptor.TYPE_BYTES else text
    if last.is_repeated:
        getattr(message, last.name).append(value)
    else:
        setattr(message, last.name, value)

    (span,) = stored_spans(request)
    assert "juniper Bearer [REDACTED:bearer]" in stored_text([span])
    assert "planted" not in stored_text([span])
    assert span.redaction == "redacted"


def test_a_span_with_nothing_masked_is_clean():
    assert stored_span({"a": "b"}, message="failed", events=[("retry", {"n": 1})]).redaction == "clean"


@pytest.mark.parametrize(
    ("context", "key"),
    [
        ({"openinference.span.kind": "TOOL"}, "input.value"),
        ({"tool.name": "deploy"}, "output.value"),
        ({"traceloop.span.kind": "tool"}, "traceloop.entity.input"),
        ({"langsmith.span.kind": "tool"}, "gen_ai.prompt"),
        ({"mlflow.spanType": '"TOOL"'}, "mlflow.spanInputs"),
        ({"langfuse.observation.type": "tool"}, "langfuse.observation.output"),
        ({"gen_ai.operation.name": "execute_tool", "gen_ai.request.model": "m"}, "input"),
    ],
)
def test_a_tools_input_and_output_stay(context, key):
    assert stored_attributes({key: ARGUMENTS, **context})[key] == SCRUBBED


@pytest.mark.parametrize("kind", ["LLM", "AGENT", "CHAIN"])
def test_the_same_value_is_a_prompt_on_another_span_of_the_request(kind):
    request = request_of({"input.value": ARGUMENTS, "openinference.span.kind": "TOOL"})
    other = request_of({"input.value": ARGUMENTS, "openinference.span.kind": kind, "tool.name": "deploy"})
    request.resource_spans.extend(other.resource_spans)
    tool, model = (json.loads(span.attributes)["input.value"] for span in stored_spans(request))
    assert tool == SCRUBBED
    assert model.startswith("[REDACTED:prompt:")


def test_a_tool_span_with_harmless_arguments_is_clean():
    assert stored_span({"input.value": "web", "openinference.span.kind": "TOOL"}).redaction == "clean"


def test_plain_keys_hold_prompts_only_beside_a_model_or_in_a_message_event():
    events = [("gen_ai.user.message", {"content": "walnut"}), ("page", {"content": "hazel"})]
    text = stored_text([stored_span({"gen_ai.request.model": "m", "input": "pecan"}, events=events)])
    assert ("walnut" in text, "pecan" in text, "hazel" in text) == (False, False, True)
    assert stored_attributes({"input": "pecan"}) == {"input": "pecan"}


@pytest.mark.parametrize(
    ("attributes", "echo"),
    [
        ({"db.statement": "SELECT a FROM t WHERE b = 'vA5atyin4jUZ'"}, "vA5atyin4jUZ"),
        ({"url.full": "https://a.example/hooks/df1PeUySC2tq"}, "df1PeUySC2tq"),
        ({"url.full": "https://a.example/hooks/8f3a9b2c7d"}, "8f3a9b2c7d"),
        ({"url.full": "https://a.example/?grant=ab%2Fcd-48213"}, "ab/cd-48213"),
        ({"url.full": "https://bot:hunter22@a.example/"}, "hunter22"),
        ({"http.request.header.authorization": ["Bearer otter-7391"]}, "otter-7391"),
        ({"http.request.header.cookie": ["a=b; sid=otter-7391"]}, "otter-7391"),
        ({"password": "swordfish"}, "swordfish"),
        ({"password": 'a"b\\c 99'}, 'a"b\\c 99'),
        ({"input.value": '{"token": "otter-7391"}', "openinference.span.kind": "TOOL"}, "otter-7391"),
    ],
)
def test_a_masked_secret_goes_where_it_is_echoed(attributes, echo):
    said = f"refused {echo} twice"
    span = stored_span({**attributes, "error.message": said}, message=said, events=[("exception", {"text": said})])
    assert span.status_message == f"refused {ECHO} twice"
    assert json.loads(span.events)[0]["attributes"]["text"] == span.status_message
    assert json.loads(span.attributes)["error.message"] == span.status_message


def test_an_echo_goes_from_the_name_and_from_other_attributes():
    span = stored_span({"token": "otter-7391", "result": "used otter-7391"}, name="redeem otter-7391")
    assert span.name == f"redeem {ECHO}"
    assert json.loads(span.attributes)["result"] == f"used {ECHO}"


def test_an_ordinary_literal_is_an_echo_only_in_quotes():
    span = stored_span({"db.statement": "SELECT 'deploy'"}, message="deploy failed: no column 'deploy'")
    assert span.status_message == f"deploy failed: no column '{ECHO}'"


def test_echoes_of_very_many_literals_go():
    literals = [f"row{number:06}" for number in range(MAX_SEARCHED * 3)]
    statement = "INSERT INTO t VALUES " + ", ".join(f"('{literal}')" for literal in literals)
    assert stored_span({"db.statement": statement}, message=" ".join(literals)).status_message.split() == [ECHO] * len(
        literals
    )


def test_a_secret_cannot_blank_what_the_graph_needs():
    graph = {"gen_ai.tool.name": "deploy_v2_web", "action.host": "deploy_v2_web", "root_run_id": "deploy_v2_web"}
    span = stored_span({"password": "deploy_v2_web", **graph}, name="tools/call deploy_v2_web")
    assert json.loads(span.attributes) == {"password": "[REDACTED:secret]", **graph}
    assert span.name == "tools/call deploy_v2_web"


def test_an_id_masked_in_a_path_stays_in_the_arguments():
    kept = stored_attributes({"url.full": "https://a.example/r/8f3a9b2c7d", "arguments": "release 8f3a9b2c7d"})
    assert kept == {"url.full": "https://a.example/r/[REDACTED:path]", "arguments": "release 8f3a9b2c7d"}


def test_trace_state_keeps_sampling_and_loses_vendors_values():
    assert stored_span(trace_state="ot=th:8,vendor=t61rcWkgMzE").trace_state == "ot=th:8,vendor=[REDACTED:baggage]"


@pytest.mark.parametrize(("tool", "is_kept"), [("deploy", True), ("final_answer", False)])
def test_the_tool_that_answers_the_user_gives_a_completion(tool, is_kept):
    said = {"openinference.span.kind": "TOOL", "tool.name": tool, "output.value": "all done"}
    assert (stored_attributes(said)["output.value"] == "all done") == is_kept


@pytest.mark.parametrize(("operation", "is_kept"), [("execute_tool", True), ("chat", False)])
def test_message_events_on_a_tools_span_are_its_arguments_and_result(operation, is_kept):
    events = [("gen_ai.tool.message", {"content": ARGUMENTS}), ("gen_ai.choice", {"message": ARGUMENTS})]
    stored = json.loads(stored_span({"gen_ai.operation.name": operation}, events=events).events)
    assert [SCRUBBED in event["attributes"].values() for event in stored] == [is_kept] * 2
