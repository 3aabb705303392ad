"""Splits the file exporter's output with `format: proto` or `compression`, where each request follows its length.

A Collector that is killed can leave half a request, and append to it once it is back, so lengths are checked.
"""

import re
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import NamedTuple

from sealspan_processors.decode import Request
from sealspan_processors.errors import MalformedRequestError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
FRAME_START = re.compile(rb"[\x00-\x04](?=...(?:\n|\{|%b))" % re.escape(ZSTD_MAGIC), re.DOTALL)
_LENGTH_BYTES = 4
_START_BYTES = _LENGTH_BYTES + len(ZSTD_MAGIC)
_READ_AT_ONCE = 1 << 16
_CUT_SHORT = "the request is cut short"


class Frame(NamedTuple):
    request: Request | None = None
    problem: str | None = None


class Frames:
    def __init__(self, stream: BufferedReader, decode: Callable[[bytes], Request], limit: int) -> None:
        self._stream, self._decode, self._limit = stream, decode, limit
        self._held, self._held_from = bytearray(), 0
        self._read_error: Exception | None = None

    def __iter__(self) -> Iterator[Frame]:
        offset = 0
        while self._bytes(offset, 1):
            self._release(offset)
            frame, end = self._frame_at(offset), self._end_of(offset)
            sound_end = end if end and self._is_sure_boundary(end) else None
            if not (frame.request and sound_end):
                resumed = self._next_request(offset + 1, end if frame.request else sound_end)
                if resumed != end:
                    cause = _CUT_SHORT if end else frame.problem
                    frame, end = Frame(problem=f"{cause}, so bytes {offset} to {resumed - 1} were left out"), resumed
            yield frame
            assert end
            offset = end
        if self._read_error:
            raise self._read_error

    def _frame_at(self, offset: int) -> Frame:
        if not (end := self._end_of(offset)):
            starts = FRAME_START.match(self._bytes(offset, _START_BYTES))
            return Frame(problem=_CUT_SHORT if starts else "no request starts here")
        try:
            return Frame(self._decode(self._bytes(offset + _LENGTH_BYTES, end - offset - _LENGTH_BYTES)))
        except MalformedRequestError as error:
            return Frame(problem=str(error))

    def _end_of(self, offset: int) -> int | None:
        """Where the frame ends, if it looks like one and the file is that long."""
        start = self._bytes(offset, _START_BYTES)
        length = int.from_bytes(start[:_LENGTH_BYTES])
        end = offset + _LENGTH_BYTES + length
        return (
            end if length and (length <= self._limit or FRAME_START.match(start)) and self._bytes(end - 1, 1) else None
        )

    def _is_boundary(self, offset: int) -> bool:
        return not (start := self._bytes(offset, _START_BYTES)) or bool(FRAME_START.match(start))

    def _is_sure_boundary(self, offset: int) -> bool:
        """The middle of a length, with the request after it, often looks like the start of one."""
        return not self._bytes(offset, 1) or bool((end := self._end_of(offset)) and self._is_boundary(end))

    def _next_request(self, offset: int, stop: int | None) -> int:
        """Where the next whole request starts, or else `stop` or the end of the file."""
        while offset != stop and (part := self._bytes(offset, _READ_AT_ONCE + _START_BYTES)):
            searched = min(len(part), _READ_AT_ONCE, stop - offset if stop else _READ_AT_ONCE)
            for start in (offset + found.start() for found in FRAME_START.finditer(part) if found.start() < searched):
                end = self._end_of(start)
                if end and self._is_boundary(end) and self._frame_at(start).request:
                    return start
            self._release(offset := offset + searched)
        return offset

    def _bytes(self, offset: int, size: int) -> bytes:
        start = offset - self._held_from
        try:
            while (
                len(self._held) < start + size and not self._read_error and (part := self._stream.read1(_READ_AT_ONCE))
            ):
                self._held += part
        except Exception as error:  # What was read before it still counts.
            self._read_error = error
        return bytes(memoryview(self._held)[start : start + size])

    def _release(self, offset: int) -> None:
        del self._held[: offset - self._held_from]
        self._held_from = offset
