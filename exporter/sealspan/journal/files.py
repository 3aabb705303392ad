"""The files of a journal directory, and reading them safely beside a live writer."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from sealspan import disk, durable
from sealspan.errors import CheckFailedError
from sealspan.journal.chain import Stretch, check_stretch
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.housekeeping import Prune, body_of
from sealspan.journal.note import MalformedNoteError
from sealspan.journal.record import MAX_LINE_BYTES, BadRecordError, Record, parse_line

_SEGMENT_NAME = re.compile(r"[0-9]{16}\.jsonl")


class MissingJournalError(CheckFailedError):
    pass


class _CachedStretch(msgspec.Struct):
    stamp: tuple[int, int, int]
    stretch: Stretch


@dataclass(frozen=True)
class Segment:
    """A file of records, named after its first. Every segment begins at a block boundary."""

    path: Path

    @property
    def first_seq(self) -> int:
        return int(self.path.stem)

    @property
    def index_path(self) -> Path:
        return self.path.parent / "index" / f"{self.path.stem}.json"

    def lines(self, offset: int = 0) -> Iterator[bytes]:
        with self.path.open("rb", buffering=1 << 16) as file:
            file.seek(offset)
            yield from iter(partial(file.readline, MAX_LINE_BYTES), b"")

    def check(self, stop: int, previous: str | None = None, keep: Callable[[Record], bool] | None = None) -> Stretch:
        return check_stretch(self.lines(), self.first_seq, stop, previous, keep)

    def cached(self) -> Stretch | None:
        """What the writer knew of this segment when it closed, unless the file has been touched since."""
        try:
            cache = msgspec.json.decode(self.index_path.read_bytes(), type=_CachedStretch)
        except OSError, ValueError:
            return None
        return cache.stretch if cache.stamp == self._stamp() else None

    def cache(self, stretch: Stretch) -> None:
        durable.make_directory(self.index_path.parent, private=False)
        durable.write_atomically(self.index_path, msgspec.json.encode(_CachedStretch(self._stamp(), stretch)))

    def _stamp(self) -> tuple[int, int, int]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class JournalFiles:
    path: Path

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint"

    @property
    def start_path(self) -> Path:
        """After pruning, a copy of the record that says where the journal begins."""
        return self.path / "start"

    @property
    def erasure_mark_path(self) -> Path:
        """Holds the number of the newest erasure record whose work is finished."""
        return self.path / "erasure"

    @property
    def set_aside(self) -> Path:
        return self.path / "set-aside"

    def segment_at(self, first_seq: int) -> Segment:
        return Segment(self.path / f"{first_seq:016d}.jsonl")

    def segments(self, first_seq: int = 0) -> list[Segment]:
        found = (Segment(path) for path in sorted(self.path.iterdir()) if _SEGMENT_NAME.fullmatch(path.name))
        return [segment for segment in found if segment.first_seq >= first_seq]

    def checkpoint(self) -> Checkpoint:
        """The newest checkpoint, not yet verified."""
        if not disk.is_dir(self.path):
            raise MissingJournalError(f"there is no journal in {self.path.parent}")
        try:
            with self.checkpoint_path.open("rb", buffering=0) as file:
                # The writer overwrites it in place, so one read alone could be half old and half new.
                before, text = None, os.pread(file.fileno(), 4096, 0)
                while text != before:
                    before, text = text, os.pread(file.fileno(), 4096, 0)
            return Checkpoint.parse(text.decode())
        except FileNotFoundError:
            raise MissingJournalError(f"{self.checkpoint_path} is missing: nothing in the journal is signed") from None
        except (MalformedNoteError, UnicodeDecodeError) as error:
            raise MalformedNoteError(f"{self.checkpoint_path} is damaged: {error}") from None

    def durable_checkpoint(self) -> Checkpoint:
        """The newest checkpoint, for handing to others: a power cut can no longer take it back."""
        checkpoint = self.checkpoint()
        with self.checkpoint_path.open("rb") as file:
            if not os.fstatvfs(file.fileno()).f_flag & os.ST_RDONLY:
                os.fsync(file.fileno())
        return checkpoint

    def lifecycle_marks(self) -> list[int]:
        """Changes whenever pruning or erasure touches the files, so that a reader knows to begin again."""
        return [disk.modified_ns(self.start_path), disk.modified_ns(self.erasure_mark_path)]

    def start(self) -> tuple[Record, Prune] | None:
        try:
            record = parse_line(self.start_path.read_bytes())
        except FileNotFoundError:
            return None
        except BadRecordError as error:
            raise BadRecordError(f"{self.start_path} is damaged: {error}") from None
        return record, body_of(record, Prune)
