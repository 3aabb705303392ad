"""Remembers which actions and traces were erased, so that a rerun can be told from a mistyped id.

An id may be the very value that had to go, so only keyed digests are kept, and outside the journal, which is exported.
"""

import hmac
from collections.abc import Callable, Iterable
from pathlib import Path

from sealspan import disk, durable
from sealspan.layout import Layout


class ErasedIds:
    def __init__(self, layout: Layout, digest_key: Callable[[], bytes]) -> None:
        self._path, self._digest_key = layout.root / "erased-ids", digest_key

    def add(self, column: str, ids: Iterable[str]) -> None:
        if new := set(self._digests(column, ids)) - (known := _read(self._path)):
            durable.write_atomically(self._path, b"\n".join([*sorted(known | new), b""]))

    def among(self, column: str, ids: set[str]) -> set[str]:
        if not ids or not (known := _read(self._path)):
            return set()
        return {value for digest, value in self._digests(column, ids).items() if digest in known}

    def _digests(self, column: str, ids: Iterable[str]) -> dict[bytes, str]:
        key = hmac.digest(self._digest_key(), f"erased {column}".encode(), "sha256")
        return {hmac.digest(key, value.encode(), "sha256")[:16].hex().encode(): value for value in ids}


def _read(path: Path) -> set[bytes]:
    return set(path.read_bytes().split()) if disk.exists(path) else set()
