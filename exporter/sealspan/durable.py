"""File operations that hold after a power cut, and keep files private."""

import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from sealspan import disk

TEMPORARY_SUFFIX = ".tmp"
sync_data = getattr(os, "fdatasync", os.fsync)
_UNCACHED_AT_ONCE = 1 << 17


def make_directory(path: Path, *, private: bool = True) -> None:
    """Create `path` and its parents: for the owner alone, or as open to the group as the parent is."""
    if disk.is_dir(path):
        return
    make_directory(path.parent, private=private)
    path.mkdir(mode=0o700 if private else stat.S_IMODE(path.parent.stat().st_mode) & 0o750, exist_ok=True)
    sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, private: bool = False, temporary: Path | None = None) -> Iterator[BinaryIO]:
    """Write a file that appears whole and synced, or not at all."""
    temporary = temporary or path.with_name(path.name + TEMPORARY_SUFFIX)
    temporary.unlink(missing_ok=True)
    mode = 0o600 if private else _mode_for_file_in(path.parent)
    try:
        with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    sync_directory(path.parent)


def unused_name_beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")


def output_file(path: Path) -> AbstractContextManager[BinaryIO]:
    """Write where a user said. A pipe, a device or a link is written to, not replaced."""
    if path.is_symlink() or (disk.exists(path) and not disk.is_file(path)):
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")
    return replacing(path, private=True, temporary=unused_name_beside(path))


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(data)


def truncate(path: Path, size: int) -> None:
    with path.open("r+b") as file:
        file.truncate(size)
        os.fsync(file.fileno())


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    sync_directory(path.parent)


class SyncedFile:
    """A file held open, in which each write is on disk, under its name, when the call returns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, _mode_for_file_in(path.parent))
        try:
            sync_directory(path.parent)
            self._opened = os.fstat(self._descriptor)
        except OSError:
            self.close()
            raise
        self.size = self._opened.st_size
        self._uncached = 0

    def append(self, data: bytes) -> None:
        self.write_at(self.size, data)

    def write_at(self, offset: int, data: bytes) -> None:
        self.check()
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(self._descriptor, rest, offset + len(data) - len(rest)) :]
        self.size = max(self.size, offset + len(data))
        sync_data(self._descriptor)

    def uncache(self) -> None:
        """For a file that will not be read: the next write can then reuse its pages, which is quicker than new ones."""
        if self.size - self._uncached >= _UNCACHED_AT_ONCE and hasattr(os, "posix_fadvise"):
            self._uncached = self.size - self.size % mmap.PAGESIZE  # The next append would read a part page back.
            os.posix_fadvise(self._descriptor, 0, self._uncached, os.POSIX_FADV_DONTNEED)

    def check(self) -> None:
        """Fail if the name no longer leads to what was written: writes to a deleted file succeed."""
        named = self.path.stat()
        if not os.path.samestat(named, self._opened) or named.st_size != self.size:
            raise OSError(f"{self.path} was replaced or changed by something else")

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


def _mode_for_file_in(directory: Path) -> int:
    # Opening a directory to a group, as for analysts, then holds for its new files too.
    return 0o600 | (directory.stat().st_mode & 0o040)
