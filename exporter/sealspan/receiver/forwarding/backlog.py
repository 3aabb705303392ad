"""The spans in the lake that have not been forwarded, and the cursor that survives restarts."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from sealspan import disk, durable
from sealspan.errors import SealspanError
from sealspan.lake.manifest import LakeFile, Manifest, manifest_path, pinned, read_manifest
from sealspan.lake.writer import read_file
from sealspan.layout import Layout

# Spans go out in this order, which neither compaction nor erasure changes.
_ORDER = ("flush", "trace_id", "span_id", "digest")
Position = tuple[int, str, str, int]


class _Cursor(msgspec.Struct, frozen=True):
    sent: Position
    """Every span up to and including this place has been dealt with."""
    counted_through: int
    waiting: int = 0
    """How many spans came after that place when the lake ended at the flush `counted_through`."""


class Backlog:
    def __init__(self, layout: Layout) -> None:
        self._lake, self._path = layout.lake, layout.root / "forwarded.json"
        self._counted_version: tuple[int, ...] = ()
        if disk.exists(self._path):
            self._cursor = _load(self._path)
        else:  # What the store held before forwarding was switched on stays where it is.
            flush = read_manifest(self._lake).flush
            self._save(_Cursor(_after(flush), flush))

    @property
    def waiting(self) -> int:
        return self._cursor.waiting

    def recount(self) -> int:
        """Catch up with the lake. Return how many waiting spans have left it since the last count."""
        status = manifest_path(self._lake).stat()
        if (version := (status.st_ino, status.st_size, status.st_mtime_ns)) == self._counted_version:
            return 0
        with pinned(self._lake) as manifest:
            counts = list(map(self._count, self._files(manifest)))
        lost = max(self.waiting - sum(known for known, _ in counts), 0)
        self._save(replace(self._cursor, counted_through=manifest.flush, waiting=sum(total for _, total in counts)))
        self._counted_version = version
        return lost

    def next_rows(self) -> pa.Table | None:
        """The next of the counted spans, in order: at most one file's worth."""
        if not self.waiting:
            return None
        with pinned(self._lake) as manifest:
            for file in self._files(manifest):
                if rows := self._counted(self._unsent(read_file(self._lake, file))):
                    return rows.sort_by([(column, "ascending") for column in _ORDER])
        return None

    def pass_over(self, rows: pa.Table) -> None:
        """Note that the first rows of the backlog have been dealt with."""
        waiting = self.waiting - len(rows)
        last = tuple(rows[column][-1].as_py() for column in _ORDER)
        sent = last if waiting else _after(self._cursor.counted_through)
        self._save(replace(self._cursor, sent=sent, waiting=waiting))

    def _files(self, manifest: Manifest) -> Iterator[LakeFile]:
        return (file for file in manifest.of("spans") if file.last >= self._cursor.sent[0])

    def _count(self, file: LakeFile) -> tuple[int, int]:
        """How many of the file's unsent spans were in the last count, and how many there are in all."""
        if file.first > self._cursor.counted_through:
            return 0, file.rows
        if self._cursor.sent[0] < file.first and file.last <= self._cursor.counted_through:
            return file.rows, file.rows
        unsent = self._unsent(read_file(self._lake, file, _ORDER))
        return len(self._counted(unsent)), len(unsent)

    def _counted(self, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.field("flush") <= self._cursor.counted_through)

    def _unsent(self, rows: pa.Table) -> pa.Table:
        later = pc.scalar(False)
        for column, value in reversed(list(zip(_ORDER, self._cursor.sent, strict=True))):
            later = (pc.field(column) > value) | ((pc.field(column) == value) & later)
        return rows.filter(later)

    def _save(self, cursor: _Cursor) -> None:
        durable.write_atomically(self._path, msgspec.json.encode(cursor) + b"\n")
        self._cursor = cursor


def _after(flush: int) -> Position:
    return flush + 1, "", "", 0


def _load(path: Path) -> _Cursor:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Cursor)
    except ValueError:
        raise SealspanError(f"{path} is damaged: remove it to forward only the spans that arrive from now on") from None
