"""Loads files of OTLP requests through the receiver's own path."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sealspan.config import Config
from sealspan.config.access import LOCAL
from sealspan.journal import keys
from sealspan.layout import Layout
from sealspan.receiver.files import read_requests
from sealspan.receiver.ingest import WHY_REJECTED, Receipt
from sealspan.receiver.lifecycle.handover import order_for
from sealspan.receiver.lifecycle.inbox import signer_of_store, submit
from sealspan.receiver.store import Store, StoreLockedError
from sealspan_processors.batch import Batch
from sealspan_processors.errors import RequestTooLargeError
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import Redactor

_BYTES_PER_COMMIT = 8 << 20


@contextmanager
def importing(layout: Layout, config: Config, report: Callable[[str], None]) -> Iterator[Importer]:
    """As the store's writer, or else through the receiver that is."""
    try:
        store = Store(layout, config)
    except StoreLockedError:
        store = None
    if store:
        with store:
            yield Importer(config, store.digest_key, store.add_spans, report)
        return
    signer_of_store(layout, config)  # Or the wrong --config would make a new digest key.
    key = keys.digest_key_beside(config.signing_key_path(layout))
    yield Importer(config, key, lambda batch: int(submit(layout, config, order_for(batch, config, key))), report)


class Importer:
    """Gathers small requests into one commit. Call `finish` for the last one and the totals."""

    def __init__(
        self, config: Config, digest_key: bytes, add_spans: Callable[[Batch], int], report: Callable[[str], None]
    ) -> None:
        self._add_spans, self._report = add_spans, report
        self._pipeline = Pipeline(Redactor(config.redaction, digest_key), config.inference)
        self._vouched = "vouch" in config.access.local_rights
        self._limit = config.receiver.max_request_bytes
        self._gathered = Batch()
        self._total = Receipt()

    def add_file(self, path: Path, progress: Callable[[int], None]) -> None:
        for place, request, problem in read_requests(path, self._limit, progress):
            if request is not None:
                try:
                    batch = self._pipeline.process(request, LOCAL, vouched=self._vouched)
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
        if self._gathered.size_bytes >= _BYTES_PER_COMMIT:
            self._commit()

    def _commit(self) -> None:
        batch, self._gathered = self._gathered, Batch()
        stored = self._add_spans(batch) if batch else 0
        self._total.stored += stored
        self._total.duplicates += len(batch) - stored
        self._total.rejected += batch.rejected
