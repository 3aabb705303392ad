"""Searches everything in a store or a bundle for one value, in each form that it could have been written in."""

import base64
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import re2

from sealspan import disk
from sealspan.errors import SealspanError

MAX_VALUE_BYTES = 8192

_BLOCK_BYTES = 8 << 20
_MIN_ENCODED_LENGTH = 8  # A shorter piece of base64 or hex turns up by chance.
_MIN_LINE_LENGTH = 6
_MAX_LISTINGS = 5
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f", '"': '"', "'": "'", "/": "/", "\\": "\\"}
_SEQUENCE = re.compile(rb'"seq":(\d+)')
_TRACE_ID = re.compile(rb'(?:"trace_id": ?|\[)"([0-9a-f]{32})"')
_SPAN_ID = re.compile(rb'(?:"span_id": ?|\["[0-9a-f]{32}",)"([0-9a-f]{16})"')
_BAD_ZIP = (zipfile.BadZipFile, NotImplementedError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_UNREADABLE = (OSError, EOFError, RuntimeError, pa.ArrowException, *_BAD_ZIP)

Opener = Callable[[], IO[bytes]]


class Sighting(NamedTuple):
    file: str
    place: str
    form: str
    seq: int | None
    trace_id: str | None
    span_id: str | None


class Search:
    """`files` counts what was searched; `problems` names what could not be."""

    def __init__(self, value: str) -> None:
        if not 0 < len(_utf8(value)) <= MAX_VALUE_BYTES:
            raise SealspanError(f"the value to search for must be 1 to {MAX_VALUE_BYTES} bytes long")
        options = re2.Options()
        options.encoding, options.max_mem, options.log_errors = re2.Options.Encoding.LATIN1, 256 << 20, False
        forms = _forms(value) | _forms_of_lines(value)
        self._pattern = "|".join(forms.values())
        self._any = re2.compile(self._pattern.encode(), options)
        self._forms = {name: re2.compile(pattern.encode(), options) for name, pattern in forms.items()}
        self.files = 0
        self.problems: list[str] = []

    def in_store(self, root: Path) -> Iterator[Sighting]:
        def listing() -> dict[str, Opener]:
            return {str(path.relative_to(root)): partial(_open_binary, path) for path in self._files_under(root)}

        return self.in_changing(str(root), listing)

    def in_changing(self, place: str, listing: Callable[[], dict[str, Opener]]) -> Iterator[Sighting]:
        """A live store moves data into new files, so it is listed again until nothing has vanished unread."""
        seen: set[str] = set()
        for _ in range(_MAX_LISTINGS):
            has_vanished, files = False, listing()
            for name in sorted(files.keys() - seen, reverse=True):  # The short-lived wal/ comes first.
                seen.add(name)
                try:
                    yield from self._in_file(name, files[name])
                except FileNotFoundError:
                    has_vanished = True
            if not has_vanished:
                return
        self.problems.append(f"{place}: its files kept changing; search again")

    def in_bundle(self, path: Path) -> Iterator[Sighting]:
        try:
            bundle = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise SealspanError(f"{path} is not a bundle: it is not a zip file, or is cut short") from None
        with bundle:
            for member in bundle.infolist():
                yield from self._in_file(member.filename, partial(bundle.open, member))

    def _files_under(self, root: Path) -> Iterator[Path]:
        def note(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                self.problems.append(f"{error.filename}: {error.strerror}")

        visited = set()
        # Part of a store may be a link to another disk.
        for folder, folders, names in os.walk(root, onerror=note, followlinks=True):
            visited.add(Path(folder).resolve())
            folders[:] = [name for name in folders if Path(folder, name).resolve() not in visited]
            for path in (Path(folder, name) for name in names):
                try:
                    if disk.is_file(path) or not os.path.lexists(path):
                        yield path
                except OSError as error:
                    note(error)

    def _in_file(self, name: str, open_file: Opener) -> Iterator[Sighting]:
        try:
            with open_file() as file:
                is_parquet = file.read(4) == b"PAR1"
                file.seek(0)
                yield from (self._in_parquet if is_parquet else self._in_lines)(name, file)
            self.files += 1
        except FileNotFoundError:
            raise
        except _UNREADABLE as error:
            self.problems.append(f"{name}: {getattr(error, 'strerror', None) or 'it is damaged or unfinished'}")

    def _in_lines(self, name: str, file: IO[bytes]) -> Iterator[Sighting]:
        number = 1
        while block := file.read(_BLOCK_BYTES) + file.readline(8 * _BLOCK_BYTES):
            position = counted = 0
            while position < len(block) and (hit := self._any.search(block, position)):
                start = block.rfind(b"\n", 0, hit.start()) + 1
                position = block.find(b"\n", hit.end()) + 1 or len(block)
                number += block.count(b"\n", counted, start)
                line, counted = block[start:position], start
                seq, trace_id, span_id = (_found(pattern, line) for pattern in (_SEQUENCE, _TRACE_ID, _SPAN_ID))
                yield Sighting(name, f"line {number}", self._form(line), int(seq) if seq else None, trace_id, span_id)
            number += block.count(b"\n", counted)

    def _in_parquet(self, name: str, file: IO[bytes]) -> Iterator[Sighting]:
        for batch in pq.ParquetFile(file).iter_batches(batch_size=4096):
            for column_name, column in zip(batch.schema.names, batch.columns, strict=True):
                if (cells := _as_binary(column)) is None:
                    continue
                for index in pc.indices_nonzero(pc.match_substring_regex(cells, self._pattern)).to_pylist():
                    ids = (_cell(batch, key, index) for key in ("seq", "trace_id", "span_id"))
                    yield Sighting(name, f"column {column_name}", self._form(cells[index].as_py()), *ids)

    def _form(self, content: bytes) -> str:
        return next(name for name, pattern in self._forms.items() if pattern.search(content))


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


def _found(pattern: re.Pattern[bytes], line: bytes) -> str | None:
    return found[1].decode() if (found := pattern.search(line)) else None


def _cell(batch: pa.RecordBatch, column: str, index: int) -> Any:
    return batch.column(column)[index].as_py() if column in batch.schema.names else None


def _as_binary(column: pa.Array) -> pa.Array | None:
    """Numbers and times in their own columns are the receiver's, and hold no sender's text."""
    if pa.types.is_nested(column.type):
        return pa.array([str(cell).encode() for cell in column.to_pylist()], pa.binary())
    return None if pa.types.is_primitive(column.type) else column.cast(pa.large_binary())


def _forms(value: str) -> dict[str, str]:
    """RE2 patterns over bytes, by the name of the form."""
    raw = _utf8(value)
    spellings = {value, unicodedata.normalize("NFC", value)}  # The journal holds NFC.
    forms = {
        "plain": "|".join(_literal(_utf8(spelling)) for spelling in spellings),
        "escaped": "|".join("".join(map(_any_escape, spelling)) for spelling in spellings),
    }
    if value != value.lower():  # As the journal holds a host.
        forms["lower case"] = _literal(_utf8(value.lower()))
    if pieces := [piece for piece in _base64_pieces(raw) if len(piece) >= _MIN_ENCODED_LENGTH]:
        forms["base64"] = "|".join("".join(map(_base64_digit, piece)) for piece in pieces)
    if 2 * len(raw) >= _MIN_ENCODED_LENGTH:
        forms["hex"] = f"(?i:{raw.hex()})"
    return forms


def _forms_of_lines(value: str) -> dict[str, str]:
    """Several lines may be a list of values, or a key of which only a part leaked."""
    lines = {line.strip() for line in value.split("\n")} - {value}
    telling = sorted(line for line in lines if len(line) >= _MIN_LINE_LENGTH and not line.startswith("-----"))
    return {"one line": "|".join(form for line in telling for form in _forms(line).values())} if telling else {}


def _utf8(text: str) -> bytes:
    """As the store holds it, whatever the locale. An argument's bytes that Python could not decode come back."""
    return text.encode(errors="surrogateescape")


def _literal(raw: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in raw)


def _any_escape(character: str) -> str:
    """One character as itself, percent-encoded, or JSON-escaped, each to any depth."""
    raw = _utf8(character)
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    choices = [
        _literal(raw),
        "".join(f"%(?:25)*(?i:{byte:02x})" for byte in raw),
        "".join(rf"\\+u(?i:{unit})" for unit in units),
    ]
    if character in _SHORT_ESCAPES:
        choices.append(r"\\+" + _literal(_SHORT_ESCAPES[character].encode()))
    if character == " ":
        choices.append(r"\+")
    return f"(?:{'|'.join(choices)})"


def _base64_pieces(raw: bytes) -> Iterator[str]:
    """Inside a longer text the value may start at any of three offsets. These digits depend on it alone."""
    for offset in range(3):
        digits = base64.b64encode(bytes(offset) + raw).decode()
        yield digits[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6]


def _base64_digit(digit: str) -> str:
    return {"+": f"(?:-|{_any_escape('+')})", "/": f"(?:_|{_any_escape('/')})"}.get(digit, digit)
