"""Loads files of OTLP requests through the receiver's own path."""

from collections.abc import Callable
from pathlib import Path

from sealspan.config.access import LOCAL
from sealspan.receiver.access import Caller
from sealspan.receiver.files import read_requests
from sealspan.receiver.ingest import WHY_REJECTED, Ingest, Receipt
from sealspan.receiver.store import Store
from sealspan_processors.batch import Batch
from sealspan_processors.errors import RequestTooLargeError

_SPANS_PER_COMMIT = 2000


class Importer:
    """Gathers small requests into one commit. Call `finish` for the last one and the totals."""

    def __init__(self, store: Store, report: Callable[[str], None]) -> None:
        self._ingest, self._report = Ingest(store), report
        self._caller = Caller(LOCAL, store.config.access.local_rights)
        self._limit = store.config.receiver.max_request_bytes
        self._gathered = Batch()
        self._total = Receipt()

    def add_file(self, path: Path, progress: Callable[[int], None]) -> None:
        for place, request, problem in read_requests(path, self._limit, progress):
            if request is not None:
                try:
                    batch = self._ingest.process(request, self._caller)
                except RequestTooLargeError as error:
                    problem = str(error)
                else:
                    problem = f"{batch.rejected} spans were rejected: {WHY_REJECTED}" if batch.rejected else None
                    self._gather(batch)
            if problem:
                self._report(f"{place}: {problem}")

    def finish(self) -> Receipt:
        self._commit()
        return self._total

    def _gather(self, batch: Batch) -> None:
        self._gathered.extend(batch)
        if len(self._gathered) >= _SPANS_PER_COMMIT or self._gathered.size_bytes >= self._limit // 8:
            self._commit()

    def _commit(self) -> None:
        receipt = self._ingest.commit(self._gathered)
        self._gathered = Batch()
        self._total.stored += receipt.stored
        self._total.duplicates += receipt.duplicates
        self._total.rejected += receipt.rejected
