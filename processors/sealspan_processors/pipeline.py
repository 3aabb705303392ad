"""Redact, then classify: the one way from a decoded request to what is stored."""

from dataclasses import dataclass, field
from hashlib import sha256

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.classify import Evidence, classify
from sealspan_processors.errors import RequestTooLargeError
from sealspan_processors.infer import InferenceRules
from sealspan_processors.redact import Redactor
from sealspan_processors.redact.spans import SpanRedactor
from sealspan_processors.span import Span, encode_span

# Each stored span repeats its resource, so a small request can stand for a great deal.
MAX_STORED_BYTES = 256 << 20


@dataclass(slots=True)
class Batch:
    """Parallel columns, with one entry for each accepted span."""

    spans: list[Span] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    evidence: list[tuple[Evidence, ...]] = field(default_factory=list)
    rejected: int = 0

    def extend(self, other: "Batch") -> None:
        self.spans += other.spans
        self.lines += other.lines
        self.digests += other.digests
        self.evidence += other.evidence
        self.rejected += other.rejected


class Pipeline:
    """Not thread-safe."""

    def __init__(self, redactor: Redactor, inference: InferenceRules) -> None:
        self._redactor = SpanRedactor(redactor)
        self._inference = inference

    def process(self, request: otlp.Request, reporter: str, *, vouched: bool = False) -> Batch:
        batch, size = Batch(), 0
        for spans, attributes, rejected in self._redactor.chunks(request, reporter, vouched=vouched):
            for line in map(encode_span, spans):
                if (size := size + len(line)) > MAX_STORED_BYTES:
                    raise RequestTooLargeError(
                        f"with their resources the spans take over {MAX_STORED_BYTES >> 20} MiB: send smaller batches"
                    )
                batch.lines.append(line)
            batch.spans += spans
            batch.evidence += classify(spans, attributes, self._inference)
            batch.rejected += rejected
        batch.digests = [sha256(line).digest() for line in batch.lines]
        return batch
