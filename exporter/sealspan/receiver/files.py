"""Reads OTLP trace requests from files: the Collector file exporter's output, or single requests."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

from sealspan.config.store import ReceiverConfig
from sealspan_processors.decode import Request, decode_request
from sealspan_processors.errors import MalformedRequestError
from sealspan_processors.otlp_json import decode_json_request

_GZIP_MAGIC = b"\x1f\x8b"
_UTF8_MARK = b"\xef\xbb\xbf"
_ONE_LINE_REQUEST = re.compile(rb'\s*\{\s*"resource(?:Spans|Logs|Metrics)"')
_LENGTH_BYTES = 4
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
_GZIP_PROBLEM = "the gzip data is cut short or damaged"


class FileRequest(NamedTuple):
    """A request from a file, or why that part of the file could not be read."""

    place: str
    request: Request | None = None
    problem: str | None = None


def read_requests(
    path: Path,
    limit: int = ReceiverConfig().max_request_bytes,
    progress: Callable[[int], None] = lambda position: None,
) -> Iterator[FileRequest]:
    """Yield each request in the file. `progress` is told how many of the file's bytes have been read."""
    try:
        with ExitStack() as stack:
            file = stream = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(_GZIP_MAGIC):
                stream = cast(BufferedReader, stack.enter_context(gzip.GzipFile(fileobj=file)))
            for item in _requests(path, stream, limit):
                yield item
                if file.seekable():
                    progress(file.tell())
    except _GZIP_ERRORS:
        yield FileRequest(str(path), problem=_GZIP_PROBLEM)
    except OSError as error:
        yield FileRequest(str(path), problem=error.strerror or "it cannot be read")


def _requests(path: Path, stream: BufferedReader, limit: int) -> Iterator[FileRequest]:
    start = stream.peek(64)
    named_protobuf = {".pb", ".binpb"} & {suffix.lower() for suffix in path.suffixes[-2:]}
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        yield FileRequest(str(path), problem="it is UTF-16 text: save it as UTF-8")
    elif start[:1] and start[0] <= 0x04 and start[4:5] in (b"\n", b"{"):
        yield from _framed(path, stream, limit)
    elif named_protobuf or (start.startswith(b"\n") and any(byte < 0x09 or byte == 0x12 for byte in start[:64])):
        yield _decoded(str(path), stream.read(limit + 1), decode_request, limit)
    else:
        yield from _json(path, stream, limit)


def _framed(path: Path, stream: BufferedReader, limit: int) -> Iterator[FileRequest]:
    """The file exporter's `format: proto`: each request follows its length."""
    number = 0
    while header := stream.read(_LENGTH_BYTES):
        number += 1
        place, length = f"{path}, request {number}", int.from_bytes(header)
        body = stream.read(min(length, limit + 1))
        if len(header) < _LENGTH_BYTES or len(body) < min(length, limit + 1):
            yield FileRequest(place, problem="the file is cut short")
            return
        yield _decoded(place, body, _from_json if body.startswith(b"{") else decode_request, limit)
        if length > len(body):
            stream.seek(length - len(body), os.SEEK_CUR)


def _json(path: Path, stream: BufferedReader, limit: int) -> Iterator[FileRequest]:
    """Requests one to a line, or spread over lines as a formatter leaves them."""
    gathered, first_line = bytearray(), 1
    number, damage = 0, None
    try:
        for number, line in enumerate(_lines(stream, limit), 1):
            if gathered and _opens_request(line, gathered):
                yield _decoded(f"{path}:{first_line}", bytes(gathered), _from_json, limit)
                gathered.clear()
            if not gathered:
                first_line = number
            if len(gathered) <= limit and (gathered or line.strip()):
                gathered += line
    except _GZIP_ERRORS:
        damage = FileRequest(f"{path}:{number + 1}", problem=_GZIP_PROBLEM)
    if gathered:
        yield _decoded(f"{path}:{first_line}", bytes(gathered), _from_json, limit)
    if damage:
        yield damage
    elif not gathered:
        yield FileRequest(str(path), problem="the file is empty")


def _lines(stream: BufferedReader, limit: int) -> Iterator[bytes]:
    while line := stream.readline(limit + 1):
        rest = line
        while len(rest) > limit and not rest.endswith(b"\n"):
            rest = stream.readline(limit + 1)
        yield line.removeprefix(_UTF8_MARK)


def _opens_request(line: bytes, before: bytearray) -> bool:
    """Inside a JSON document, only a comma or a closing bracket can follow a closed object."""
    if _ONE_LINE_REQUEST.match(line):
        return True
    return before[-256:].rstrip().endswith(b"}") and line.lstrip()[:1] not in (b"", b",", b"]", b"}")


def _from_json(body: bytes) -> Request:
    if not re.search(rb'"resource(?:Spans|Logs|Metrics|_spans)"', body) and body.strip() != b"{}":
        raise MalformedRequestError("this is not an OTLP trace request: it has no resourceSpans")
    return decode_json_request(body)


def _decoded(place: str, body: bytes, decode: Callable[[bytes], Request], limit: int) -> FileRequest:
    if len(body) > limit:
        return FileRequest(place, problem=f"the request is larger than {limit >> 20} MiB")
    try:
        return FileRequest(place, decode(body))
    except MalformedRequestError as error:
        return FileRequest(place, problem=_with_line(str(error), body))


def _with_line(problem: str, body: bytes) -> str:
    """The JSON parser counts bytes, and people count lines."""
    if not (at := re.search(r"\(byte (\d+)\)", problem)) or not (lines := body.count(b"\n", 0, int(at[1]))):
        return problem
    return problem.replace(at[0], f"(line {lines + 1} of the request)")
