"""Reads OTLP trace requests from files: the Collector file exporter's output, or single requests."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import NamedTuple, cast

from sealspan.config.store import ReceiverConfig
from sealspan.receiver.frames import FRAME_START, ZSTD_MAGIC, Frames
from sealspan_processors.decode import Request, decode_request
from sealspan_processors.errors import MalformedRequestError
from sealspan_processors.otlp_json import decode_json_request

_GZIP_MAGIC = b"\x1f\x8b"
_UTF8_MARK = b"\xef\xbb\xbf"
_REQUEST_START = re.compile(rb'(?=\{\s*"resource(?:Spans|Logs|Metrics)")')
_READ_ERRORS = (EOFError, zlib.error, zstd.ZstdError, OSError)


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
            if (start := file.peek(4)).startswith(_GZIP_MAGIC):
                stream = cast(BufferedReader, stack.enter_context(gzip.GzipFile(fileobj=file)))
            elif start.startswith(ZSTD_MAGIC):
                stream = cast(BufferedReader, stack.enter_context(zstd.ZstdFile(file)))
            for item in _requests(path, stream, limit):
                yield item
                if file.seekable():
                    progress(file.tell())
    except _READ_ERRORS as error:
        yield FileRequest(str(path), problem=_why_unreadable(error))


def _why_unreadable(error: Exception) -> str:
    """Only the system's errors have a `strerror`."""
    return getattr(error, "strerror", None) or "the compressed data is cut short or damaged"


def _requests(path: Path, stream: BufferedReader, limit: int) -> Iterator[FileRequest]:
    start = stream.peek(64)
    named_protobuf = {".pb", ".binpb"} & {suffix.lower() for suffix in path.suffixes[-2:]}
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        yield FileRequest(str(path), problem="it is UTF-16 text: save it as UTF-8")
    elif FRAME_START.match(start):
        yield from _framed(path, stream, limit)
    elif named_protobuf or (start.startswith(b"\n") and any(byte < 0x09 or byte == 0x12 for byte in start[:64])):
        yield _decoded(str(path), stream.read(limit + 1), decode_request, limit)
    else:
        yield from _json(path, stream, limit)


def _framed(path: Path, stream: BufferedReader, limit: int) -> Iterator[FileRequest]:
    for number, frame in enumerate(Frames(stream, lambda body: _from_frame(body, limit), limit), 1):
        yield FileRequest(f"{path}, request {number}", *frame)


def _from_frame(body: bytes, limit: int) -> Request:
    if body.startswith(ZSTD_MAGIC):
        try:
            body = zstd.ZstdFile(BytesIO(body)).read(limit + 1)
        except _READ_ERRORS as error:
            raise MalformedRequestError(_why_unreadable(error)) from None
    if len(body) > limit:
        raise MalformedRequestError(_too_large(limit))
    return _from_json(body) if body.startswith(b"{") else decode_request(body)


def _json(path: Path, stream: BufferedReader, limit: int) -> Iterator[FileRequest]:
    """Requests one to a line, or spread over lines as a formatter leaves them."""
    gathered, first_line = bytearray(), 1
    number, damage = 0, None
    try:
        for number, line in enumerate(_lines(stream, limit), 1):
            if gathered and _opens_request(line, gathered):
                yield from _run_together(f"{path}:{first_line}", bytes(gathered), limit)
                gathered.clear()
            if not gathered:
                first_line = number
            if len(gathered) <= limit and (gathered or line.strip()):
                gathered += line
    except _READ_ERRORS as error:
        damage = FileRequest(f"{path}:{number + 1}", problem=_why_unreadable(error))
    if gathered:
        yield from _run_together(f"{path}:{first_line}", bytes(gathered), limit)
    if damage:
        yield damage
    elif not gathered:
        yield FileRequest(str(path), problem="the file is empty")


def _run_together(place: str, text: bytes, limit: int) -> Iterator[FileRequest]:
    """A Collector that was killed appends to a line that it had not ended, and so does `cat`."""
    if (whole := _decoded(place, text, _from_json, limit)).problem and len(text) <= limit:
        *before, last = [part for part in _REQUEST_START.split(text) if part.strip()]
        if before and (appended := _decoded(place, last, _from_json, limit)).request:
            yield from (_decoded(place, part.removesuffix(_UTF8_MARK), _from_json, limit) for part in before)
            whole = appended
    yield whole


def _lines(stream: BufferedReader, limit: int) -> Iterator[bytes]:
    while line := stream.readline(limit + 1):
        rest = line
        while len(rest) > limit and not rest.endswith(b"\n"):
            rest = stream.readline(limit + 1)
        yield line.removeprefix(_UTF8_MARK)


def _opens_request(line: bytes, before: bytearray) -> bool:
    """Inside a JSON document, only a comma or a closing bracket can follow a closed object."""
    if _REQUEST_START.match(line.lstrip()):
        return True
    return before[-256:].rstrip().endswith(b"}") and line.lstrip()[:1] not in (b"", b",", b"]", b"}")


def _from_json(body: bytes) -> Request:
    if not re.search(rb'"resource(?:Spans|Logs|Metrics|_spans)"', body) and body.strip() != b"{}":
        raise MalformedRequestError("this is not an OTLP trace request: it has no resourceSpans")
    return decode_json_request(body)


def _decoded(place: str, body: bytes, decode: Callable[[bytes], Request], limit: int) -> FileRequest:
    if len(body) > limit:
        return FileRequest(place, problem=_too_large(limit))
    try:
        return FileRequest(place, decode(body))
    except MalformedRequestError as error:
        return FileRequest(place, problem=_with_line(str(error), body))


def _too_large(limit: int) -> str:
    return f"the request is larger than {limit >> 20} MiB"


def _with_line(problem: str, body: bytes) -> str:
    """The JSON parser counts bytes, and people count lines."""
    if not (at := re.search(r"\(byte (\d+)\)", problem)) or not (lines := body.count(b"\n", 0, int(at[1]))):
        return problem
    return problem.replace(at[0], f"(line {lines + 1} of the request)")
