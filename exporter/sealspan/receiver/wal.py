"""Holds acknowledged spans until they are in the lake: one file for each flush.

A file is a header, then one frame for each commit. Both carry an HMAC, because recovery
seals what it reads here, and must not sign what somebody else put on the disk.
"""

import hmac
import os
import struct
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from sealspan import disk, durable
from sealspan.errors import SealspanError
from sealspan.lake.flush import Flush
from sealspan_processors.batch import Batch
from sealspan_processors.span import decode_lines

_FILE_MAGIC = b"sealspan wal v1\n"
_HEADER = struct.Struct(">16s32s32s")  # magic, the flush's key, HMAC
_FRAME_MAGIC = b"\0frm"  # Span lines hold no NUL, so frames can be found after a damaged one.
_FRAME = struct.Struct(">4sQQQ32s")  # magic, length, journal size, arrival time, HMAC


class DamagedLogError(SealspanError):
    pass


class _Frame(NamedTuple):
    lines: bytes
    journal_size: int
    received_at: int
    end: int


def log_path(directory: Path, flush: int) -> Path:
    return directory / f"{flush:012d}.wal"


def logs_in(directory: Path) -> dict[int, Path]:
    return {int(path.stem): path for path in disk.matching(directory, "[0-9]*.wal")}


class WriteAheadLog:
    def __init__(self, directory: Path, flush: int, secret: bytes) -> None:
        self.flush, self._secret = Flush(flush, os.urandom(32)), secret
        self._file = durable.SyncedFile(log_path(directory, flush))
        try:
            self._file.append(_HEADER.pack(_FILE_MAGIC, self.flush.key, _mac(secret, self.flush)))
        except OSError:
            self.close()
            raise

    def append(self, spans: Batch, journal_size: int, received_at: int) -> None:
        """Sync the spans, which count once the journal has `journal_size` signed records."""
        mac = _mac(self._secret, self.flush, self._file.size, journal_size, received_at, digests=spans.digests)
        header = _FRAME.pack(_FRAME_MAGIC, spans.size_bytes, journal_size, received_at, mac)
        self._file.append(b"".join([header, *spans.blocks]))
        self._file.uncache()
        self.flush.add(spans, received_at)

    def close(self) -> None:
        self._file.close()


def recover_log(path: Path, secret: bytes, journal_size: int) -> Flush:
    """Read the spans whose commits finished, and cut off the rest before the journal can grow to cover it."""
    content = path.read_bytes()
    if len(content) <= _HEADER.size:
        return Flush(int(path.stem), b"")
    magic, key, mac = _HEADER.unpack_from(content)
    flush, offset = Flush(int(path.stem), key), _HEADER.size
    if magic != _FILE_MAGIC or not hmac.compare_digest(mac, _mac(secret, flush)):
        raise DamagedLogError(
            f"{path} is damaged, or was written under another digest key: restore that key or the file"
        )
    while (frame := _read_frame(content, offset, secret, flush)) and frame.journal_size <= journal_size:
        (spans := Batch()).add(decode_lines(frame.lines))
        flush.add(spans, frame.received_at)
        offset = frame.end
    if not frame:
        _check_nothing_follows(path, content, offset, secret, flush)
    if offset < len(content):
        durable.truncate(path, offset)
    return flush


def _check_nothing_follows(path: Path, content: bytes, offset: int, secret: bytes, flush: Flush) -> None:
    later = offset
    while (later := content.find(_FRAME_MAGIC, later + 1)) >= 0:
        if _read_frame(content, later, secret, flush):
            raise DamagedLogError(f"{path} is damaged at byte {offset}, before spans that were acknowledged")


def _read_frame(content: bytes, offset: int, secret: bytes, flush: Flush) -> _Frame | None:
    start = offset + _FRAME.size
    if start > len(content):
        return None
    magic, length, journal_size, received_at, mac = _FRAME.unpack_from(content, offset)
    if magic != _FRAME_MAGIC or start + length > len(content):
        return None
    lines = content[start : start + length]
    digests = [sha256(line).digest() for line in lines.split(b"\n")[:-1]]
    expected = _mac(secret, flush, offset, journal_size, received_at, digests=digests)
    if not lines.endswith(b"\n") or not hmac.compare_digest(mac, expected):
        return None
    return _Frame(lines, journal_size, received_at, start + length)


def _mac(secret: bytes, flush: Flush, *numbers: int, digests: Sequence[bytes] = ()) -> bytes:
    place = struct.pack(f">{1 + len(numbers)}Q", flush.number, *numbers)
    # The key is derived, so that no digest that redaction shows to readers can pass as one of these.
    return hmac.digest(sha256(_FILE_MAGIC + secret).digest(), b"".join([flush.key, place, *digests]), "sha256")
