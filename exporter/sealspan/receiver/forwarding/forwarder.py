"""Drains the backlog into the backend, one request at a time, and counts what becomes of each span."""

import logging
import random
import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client import Counter, Gauge

from sealspan.config.forward import ForwardConfig
from sealspan.journal.files import JournalFiles
from sealspan.lake.tables import spans_of
from sealspan.layout import Layout
from sealspan.receiver.background import cause_of
from sealspan.receiver.forwarding.backend import (
    ExhaustedError,
    RefusedError,
    RetryLaterError,
    TooLargeError,
    open_backend,
)
from sealspan.receiver.forwarding.backlog import Backlog
from sealspan.text import printable
from sealspan_processors.restore import encode_request

log = logging.getLogger(__name__)

BATCH_BYTES = 2 << 20
"""Half of what gRPC servers accept by default."""
SMALLEST_SPLIT_BYTES = 16 << 10
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, LONGEST_ASKED_SECONDS = 0.5, 30, 600
_FIXED_BYTES = 128

FORWARDED = Counter("sealspan_forward_sent_spans", "Spans that the backend accepted.")
REJECTED = Counter("sealspan_forward_rejected_spans", "Spans that the backend refused for good.")
LOST = Counter("sealspan_forward_lost_spans", "Spans that retention or erasure removed before they were forwarded.")
RETRIES = Counter("sealspan_forward_retries", "Requests to the backend that failed and will be sent again.")
WAITING = Gauge("sealspan_forward_waiting_spans", "Spans in the lake that are still to be forwarded.")


class Forwarder:
    def __init__(self, layout: Layout, config: ForwardConfig) -> None:
        self._backend = open_backend(config)
        self._backlog = Backlog(layout)
        self._journal = JournalFiles(layout.journal)
        self._pause = self._send_from = self._count_from = 0.0
        WAITING.set_function(lambda: self._backlog.waiting)

    def run(self) -> None:
        """Forward all that waits, unless the backend is being given a rest."""
        try:
            while time.monotonic() >= self._count_from and self._forward_some():
                pass
        except Exception as error:
            asked = min(error.delay, LONGEST_ASKED_SECONDS) if isinstance(error, RetryLaterError) else 0
            self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
            self._send_from = time.monotonic() + max(asked, self._pause * random.uniform(0.5, 1))
            if not isinstance(error, RetryLaterError):  # The trouble is on this machine, so counting rests too.
                self._count_from = self._send_from
            RETRIES.inc()
            log.warning("forwarding failed, and %d spans wait: %s", self._backlog.waiting, printable(cause_of(error)))

    def _forward_some(self) -> bool:
        marks = self._journal.lifecycle_marks()
        if lost := self._backlog.recount():
            LOST.inc(lost)
            log.warning("%d spans were pruned or erased before they could be forwarded", lost)
        if time.monotonic() < self._send_from or (rows := self._backlog.next_rows()) is None:
            return False
        for batch in _batches(rows):
            if self._journal.lifecycle_marks() != marks:
                break  # The rows in memory may have been erased meanwhile.
            self._send(batch)
        return True

    def _send(self, rows: pa.Table) -> None:
        body, cause = encode_request(spans_of(rows)), "a partial success"
        try:
            rejected = min(max(self._backend.export(body), 0), len(rows))
        except (RefusedError, ExhaustedError) as error:
            if isinstance(error, TooLargeError | ExhaustedError) and len(rows) > 1 and len(body) > SMALLEST_SPLIT_BYTES:
                self._send(rows[: len(rows) // 2])
                self._send(rows[len(rows) // 2 :])
                return
            if isinstance(error, ExhaustedError):
                raise
            rejected, cause = len(rows), str(error)
        self._backlog.pass_over(rows)
        self._pause = 0
        FORWARDED.inc(len(rows) - rejected)
        if rejected:
            REJECTED.inc(rejected)
            log.warning("the backend rejected %d spans with %s", rejected, cause)


def _batches(rows: pa.Table) -> Iterator[pa.Table]:
    texts = ("name", "attributes", "events", "links", "status_message")
    sizes = sum(pc.binary_length(rows[column]).fill_null(0).to_numpy().astype(np.int64) for column in texts)
    _, starts = np.unique(np.cumsum(sizes + _FIXED_BYTES) // BATCH_BYTES, return_index=True)
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        yield rows[start:stop]
