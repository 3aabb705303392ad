"""The list of the lake's live files. Swapping it is the only way that the lake changes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

import msgspec

from sealspan import durable
from sealspan.errors import SealspanError
from sealspan.layout import NoStoreError

LAKE_VERSION = 1
Table = Literal["spans", "records", "leaves"]
TABLES: tuple[Table, ...] = get_args(Table)


class LakeFile(msgspec.Struct, frozen=True):
    table: Table
    path: str
    rows: int
    memory_bytes: int
    level: int
    """How many times its rows have been merged."""
    first: int
    last: int
    """The least and greatest record number (records) or flush number (spans, leaves) in it."""
    oldest: int
    newest: int
    """Arrival times, in Unix microseconds."""


class Manifest(msgspec.Struct, frozen=True):
    version: int
    flush: int = 0
    """The last flush of spans that is in the lake."""
    records: int = 0
    """The journal is copied up to, not including, this record."""
    sealed_through: int = 0
    """Recovery looks from this record on for seals whose spans have not reached the lake."""
    files: tuple[LakeFile, ...] = ()
    """In order of arrival within each table."""
    retired: dict[str, int] = {}
    """Replaced files that readers may still have open, with the Unix second that each was replaced."""

    def of(self, table: Table) -> list[LakeFile]:
        return [file for file in self.files if file.table == table]


def manifest_path(lake: Path) -> Path:
    return lake / "manifest.json"


def empty_file(table: Table) -> str:
    """A file with the table's columns and no rows, so that the views work before there is data."""
    return f"{table}/empty.parquet"


def how_to_repair(file: str) -> str:
    if file.startswith("records/"):
        return "`sealspan rebuild` writes it afresh from the journal"
    return f"copy it from a backup, or give up its rows with `sealspan rebuild --give-up {file}`"


def read_manifest(lake: Path) -> Manifest:
    path = manifest_path(lake)
    try:
        return parse_manifest(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise NoStoreError(lake.parent) from None


def parse_manifest(content: bytes, source: str) -> Manifest:
    try:
        manifest = msgspec.json.decode(content, type=Manifest)
    except ValueError as error:
        raise SealspanError(f"{source} is damaged: {error}") from None
    if manifest.version != LAKE_VERSION:
        raise SealspanError(f"{source} has format version {manifest.version}; this release reads {LAKE_VERSION}")
    return manifest


def write_manifest(lake: Path, manifest: Manifest) -> None:
    durable.write_atomically(manifest_path(lake), msgspec.json.encode(manifest) + b"\n")


@contextmanager
def pinned(lake: Path) -> Iterator[Manifest]:
    """Read the manifest, and keep compaction from deleting its files until the block ends."""
    read_manifest(lake)
    with locked(lake, fcntl.LOCK_SH):
        yield read_manifest(lake)


def is_pinned(lake: Path) -> bool:
    try:
        with locked(lake, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


@contextmanager
def locked(directory: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
