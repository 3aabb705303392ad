"""The open files and the memory of a writer, from one recovery until the next failure.

A commit writes three things, each synced before the next: the spans to the write-ahead log,
their records to the journal, and the checkpoint. It has happened once the checkpoint is there.
"""

import logging
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from sealspan import disk, durable, times
from sealspan.config import Config
from sealspan.errors import SealspanError
from sealspan.journal import keys
from sealspan.journal.audit import Audit
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.housekeeping import Seal, body_of, draft_of
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Record
from sealspan.journal.writer import Encoded, JournalWriter, audit_for_writing, create_journal, encode
from sealspan.lake.flush import Flush
from sealspan.lake.tables import record_rows, record_tables
from sealspan.lake.writer import LakeWriter
from sealspan.layout import Layout
from sealspan.receiver.publishing import published_checkpoints
from sealspan.receiver.resends import ResendWindow
from sealspan.receiver.wal import WriteAheadLog, log_path, logs_in, recover_log
from sealspan_processors.batch import Batch
from sealspan_processors.columns import Columns

log = logging.getLogger(__name__)


@dataclass
class Commit:
    """One caller's part of a group commit."""

    batch: Batch | None = None
    entries: Sequence[Encoded] = ()
    records: Sequence[Record] = ()
    stored_spans: int = 0


class Session:
    """Opening one is recovery. After any error from it, close it and open another."""

    def __init__(self, layout: Layout, config: Config, extends: Checkpoint | None = None) -> None:
        self.layout = layout
        self.writing = threading.RLock()
        """Guards the journal, the write-ahead log and what waits for the next flush."""
        self._wal: WriteAheadLog | None = None
        self._unflushed_records = Columns(record_rows)
        self.unflushed_since: float | None = None
        self.closed = False

        key_path = config.signing_key_path(layout)
        audit = _audit(layout, config, [extends] if extends else published_checkpoints(layout, config))
        keys.signer_matching(key_path, audit.history.key)
        self.digest_key = keys.digest_key_beside(key_path)
        self.lake = LakeWriter(layout.lake)
        if self.lake.manifest.records > audit.checkpoint.size:
            raise SealspanError(
                f"the lake has seen {self.lake.manifest.records} records, the journal holds {audit.checkpoint.size}: "
                "the journal was cut short or restored alone, and writing to it would fork its history"
            )
        flushes = self._recover_logs(audit.checkpoint.size)
        self.journal = JournalWriter(audit, key_path, config.journal.segment_kib << 10)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._catch_up(flushes)
            self._resends = ResendWindow(config.receiver.resend_window_spans)
            self._resends.load(self.lake)
            on_failure.pop_all()

    @property
    def unflushed_bytes(self) -> int:
        return wal.flush.size_bytes if (wal := self._wal) else 0

    def reader(self) -> JournalReader:
        return JournalReader(self.layout.journal, self.journal.checkpoint)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Hold off other writes. A failure closes the session first, so that nothing is built on half-done work."""
        with self.writing:
            if self.closed:
                raise OSError("an earlier write failed")
            try:
                yield
            except BaseException:
                self.close()
                raise

    def commit(self, commits: Sequence[Commit]) -> None:
        with self.exclusively():
            self._commit(commits)

    def append(self, *entries: Encoded) -> Sequence[Record]:
        self.commit([commit := Commit(entries=entries)])
        return commit.records

    def flush(self) -> None:
        """Move what has been acknowledged to the lake. Commits go on meanwhile. One caller at a time."""
        with self.exclusively():
            wal, self._wal, self.unflushed_since = self._wal, None, None
            if wal:
                wal.close()
        try:
            self._flush(wal.flush if wal else None)
        except BaseException:
            self.close()
            raise

    def note(self, records: Sequence[Record]) -> None:
        """Queue records that were just journaled for the lake."""
        self._unflushed_records.add(records)
        self.unflushed_since = self.unflushed_since or time.monotonic()

    def close(self) -> None:
        with self.writing:
            self.closed = True
            self.journal.close()
            if self._wal:
                self._wal.close()

    def _commit(self, commits: Sequence[Commit]) -> None:
        received_at = times.now()
        spans = Batch()
        for commit in commits:
            if commit.batch is not None:
                spans.extend(new := commit.batch.only(self._new_spans(commit.batch)))
                commit.entries, commit.stored_spans = [(kind, body) for _, kind, body in new.evidence], len(new)
        entries = [entry for commit in commits for entry in commit.entries]

        if spans:
            if not self._wal:
                self._wal = WriteAheadLog(self.layout.wal, self._next_flush, self.digest_key)
                self._next_flush += 1
            self._wal.append(spans, self.journal.size + len(entries), received_at)
            self.note([])
        if entries:
            self.note(records := self.journal.append(entries, received_at))
            remaining = iter(records)
            for commit in commits:
                commit.records = list(islice(remaining, len(commit.entries)))
        else:
            self.journal.check_in_place()

    def _new_spans(self, batch: Batch) -> Collection[int]:
        new = self._resends.admit(batch.span_ids, batch.digests)
        if erased := self.journal.history.erased_ids:
            return [i for i in new if (batch.trace_ids[i], batch.span_ids[i]) not in erased]
        return new

    def _flush(self, flush: Flush | None, sealed: Seal | None = None) -> None:
        tables, progress = {}, {}
        if flush and flush.size_bytes:
            result = flush.seal()
            if not sealed:
                self.append(encode(draft_of("seal", result.seal)))
            elif sealed != result.seal:
                raise SealspanError(f"{log_path(self.layout.wal, flush.number)} no longer matches its seal")
            tables, progress = {"spans": result.spans, "leaves": result.leaves}, {"flush": flush.number}
        with self.writing:
            parts = self._unflushed_records.take_all()
            if not self._wal:
                self.unflushed_since = None
        if parts:
            tables["records"] = records = pa.Table.from_struct_array(pa.concat_arrays(parts))
            progress["records"] = records["seq"][-1].as_py() + 1
            if not sealed:
                progress["sealed_through"] = progress["records"]
        if tables:
            self.lake.add(tables, **progress)  # type: ignore[arg-type]
        if flush:
            durable.remove(log_path(self.layout.wal, flush.number))

    def _recover_logs(self, journal_size: int) -> list[Flush]:
        durable.make_directory(self.layout.wal)
        flushes = []
        for number, path in logs_in(self.layout.wal).items():
            if number <= self.lake.manifest.flush:
                durable.remove(path)
            else:
                flushes.append(recover_log(path, self.digest_key, journal_size))
        return flushes

    def _catch_up(self, flushes: list[Flush]) -> None:
        """Bring the lake level with the journal and the write-ahead logs."""
        sealed, unlisted = self._seals_after(self.lake.manifest.flush), self.lake.unlisted()
        if lost := sealed.keys() - {flush.number for flush in flushes}:
            if unlisted:
                raise SealspanError(f"the manifest in {self.lake.path} is older than the files beside it: restore it")
            log.warning("the spans of %d sealed flushes are not in the lake", len(lost))
        self.lake.delete(unlisted)
        self._next_flush = max([self.lake.manifest.flush, *sealed, *(flush.number for flush in flushes)]) + 1

        for rows in record_tables(self.reader().records(self.lake.manifest.records)):
            self.lake.add({"records": rows}, records=rows["seq"][-1].as_py() + 1)
        self.note(self.journal.note_set_aside())
        for flush in flushes:
            self._flush(flush, sealed.get(flush.number))
        self._flush(None)
        if lost:
            self.lake.add({}, flush=self._next_flush - 1)

    def _seals_after(self, flush: int) -> dict[int, Seal]:
        records = self.reader().records(self.lake.manifest.sealed_through)
        seals = (body_of(record, Seal) for record in records if record.kind == "seal")
        return {seal.flush: seal for seal in seals if seal.flush > flush}


def _audit(layout: Layout, config: Config, promised: Sequence[Checkpoint]) -> Audit:
    """Check the journal, and that it extends each checkpoint that others may have seen."""
    if not disk.exists(layout.journal):
        if promised or disk.exists(layout.lake) or disk.exists(layout.wal):
            raise SealspanError(f"{layout.journal} is missing from a store that has been used: restore it")
        signer = keys.signer_for_new_journal(config.signing_key_path(layout), config.journal.origin)
        create_journal(layout.journal, signer)
    audit = audit_for_writing(layout.journal, [checkpoint.size for checkpoint in promised])
    for checkpoint in promised:
        audit.check_against(checkpoint)
    if config.journal.origin not in (None, audit.checkpoint.origin):
        raise SealspanError(
            f"this journal's origin is {audit.checkpoint.origin!r}, and journal.origin cannot change it"
        )
    return audit
