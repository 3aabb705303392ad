"""The spans that reach the lake together under one seal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from sealspan.journal import seal
from sealspan.journal.housekeeping import Seal
from sealspan.journal.merkle import root_of
from sealspan.lake.schema import FORMATS, SPAN_FIELDS
from sealspan.lake.tables import digest_prefixes
from sealspan_processors.span import Span

_SPANS_PER_CHUNK = 256
_SPAN_TYPE = pa.struct(SPAN_FIELDS)


@dataclass(frozen=True)
class SealedFlush:
    seal: Seal
    spans: pa.Table
    leaves: pa.Table


class Flush:
    """The same spans under the same key give the same seal, so recovery can finish a flush.

    Spans become Arrow columns a chunk at a time, while they are still in the processor's cache.
    """

    def __init__(self, number: int, key: bytes) -> None:
        self.number, self.key = number, key
        self.size_bytes = 0
        self._chunks: list[pa.RecordBatch] = []
        self._sealed_digests = bytearray()
        self._spans: list[Span] = []
        self._digests: list[bytes] = []
        self._micros: list[int] = []

    def add(self, spans: Sequence[Span], digests: Sequence[bytes], received_at: int, size_bytes: int) -> None:
        self._spans += spans
        self._digests += digests
        self._micros += [received_at // 1000] * len(spans)
        self.size_bytes += size_bytes
        if len(self._spans) >= _SPANS_PER_CHUNK:
            self._close_chunk()

    def seal(self) -> SealedFlush:
        self._close_chunk()
        spans, self._chunks = pa.Table.from_batches(self._chunks), []
        order = pc.sort_indices(spans["trace_id"])
        trace_ids, counts = pc.value_counts(spans["trace_id"].take(order)).flatten()
        digests = iter(np.frombuffer(self._sealed_digests, "V32")[order].tolist())
        leaves = [seal.trace_leaf(islice(digests, count)) for count in counts.to_pylist()]
        columns = [
            np.full(len(leaves), self.number),
            np.full(len(leaves), spans["received_at"][-1].value, "datetime64[us]"),
            trace_ids,
            counts.cast(pa.int32()),
            leaves,
        ]
        statement = Seal(self.number, root_of(leaves).hex(), len(leaves), spans.num_rows)
        return SealedFlush(statement, spans, pa.table(columns, schema=FORMATS["leaves"].schema))

    def _close_chunk(self) -> None:
        spans, digests, times = self._spans, self._digests, self._micros
        if not spans:
            return
        self._spans, self._digests, self._micros = [], [], []
        trace_ids = [span.trace_id for span in spans]
        seed_of = {trace_id: seal.trace_seed(self.key, trace_id) for trace_id in set(trace_ids)}
        seeds = list(map(seed_of.__getitem__, trace_ids))
        self._sealed_digests += b"".join(map(seal.span_digest, map(seal.span_salt, seeds, digests), times, digests))
        columns = [
            *pa.array(list(map(astuple, spans)), _SPAN_TYPE).flatten(),
            np.array(times, np.int64).view("datetime64[us]"),
            np.full(len(spans), self.number),
            digest_prefixes(digests),
            pa.array(seeds, pa.binary()),
            pa.nulls(len(spans), pa.binary()),
        ]
        self._chunks.append(pa.record_batch(columns, schema=FORMATS["spans"].schema))
