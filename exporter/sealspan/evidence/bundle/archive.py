"""The zip around a bundle: a list of every member's digest, and limits. Nothing is ever unpacked to disk."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from itertools import batched
from pathlib import Path
from typing import BinaryIO

from sealspan.errors import CheckFailedError, SealspanError

SUMS = "SHA256SUMS"
MAX_READ_BYTES = 4 << 20
"""The most for the zip's directory, and for a member that is read whole."""
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 64 << 20

_SUM_LINE = re.compile(rb"([0-9a-f]{64})  ([!-~]{1,200})\n")
_CHUNK_BYTES = 1 << 16
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError, RuntimeError)


class NotABundleError(SealspanError):
    """The file is refused before any evidence in it is looked at."""


class OversizeError(NotABundleError):
    pass


class AlteredBundleError(CheckFailedError):
    pass


class ArchiveWriter:
    def __init__(self, file: BinaryIO, *, compress: bool = True) -> None:
        self._zip = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED, True, 1)
        self._digests: dict[str, str] = {}

    def add(self, name: str, lines: Iterable[bytes]) -> None:
        digest = sha256()
        with self._zip.open(name, "w", force_zip64=True) as member:
            for chunk in map(b"".join, batched(lines, 64, strict=False)):
                digest.update(chunk)
                member.write(chunk)
        self._digests[name] = digest.hexdigest()

    def finish(self) -> None:
        self.add(SUMS, [f"{digest}  {name}\n".encode() for name, digest in sorted(self._digests.items())])

    def close(self) -> None:
        self._zip.close()


class _BoundedFile(io.BufferedReader):
    def read(self, size: int | None = -1) -> bytes:
        # zipfile reads the directory in one call, and then makes an object of each entry.
        if size is not None and size > MAX_READ_BYTES:
            raise OversizeError(f"its list of members is larger than {MAX_READ_BYTES >> 20} MiB")
        return super().read(size)


class Archive:
    """A member that has been read to its end has matched its digest."""

    def __init__(self, members: zipfile.ZipFile) -> None:
        self._zip = members
        names = Counter(members.namelist())
        if repeated := [name for name, count in names.items() if count > 1]:
            raise AlteredBundleError(f"the member {repeated[0][:200]!r} is there more than once")
        if SUMS not in names:
            raise AlteredBundleError(f"the member {SUMS} is missing: this zip is not a bundle, or was altered")
        self._digests: dict[str, bytes] = {}
        listed = [_SUM_LINE.fullmatch(line) for line in io.BytesIO(self.read(SUMS))]
        self._digests = {found[2].decode(): found[1] for found in listed if found}
        if len(self._digests) != len(listed) or SUMS in self._digests or list(self._digests) != sorted(self._digests):
            raise AlteredBundleError(f"{SUMS} is not a sorted list of the other members' digests")
        _check_same(self._digests, names.keys() - {SUMS})

    def __contains__(self, name: str) -> bool:
        return name in self._digests

    def check_members(self, expected: Iterable[str]) -> None:
        _check_same(expected, self._digests)

    def read(self, name: str) -> bytes:
        if self._info(name).file_size > MAX_READ_BYTES:
            raise OversizeError(f"{name} is larger than {MAX_READ_BYTES >> 20} MiB")
        return b"".join(self.lines(name, MAX_READ_BYTES + 1))

    def lines(self, name: str, max_line_bytes: int) -> Iterator[bytes]:
        digest = sha256()
        try:
            with io.BufferedReader(self._zip.open(self._info(name)), _CHUNK_BYTES) as member:  # type: ignore[type-var]
                for line in iter(partial(_read_line, member, max_line_bytes), b""):
                    digest.update(line)
                    yield line
        except (*_ZIP_ERRORS, OSError):
            raise AlteredBundleError(f"{name} is damaged: it cannot be read from the zip") from None
        if name != SUMS and digest.hexdigest().encode() != self._digests[name]:
            raise AlteredBundleError(f"{name} was changed: it does not match its digest in {SUMS}")

    def _info(self, name: str) -> zipfile.ZipInfo:
        try:
            return self._zip.getinfo(name)
        except KeyError:
            raise AlteredBundleError(f"the member {name} is missing") from None


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with _BoundedFile(io.FileIO(path)) as file:
        try:
            members = zipfile.ZipFile(file)
        except (*_ZIP_ERRORS, OSError):
            raise NotABundleError("it is not a zip file, or is cut short") from None
        # zipfile never gives more of a member than its stated size, so the stated sizes bound the work.
        expanded = sum(member.file_size for member in members.infolist())
        if expanded > FREE_EXPANSION_BYTES + MAX_EXPANSION * path.stat().st_size:
            raise OversizeError(f"it would expand to {expanded >> 20} MiB, over {MAX_EXPANSION} times its size")
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members.infolist()):
            raise NotABundleError("it uses a compression method other than deflate")
        if any(member.flag_bits & 1 for member in members.infolist()):
            raise NotABundleError("it is encrypted")
        yield Archive(members)


def _read_line(member: BinaryIO, limit: int) -> bytes:
    if len(line := member.readline(limit)) == limit and not line.endswith(b"\n"):
        raise AlteredBundleError(f"a line is longer than the {limit} bytes that its member allows")
    return line


def _check_same(expected: Iterable[str], found: Iterable[str]) -> None:
    if missing := sorted(set(expected) - set(found)):
        raise AlteredBundleError(f"the member {missing[0]} is missing")
    if extra := sorted(set(found) - set(expected)):
        raise AlteredBundleError(f"the member {extra[0][:200]!r} does not belong in this bundle")
