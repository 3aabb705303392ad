"""Redact, then classify: the one way from a decoded request to what is stored."""

from sealspan_processors.batch import Batch
from sealspan_processors.classify import classify
from sealspan_processors.decode import Request
from sealspan_processors.errors import RequestTooLargeError
from sealspan_processors.infer import InferenceRules
from sealspan_processors.redact import Redactor
from sealspan_processors.redact.spans import SpanRedactor

# Each stored span repeats its resource, so a small request can stand for a great deal.
MAX_STORED_BYTES = 256 << 20


class Pipeline:
    """Not thread-safe."""

    def __init__(self, redactor: Redactor, inference: InferenceRules) -> None:
        self._redactor = SpanRedactor(redactor)
        self._inference = inference

    def process(self, request: Request, reporter: str, *, vouched: bool = False) -> Batch:
        batch = Batch()
        for chunk in self._redactor.chunks(request, reporter, vouched=vouched):
            _check_size(batch.size_bytes + chunk.repeated_bytes)
            batch.add(chunk.spans, classify(chunk.spans, chunk.attributes, self._inference))
            batch.rejected += chunk.rejected
        _check_size(batch.size_bytes)
        return batch


def _check_size(size: int) -> None:
    if size > MAX_STORED_BYTES:
        raise RequestTooLargeError(
            f"with their resources the spans take over {MAX_STORED_BYTES >> 20} MiB: send smaller batches"
        )
