"""The objects that stand for a store at one checkpoint. No key or unsigned byte is among them."""

from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from sealspan import disk, durable
from sealspan.journal.chain import check_stretch
from sealspan.journal.housekeeping import Seal, body_of
from sealspan.journal.reader import JournalReader
from sealspan.lake.manifest import TABLES, LakeFile, Manifest, empty_file
from sealspan.lake.writer import read_file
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
    for path in (journal.files.start_path, journal.files.erasure_mark_path, *disk.files_under(layout.witnessed)):
        if disk.is_file(path) and path.suffix != durable.TEMPORARY_SUFFIX:
            content = path.read_bytes()
            yield _upload(layout, path, content, partial(bytes, content))


def lake_uploads(layout: Layout, manifest: Manifest) -> Iterator[Upload]:
    for path in map(empty_file, TABLES):
        yield Upload(f"lake/{path}", f"lake/{path}", (layout.lake / path).read_bytes)
    for file in manifest.files:
        yield Upload(f"lake/{file.path}", f"lake/{file.path}", partial(_checked_rows, layout.lake, file))


def awaits_spans(journal: JournalReader, manifest: Manifest) -> bool:
    """A flush journals its seal first. Published without its spans, the seal would show them as removed."""
    seals = (body_of(record, Seal) for record in journal.records(manifest.records) if record.kind == "seal")
    return any(seal.flush > manifest.flush for seal in seals)


def _upload(layout: Layout, path: Path, version: bytes, read: Callable[[], bytes]) -> Upload:
    relative = path.relative_to(layout.root)
    name = relative.with_stem(f"{relative.stem}-{sha256(version).hexdigest()[:16]}")
    return Upload(relative.as_posix(), name.as_posix(), read)


def _checked_lines(journal: JournalReader, start: int, stop: int) -> bytes:
    """Damage on the shard's disk must not replace a sound copy."""
    lines = list(journal.lines(start, stop))
    check_stretch(iter(lines), start, stop, None, None)
    return b"".join(lines)


def _checked_rows(lake: Path, file: LakeFile) -> bytes:
    """A lake file is sent once, and a damaged one would stop queries of the whole fleet."""
    read_file(lake, file)
    return (lake / file.path).read_bytes()
