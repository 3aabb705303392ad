"""The objects that stand for a journal at one checkpoint. No key or unsigned byte is among them."""

from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from sealspan import durable
from sealspan.journal.chain import check_stretch
from sealspan.journal.reader import JournalReader
from sealspan.layout import Layout


class Upload(NamedTuple):
    path: str
    """Where it belongs in a store."""
    name: str
    read: Callable[[], bytes]


def journal_uploads(layout: Layout, journal: JournalReader) -> Iterator[Upload]:
    """A file that grows, or is erased from, gets a new name, so that no reader sees it change under an index."""
    later = [s.first_seq for s in journal.files.segments(journal.first_seq + 1) if s.first_seq < journal.size]
    for start, stop in pairwise([journal.first_seq, *later, journal.size]):
        path = journal.files.segment_at(start).path
        status = path.stat()
        version = f"{status.st_ino} {status.st_mtime_ns} {stop}".encode()
        yield _upload(layout, path, version, partial(_checked_lines, journal, start, stop))
    for path in (journal.files.start_path, journal.files.erasure_mark_path, *sorted(layout.witnessed.rglob("*"))):
        if path.is_file() and path.suffix != durable.TEMPORARY_SUFFIX:
            content = path.read_bytes()
            yield _upload(layout, path, content, partial(bytes, content))


def _upload(layout: Layout, path: Path, version: bytes, read: Callable[[], bytes]) -> Upload:
    relative = path.relative_to(layout.root)
    name = relative.with_stem(f"{relative.stem}-{sha256(version).hexdigest()[:16]}")
    return Upload(relative.as_posix(), name.as_posix(), read)


def _checked_lines(journal: JournalReader, start: int, stop: int) -> bytes:
    """Damage on the shard's disk must not replace a sound copy."""
    lines = list(journal.lines(start, stop))
    check_stretch(iter(lines), start, stop, None, None)
    return b"".join(lines)
