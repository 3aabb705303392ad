"""Streams committed records from the journals, from where a cursor left off."""

import fcntl
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec

from sealspan import disk, durable
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.evidence.siem.formats import RowFormat
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Record

POLL_SECONDS = 0.25
_RECORDS_AT_ONCE = 10_000


class Position(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The last record that was written out."""

    seq: int
    hash: str


class Cursor:
    """A position in each journal, by origin. With no path it is kept in memory only."""

    def __init__(self, path: Path | None) -> None:
        self._path, self.positions = path, dict[str, Position]()
        if path and disk.exists(path):
            try:
                self.positions = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Position])
            except ValueError:
                raise SealspanError(f"{path} is not a cursor that `sealspan export` wrote") from None

    def move(self, origin: str, record: Record) -> None:
        self.positions[origin] = Position(record.seq, record.hash)
        if self._path:
            durable.write_atomically(self._path, msgspec.json.encode(self.positions) + b"\n")

    def next_in(self, journal: JournalReader) -> int | None:
        """Where to go on from, once it is clear that this is still the history that was exported."""
        if not (position := self.positions.get(journal.checkpoint.origin)):
            return None
        if position.seq + 1 < journal.first_seq:
            raise SealspanError(
                f"records {position.seq + 1} to {journal.first_seq - 1} were pruned before they were exported: "
                "delete the cursor to go on from the oldest that is left"
            )
        record = next(journal.records(position.seq, position.seq + 2), None)
        if not record or position.hash != (record.hash if record.seq == position.seq else record.prev):
            raise CheckFailedError(
                f"record {position.seq} is no longer the one that was exported: the journal was cut short or rewritten"
            )
        return position.seq + 1


class Feed:
    """Rows are flushed before the cursor moves, so a crash can repeat a row but never lose one."""

    def __init__(self, out: BinaryIO, rows: RowFormat, cursor: Cursor, kinds: Collection[str] = ()) -> None:
        self._stopping = False
        self._out, self._rows, self._cursor, self._kinds = out, rows, cursor, kinds

    def write(self, origin: str, records: Iterable[Record]) -> None:
        remaining = iter(records)
        while not self._stopping and (some := list(islice(remaining, _RECORDS_AT_ONCE))):
            wanted = [record for record in some if not self._kinds or record.kind in self._kinds]
            self._out.write("".join(self._rows.row(origin, record) for record in wanted).encode())
            _flush(self._out)
            self._cursor.move(origin, some[-1])

    def catch_up(self, journals: Mapping[Path, range]) -> None:
        """Write each journal's records in the given range, or from its cursor to the end of that range."""
        for path, seqs in journals.items():
            journal = JournalReader(path)
            start = self._cursor.next_in(journal) or seqs.start  # A `--since` that has moved on must leave no gap.
            self.write(journal.checkpoint.origin, journal.records(start, seqs.stop))

    def follow(self, journals: Mapping[Path, range]) -> None:
        while not self._stopping:
            self.catch_up(journals)
            time.sleep(POLL_SECONDS)

    def stop(self) -> None:
        """Finish the rows in hand, and write no more. Safe in a signal handler."""
        self._stopping = True


@contextmanager
def sole_user(cursor_path: Path | None) -> Iterator[None]:
    """Two exports on one cursor, as from a slow cron job, would write every row twice."""
    with cursor_path.with_name(cursor_path.name + ".lock").open("ab") if cursor_path else nullcontext() as lock:
        try:
            if lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SealspanError(f"another export is using the cursor {cursor_path}") from None
        yield


def opened_for_rows(path: Path, *, append: bool) -> AbstractContextManager[BinaryIO]:
    return _appending(path) if append and (disk.is_file(path) or not disk.exists(path)) else durable.output_file(path)


@contextmanager
def _appending(path: Path) -> Iterator[BinaryIO]:
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        if (size := file.tell()) and os.pread(file.fileno(), 1, size - 1) != b"\n":
            file.write(b"\n")  # A row that a crash cut short must not spoil the next.
        yield file


def _flush(out: BinaryIO) -> None:
    out.flush()
    try:
        descriptor = out.fileno()
    except OSError:
        return
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        durable.sync_data(descriptor)
