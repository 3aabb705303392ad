"""The one path from an OTLP body to an acknowledgement, for gRPC and HTTP."""

import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from sealspan.config.store import MIB
from sealspan.errors import UnavailableError
from sealspan.receiver import metrics
from sealspan.receiver.access import Caller
from sealspan.receiver.store import Store
from sealspan_processors.batch import Batch
from sealspan_processors.decode import Request, decode_request
from sealspan_processors.errors import MalformedRequestError, RequestTooLargeError
from sealspan_processors.otlp_json import decode_json_request
from sealspan_processors.pipeline import Pipeline

Encoding = Literal["protobuf", "json"]

BYTES_IN_FLIGHT = 32 * MIB
WHY_REJECTED = (
    "a span needs a trace id of 16 bytes and a span id of 8, not all zero, in JSON as hex, "
    "and fields of the right types"
)


class OverloadedError(UnavailableError):
    pass


@dataclass
class Receipt:
    stored: int = 0
    duplicates: int = 0
    rejected: int = 0


def decode(body: bytes, encoding: Encoding) -> Request:
    return decode_json_request(body) if encoding == "json" else decode_request(body)


def too_large(limit: int) -> RequestTooLargeError:
    return RequestTooLargeError(f"the request is larger than {limit // MIB} MiB: send smaller batches")


def decompress(body: bytes, limit: int) -> bytes:
    """Undo gzip or zlib, never holding more than `limit` bytes of the result."""
    parts, size, rest = [], 0, memoryview(body)
    while rest:
        member = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
        # Feeding it in slices keeps a body of many tiny members linear.
        while rest and not member.eof:
            try:
                parts.append(member.decompress(piece := rest[: 1 << 16], limit + 1 - size))
            except zlib.error:
                raise MalformedRequestError("the body is not valid gzip") from None
            if (size := size + len(parts[-1])) > limit:
                raise too_large(limit)
            rest = rest[len(piece) - len(member.unused_data) :]
        if not member.eof:
            raise MalformedRequestError("the gzip body is cut short")
    return b"".join(parts)


class Ingest:
    def __init__(self, store: Store) -> None:
        self.store = store
        redactor = store.new_redactor()
        self._pipeline = Pipeline(redactor, store.config.inference)
        self._rule_names = redactor.rule_names
        self._processing = threading.Lock()
        self._admitting = threading.Lock()
        self._in_flight = 0

    def check_room(self, size: int = 1) -> None:
        """One request is always let in, however large; more only while they fit."""
        if self._in_flight and self._in_flight + size > BYTES_IN_FLIGHT:
            raise OverloadedError("the receiver is overloaded: try again shortly")

    def export(self, body: bytes, encoding: Encoding, caller: Caller) -> Receipt:
        """Return once every span is durable or counted as rejected."""
        self.store.check_ready()
        with self._admitted(len(body)):
            with self._processing:
                batch = self._pipeline.process(decode(body, encoding), caller.name, vouched="vouch" in caller.rights)
            return self.commit(batch)

    def commit(self, batch: Batch) -> Receipt:
        stored = self.store.add_spans(batch) if batch else 0
        receipt = Receipt(stored, len(batch) - stored, batch.rejected)
        self._count(batch, receipt)
        return receipt

    @contextmanager
    def _admitted(self, size: int) -> Iterator[None]:
        with self._admitting:
            self.check_room(size)
            self._in_flight += size
        try:
            yield
        finally:
            with self._admitting:
                self._in_flight -= size

    def _count(self, batch: Batch, receipt: Receipt) -> None:
        metrics.ACCEPTED.inc(receipt.stored)
        if receipt.duplicates:
            metrics.DUPLICATES.inc(receipt.duplicates)
        if receipt.rejected:
            metrics.REJECTED.labels("invalid").inc(receipt.rejected)
        if receipt.stored and batch.markers:
            for rule, count in Counter(batch.markers).items():
                if (name := rule.decode()) in self._rule_names:
                    metrics.REDACTIONS.labels(name).inc(count)
