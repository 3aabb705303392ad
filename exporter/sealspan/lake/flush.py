"""The spans that reach the lake together under one seal."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sealspan.journal.housekeeping import Seal
from sealspan.journal.merkle import root_of
from sealspan.journal.seal import SALT_BYTES, arrival, span_digests, span_salts, trace_leaf, trace_seed
from sealspan.lake.schema import FORMATS
from sealspan.lake.tables import digest_prefixes
from sealspan_processors.batch import Batch
from sealspan_processors.columns import span_columns


@dataclass(frozen=True)
class SealedFlush:
    seal: Seal
    spans: pa.Table
    leaves: pa.Table


class Flush:
    """The same spans under the same key give the same seal, so recovery can finish a flush."""

    def __init__(self, number: int, key: bytes) -> None:
        self.number, self.key = number, key
        self.size_bytes = 0
        self._columns = span_columns()
        self._digests, self._seeds, self._sealed_digests = bytearray(), bytearray(), bytearray()
        self._arrivals: list[tuple[int, int]] = []
        """For each commit, its time in microseconds and how many spans it had."""

    def add(self, spans: Batch, received_at: int) -> None:
        micros = received_at // 1000
        seed_of = {trace_id: trace_seed(self.key, trace_id) for trace_id in set(spans.trace_ids)}
        seeds = list(map(seed_of.__getitem__, spans.trace_ids))
        salts, arrivals = span_salts(seeds, spans.digests), [arrival(micros)] * len(spans)
        self._sealed_digests += b"".join(span_digests(salts, arrivals, spans.digests))
        self._digests += b"".join(spans.digests)
        self._seeds += b"".join(seeds)
        self._columns.extend(spans.columns)
        self._arrivals.append((micros, len(spans)))
        self.size_bytes += spans.size_bytes

    def seal(self) -> SealedFlush:
        spans = self._table()
        order = pc.sort_indices(unsorted := spans["trace_id"].combine_chunks())
        trace_ids, counts = pc.value_counts(unsorted.take(order)).flatten()
        digests = iter(np.frombuffer(self._sealed_digests, "V32")[order].tolist())
        leaves = [trace_leaf(islice(digests, count)) for count in counts.to_pylist()]
        columns = [
            np.full(len(leaves), self.number),
            np.full(len(leaves), spans["received_at"][-1].value, "datetime64[us]"),
            trace_ids,
            counts.cast(pa.int32()),
            leaves,
        ]
        statement = Seal(self.number, root_of(leaves).hex(), len(leaves), spans.num_rows)
        return SealedFlush(statement, spans, pa.table(columns, schema=FORMATS["leaves"].schema))

    def _table(self) -> pa.Table:
        times, counts = np.array(self._arrivals).T
        micros = times.repeat(counts)
        seeds = pa.Array.from_buffers(pa.binary(SALT_BYTES), len(micros), [None, pa.py_buffer(self._seeds)])
        columns = [
            *pa.chunked_array(self._columns.take_all()).flatten(),
            micros.view("datetime64[us]"),
            np.full(len(micros), self.number),
            digest_prefixes([self._digests]),
            seeds.cast(pa.binary()),
            pa.nulls(len(micros), pa.binary()),
        ]
        return pa.table(columns, schema=FORMATS["spans"].schema)
