"""What redaction costs, and whether its time grows in line with the input.

    python bench/redaction.py

Costs are CPU time in `Pipeline.process`, beside the same pipeline with redaction taken out.
Exits 1 if four times the input takes more than ten times as long.
"""

import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from tabulate import tabulate
from workload import export_requests

from sealspan_processors.decode import decode_request
from sealspan_processors.infer import InferenceRules
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import RedactionRules, Redactor

CAPTURES = Path(__file__).parents[1] / "tests/data/captures"
WORDS = ["the", "release", "failed", "because", "token", "count", "grew", "and", "a", "key", "service", "was", "slow"]
GROWTH_LIMIT = 10
# Each is repeated to fill a value: openings that never close, and matches that never stop.
AWKWARD = (
    "a", "1", " ", "'", '"', "\\", "/", "@", "?", "(", "%25", "\\n", "\n", "a@", "a:b@c", "a.", "/a", "?a=", "://",
    "a://b:", "password", "password=", "password: ", 'password="', "password={", "password:\n ", "key=a", 'key="',
    "key=(", "key=", "--password ", "-key ", "<password>", "<key ", "password is ", "password '", "token a", "token_",
    "key ", '"key",', "Bearer ", "Basic ", "Basic a", "eyJ", "sk-", "-----BEGIN PRIVATE KEY", "4111 ", "Cookie: a",
    "Authorization: A ", "curl ", "curl -u ", "sshpass -p ", "htpasswd -b ", "| a ", "SELECT ", "SELECT '",
    "SELECT $a$", "'SELECT ", "/*", "GET /", " /aaaaaaaaaaaaaaaaaaaa", "Key (", "dup key: ", "Duplicate entry '",
    '"content":"', "[REDACTED:", "pin:1=",
)  # fmt: skip


class NoRedaction(Redactor):
    def text(self, value):
        return value

    def attributes(self, pairs, removed=None):
        return list(pairs)


def requests_of(attributes: Callable[[], dict[str, str]], count: int) -> Iterator[bytes]:
    for _ in range(count):
        request = ExportTraceServiceRequest()
        spans = request.resource_spans.add().scope_spans.add().spans
        span = spans.add(trace_id=random.randbytes(16), span_id=random.randbytes(8), name="call")
        for key, value in attributes().items():
            span.attributes.add(key=key, value={"string_value": value})
        yield request.SerializeToString()


def only_actions(bodies: Iterator[bytes]) -> Iterator[bytes]:
    for body in bodies:
        request = ExportTraceServiceRequest.FromString(body)
        spans = request.resource_spans[0].scope_spans[0].spans
        actions = [span for span in spans if span.name == "POST"]
        del spans[:]
        spans.extend(actions)
        yield request.SerializeToString()


def prose(length: int) -> str:
    return "\n".join(" ".join(random.choices(WORDS, k=14)) for _ in range(length // 80))


def model_call() -> dict[str, str]:
    return {"openinference.span.kind": "LLM", "input.value": json.dumps([{"role": "user", "content": prose(50_000)}])}


def tool_result() -> dict[str, str]:
    rows = [
        {"id": random.getrandbits(30), "url": f"https://git.example/api/issues/{row}", "body": prose(900)}
        for row in range(50)
    ]
    return {"gen_ai.tool.call.result": json.dumps(rows)}


def microseconds_a_span(kind: type[Redactor], bodies: list[bytes]) -> float:
    """The best of five runs, each with nothing remembered from the one before."""
    requests, best = list(map(decode_request, bodies)), float("inf")
    for _ in range(5):
        pipeline = Pipeline(kind(RedactionRules(), b"bench"), InferenceRules())
        start = time.process_time()
        spans = sum(len(pipeline.process(request, "local").spans) for request in requests)
        best = min(best, (time.process_time() - start) / spans)
    return best * 1e6


def costs() -> Iterator[tuple[str, float, float, float]]:
    traffic = {
        "reference": export_requests(30),
        "all actions": only_actions(export_requests(60)),
        "captures, from cold": (path.read_bytes() for path in sorted(CAPTURES.glob("*/*.pb"))),
        "one span a request": requests_of(lambda: {"request.id": random.randbytes(8).hex(), "tool.name": "a"}, 3000),
        "50 KB model calls": requests_of(model_call, 100),
        "50 KB tool results": requests_of(tool_result, 100),
    }
    for name, source in traffic.items():
        bodies = list(source)
        without, with_redaction = (microseconds_a_span(kind, bodies) for kind in (NoRedaction, Redactor))
        yield name, without, with_redaction, with_redaction - without


def growth() -> Iterator[tuple[str, str, float, float]]:
    redactor = Redactor(RedactionRules(), b"bench")

    def milliseconds(key: str, unit: str, length: int) -> float:
        pairs, start = [(key, unit * (length // len(unit)))], time.process_time()
        redactor.attributes(pairs)
        return (time.process_time() - start) * 1e3

    for key in ("note", "url.full", "db.statement"):
        for unit in AWKWARD:
            small, large = (min(milliseconds(key, unit, length) for _ in range(2)) for length in (16_384, 65_536))
            yield key, repr(unit), large, large / max(small, 0.5)


def main() -> int:
    random.seed(1)
    print(tabulate(costs(), ("traffic", "µs a span without", "with", "added"), floatfmt=".1f"), end="\n\n")
    measured = list(growth())
    steepest = sorted(measured, key=lambda row: row[3])[-5:]
    slowest = sorted(measured, key=lambda row: row[2])[-5:]
    print(
        tabulate(
            list(dict.fromkeys(steepest + slowest)),
            ("key", "repeated", "ms for 64 KiB", "times 16 KiB"),
            floatfmt=".1f",
        )
    )
    return int(steepest[-1][3] > GROWTH_LIMIT)


if __name__ == "__main__":
    sys.exit(main())
