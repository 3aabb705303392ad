"""What an attribute's key says about its value."""

import re
from enum import Enum, auto

from sealspan_processors.redact.names import words
from sealspan_processors.span import JsonObject


class Kind(Enum):
    TEXT = auto()
    IDENTITY = auto()
    """Names an actor or an approver: may look like an email address."""
    HOST = auto()
    """Names a target: may have an account before it, though no password."""
    REFERENCE = auto()
    """Names a credential."""
    TRACE_ID = auto()
    """May pass for a card number."""
    NAMES = auto()
    """A list of names: one member says nothing about the next."""
    ALLOWED = auto()
    URL = auto()
    QUERY = auto()
    STATEMENT = auto()
    BAGGAGE = auto()
    PARAMETER = auto()
    QUERY_VALUE = auto()
    HEADER = auto()
    HEADERS = auto()
    PROMPT = auto()
    MODEL_SETTINGS = auto()
    """The rest of a request to a model, where parts of the prompt turn up."""
    SECRET = auto()
    DROPPED = auto()


_HEADER = re.compile(
    r"(?:^|\.)(?:(?:request|response|req|res|resp|http|message|messaging|kafka|rabbitmq|nats)[._]headers?"
    r"|(?:request|response|grpc|rpc)\.metadata)\.(.+)"
)
_HARMLESS_HEADERS = words("""
    accept accept-charset accept-encoding accept-language accept-ranges age allow cache-control connection
    content-encoding content-language content-length content-range content-type date etag expires host
    idempotency-key last-modified origin range retry-after server traceparent transfer-encoding user-agent vary via
    request-id x-request-id x-correlation-id x-amzn-requestid x-amz-request-id x-ratelimit-limit x-ratelimit-remaining
    x-ratelimit-reset grpc-status grpc-timeout grpc-encoding grpc-accept-encoding te :authority :method :scheme
    mcp-method mcp-name mcp-protocol-version
""")
_URL_HEADERS = words("location content-location referer :path")

# These hold a model's input and output, except on a tool's span, where they hold its arguments and result.
TOOL_OR_MODEL_KEYS = words("""
    input.value output.value traceloop.entity.input traceloop.entity.output mlflow.spanInputs mlflow.spanOutputs
    langfuse.observation.input langfuse.observation.output lmnr.span.input lmnr.span.output gen_ai.prompt
    gen_ai.completion braintrust.input_json braintrust.output_json braintrust.input braintrust.output
    agentops.entity.input agentops.entity.output gen_ai.task.input gen_ai.task.output
""")
MODEL_KEY = "gen_ai.request.model"
_SPAN_KIND_KEYS = (
    *("openinference.span.kind", "traceloop.span.kind", "langsmith.span.kind", "agentops.span.kind"),
    *("mlflow.spanType", "langfuse.observation.type", "lmnr.span.type", "gen_ai.operation.name"),
)

_PROMPT = re.compile(
    r"(?:^|[._])(?:prompts?(?:_text)?|(?:input|output|all|new|chat|request|response)[._]messages(?:_events)?"
    r"|(?:system|user|assistant)[._](?:instructions?|message)|chat_history|prompt_template\.(?:template|variables))(?:$|\.)"
    r"|^(?:gen_ai|llm|ai)\.(?:messages|choices|completions?|input|output|content|values?|event\.content"
    r"|retrieval\.(?:query|documents)|(?:request|response|result)\.(?:text|object|reasoning|content|input|output"
    r"|instructions|body))(?:$|\.)"
    r"|^(?:embedding\.embeddings\.\d+\.embedding\.(?:text|vector)|ai\.embeddings?)$"
    r"|^(?:reranker\.query|langfuse\.trace\.(?:input|output))$"
    r"|^(?:retrieval|reranker)\.\w+\.\d+\.document\.content$|^gcp\.vertex\.agent\.(?:llm_request|llm_response|data)$"
    r"|^llm\.[\w-]+\.(?:system|content|input|output|instructions)$|^smolagents\.(?:task|additional_args)$"
    r"|^haystack\.(?:agent(?:\.step\.llm)?|component|pipeline)\.(?:input|output)(?:_data)?$"
    r"|^(?:request_data|response_data|final_result|raw_input|completion)$"
)
_ABOUT_A_PROMPT = re.compile(
    r"[._](?:role|name|id|type|version|label|index|finish_reason|format|count|tokens|length|arguments(?:_json)?|tools"
    r"|toolchoice|status|source|model|hash|digest|slug|url|language)$"
    r"|token_count|\.usage\.|^(?:mcp\.|tool[._]|gen_ai\.tool\.|ai\.toolcall\.)"
)
_MODEL_CALL_FIELDS = words("input output messages instructions response")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(?:(?:system|user|assistant|tool)\.message|choice|content\.\w+)")
_TOOL_DATA_EVENTS = words("gen_ai.tool.message gen_ai.choice")
_MESSAGE_FIELDS = words("content message body text message.content event.body parts")

_PATTERNS = {
    Kind.TRACE_ID: r"(?:.*[._])?(?:span|trace|parent)[._]?id",
    Kind.URL: r"url\.(?:full|path|original)|(?:.*[._])?ur[li]|(?:http|request|http\.request|action)\.(?:target|path)",
    Kind.IDENTITY: r"(?:actor|upstream)\..*|approval\.approver|action\.idempotency_key",
    Kind.HOST: r"approval\.host|action\.(?:account|host|host_alias)",
    Kind.REFERENCE: r"(?:.*[._])?credential_ref",
    Kind.NAMES: r".*[._](?:header_names|names|keys|fields|columns)",
    Kind.HEADERS: (
        r".*(?:http|request|response|req|res|message|messaging|gen_ai|llm|extra|default)[._]headers"
        r"|(?:rpc|grpc)\.(?:\w+\.)*metadata"
    ),
    Kind.MODEL_SETTINGS: r"(?:.*[._])?(?:invocation|model_request)_param(?:eter)?s",
    Kind.QUERY: r"url\.(?:query|fragment)|http\.(?:request\.)?(?:query(?:[._]string)?|fragment)",
    Kind.QUERY_VALUE: r"(?:url|http|http\.request)\.query(?:_params)?\..+",
    Kind.STATEMENT: r"(?:db|sql|db\.sql)\.(?:statement|query(?:\.text)?)|(?:db\.)?sql|graphql\.(?:document|source)",
    Kind.BAGGAGE: r"(?:.*[._])?(?:baggage|trace_?state)",
    Kind.PARAMETER: (
        r"(?:db|sql|pgx|redis|graphql)\.(?:\w+\.)?(?:parameters?|params|values|args|bindings|variables)(?:\..*)?"
    ),
}
_KIND = re.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in _PATTERNS.items()))

# What the graph is built from. A sender cannot blank these by repeating them in a secret.
STRUCTURAL_KEY = re.compile(
    r"(?:action|approval|outcome|actor|upstream|mcp|server|net|network|service)[._]|(?:edge_type|event_id|root_run_id)$"
    r"|.*\.(?:name|kind|type|method)$"
)
ERROR_KEY = re.compile(r"(?i)error|exception|stderr|reason")


def kind_of(key: str) -> Kind:
    """The kind that conventions give a key. Whether its name is a sensitive one is a separate question."""
    lowered = key.lower()
    if header := _HEADER.search(lowered):
        return header_kind(header[1])
    if key in TOOL_OR_MODEL_KEYS or (_PROMPT.search(lowered) and not _ABOUT_A_PROMPT.search(lowered)):
        return Kind.PROMPT
    known = _KIND.fullmatch(lowered)
    return Kind[known.lastgroup] if known and known.lastgroup else Kind.TEXT


def header_kind(name: str) -> Kind:
    name = name.lower().replace("_", "-")
    return Kind.TEXT if name in _HARMLESS_HEADERS else Kind.URL if name in _URL_HEADERS else Kind.HEADER


def is_tool_span(attributes: JsonObject) -> bool:
    if attributes.get("tool.name") == "final_answer":  # How smolagents replies to its user.
        return False
    for key in _SPAN_KIND_KEYS:
        if isinstance(kind := attributes.get(key), str):
            return kind.strip('"').lower() in ("tool", "execute_tool")
    return "tool.name" in attributes or "gen_ai.tool.name" in attributes


def message_fields(event_name: str, of_span: JsonObject) -> frozenset[str]:
    """The keys, too plain to tell by themselves, that hold a model message in an event of this name."""
    if event_name in _TOOL_DATA_EVENTS and is_tool_span(of_span):
        return frozenset()
    return _MESSAGE_FIELDS if _MESSAGE_EVENT.fullmatch(event_name) else frozenset()


def model_call_fields(attributes: JsonObject) -> frozenset[str]:
    """The same for a span that names a model."""
    return frozenset() if is_tool_span(attributes) else _MODEL_CALL_FIELDS
