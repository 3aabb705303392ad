"""Looks for files, and raises when it cannot tell.

pathlib's `exists` and `glob` take any error for absence, so a failing disk or a lack of descriptors
would read as a store with no key, or with no log to recover.
"""

import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

_ABSENT = (FileNotFoundError, NotADirectoryError)
_OF_THE_VOLUME = "lost+found"  # Only root can list it.


def exists(path: Path) -> bool:
    return _mode(path) != 0


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path))


def is_dir(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path))


def modified_ns(path: Path) -> int:
    """0 if there is no such file."""
    return path.stat().st_mtime_ns if exists(path) else 0


def matching(folder: Path, pattern: str) -> list[Path]:
    """Sorted. Each part of the pattern matches one level of directories."""
    name, _, below = pattern.partition("/")
    try:
        found = sorted(
            path for path in folder.iterdir() if fnmatchcase(path.name, name) and path.name != _OF_THE_VOLUME
        )
    except _ABSENT:
        return []
    return [path for parent in found for path in matching(parent, below)] if below else found


def files_under(root: Path) -> Iterator[Path]:
    """The regular files at any depth, or `root` itself if it is one. Links to directories below it are not followed."""
    if is_file(root):
        yield root
    for path in matching(root, "*"):
        if is_file(path) or not path.is_symlink():
            yield from files_under(path)


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except _ABSENT:
        return 0
