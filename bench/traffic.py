"""The kinds of traffic that ingest is measured on. Ids never repeat, so no span is dropped as a resend."""

import base64
import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from bench import workload

CAPTURES = Path(__file__).parent.parent / "tests" / "data" / "captures"
_WORDS = re.findall(r"[A-Za-z]{2,}[,.]?", Path(random.__file__).read_text())


@dataclass(frozen=True)
class Traffic:
    name: str
    transport: str
    bodies: list[bytes]
    spans: int


def spans_in(request: ExportTraceServiceRequest) -> Iterator[Span]:
    return (span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans)


def _traffic(name: str, transport: str, bodies: Iterator[bytes]) -> Traffic:
    kept = list(bodies)
    count = sum(1 for body in kept for _ in spans_in(ExportTraceServiceRequest.FromString(body)))
    return Traffic(name, transport, list(map(_as_json, kept)) if transport == "json" else kept, count)


def reference(scale: float, transport: str = "grpc") -> Traffic:
    name = {"grpc": "Reference, gRPC", "http": "Reference, OTLP/HTTP protobuf", "json": "Reference, OTLP/JSON"}
    requests = {"grpc": 2000, "http": 800, "json": 200}[transport]
    return _traffic(name[transport], transport, workload.export_requests(max(int(requests * scale), 4)))


def captures(scale: float) -> Traffic:
    bodies = [path.read_bytes() for path in sorted(CAPTURES.glob("*/*.pb"))]
    return _traffic("Captures as sent, 7 spans a request, gRPC", "grpc", islice(replayed(bodies), int(8000 * scale)))


def captures_in_batches(scale: float) -> Traffic:
    """As a Collector's batch processor would send them. Requests that are joined end to end parse as one."""
    bodies = replayed([path.read_bytes() for path in sorted(CAPTURES.glob("*/*.pb"))])
    batches = (b"".join(islice(bodies, 70)) for _ in range(max(int(200 * scale), 4)))
    return _traffic("Captures in batches of 500, gRPC", "grpc", batches)


def all_actions(scale: float) -> Traffic:
    return _traffic("All actions, gRPC", "grpc", generated(int(300 * scale), 510, workload._action, kind=3))


def llm_spans(scale: float) -> Traffic:
    def model_call(rng: random.Random) -> tuple[str, workload.Attributes]:
        def messages(role: str, size: int) -> str:
            text = " ".join(rng.choices(_WORDS, k=size // 4))[:size]
            return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

        return "chat model", {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "model",
            "gen_ai.usage.input_tokens": rng.randrange(10_000),
            "gen_ai.input.messages": messages("user", 45_000),
            "gen_ai.output.messages": messages("assistant", 5_000),
        }

    return _traffic("50 KB model calls, gRPC", "grpc", generated(int(100 * scale), 20, model_call, kind=3))


def tool_results(scale: float) -> Traffic:
    def tool_call(rng: random.Random) -> tuple[str, workload.Attributes]:
        items = [
            {
                "id": rng.randrange(10**6),
                "url": f"https://code.example/repos/{rng.choice(_WORDS)}/issues/{rng.randrange(9999)}",
                "body": " ".join(rng.choices(_WORDS, k=70)),
            }
            for _ in range(100)
        ]
        return "execute_tool search", {"gen_ai.tool.name": "search", "gen_ai.tool.call.result": json.dumps(items)}

    return _traffic("50 KB tool results, gRPC", "grpc", generated(int(100 * scale), 20, tool_call, kind=1))


def generated(
    requests: int, spans: int, make: Callable[[random.Random], tuple[str, workload.Attributes]], kind: int
) -> Iterator[bytes]:
    rng = random.Random(2)
    for _ in range(max(requests, 4)):
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        workload._set(group.resource, {"service.name": "agent"})
        scope = group.scope_spans.add()
        for _ in range(spans):
            name, attributes = make(rng)
            start = 1_790_000_000 * 10**9 + rng.getrandbits(36)
            span = scope.spans.add(trace_id=rng.randbytes(16), span_id=rng.randbytes(8), name=name, kind=kind)
            span.start_time_unix_nano, span.end_time_unix_nano = start, start + rng.getrandbits(24)
            workload._set(span, attributes)
        yield request.SerializeToString()


def replayed(bodies: list[bytes], seed: int = 3) -> Iterator[bytes]:
    """The bodies over and over, each round with other trace, span, run and action ids."""
    rng = np.random.default_rng(seed)
    places = [_id_places(body) for body in bodies]
    hex_digits = np.frombuffer(b"0123456789abcdef", np.uint8)
    for number, (body, (id_bytes, id_digits)) in enumerate(cycle(zip(bodies, places, strict=True))):
        if number % len(bodies) == 0:
            other_bytes, other_digits = rng.permutation(256).astype(np.uint8), np.zeros(256, np.uint8)
            other_digits[hex_digits] = rng.permutation(hex_digits)
        fresh = np.frombuffer(body, np.uint8).copy()
        fresh[id_bytes], fresh[id_digits] = other_bytes[fresh[id_bytes]], other_digits[fresh[id_digits]]
        yield fresh.tobytes()


def _id_places(body: bytes) -> tuple[np.ndarray, np.ndarray]:
    id_bytes, position = [], 0
    for span in spans_in(ExportTraceServiceRequest.FromString(body)):
        for owner in (span, *span.links):
            for value in filter(None, (owner.trace_id, owner.span_id, getattr(owner, "parent_span_id", b""))):
                position = body.index(value, position) + len(value)
                id_bytes += range(position - len(value), position)
    digits = [at for found in re.finditer(rb"(?:run|act)_([0-9a-f]{12,16})", body) for at in range(*found.span(1))]
    return np.array(id_bytes, np.int32), np.array(digits, np.int32)


def _as_json(body: bytes) -> bytes:
    document = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for span in (s for group in document["resourceSpans"] for scope in group["scopeSpans"] for s in scope["spans"]):
        for name in {"traceId", "spanId", "parentSpanId"} & span.keys():
            span[name] = base64.b64decode(span[name]).hex()
    return json.dumps(document, separators=(",", ":")).encode()
