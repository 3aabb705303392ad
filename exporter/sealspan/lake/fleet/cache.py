"""The user's private cache of one fleet's objects. Each command reads its own directory of hard links into it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from sealspan import durable
from sealspan.lake.fleet.bucket import Bucket
from sealspan.lake.manifest import locked


class Cache:
    def __init__(self, fleet: Bucket) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        self._root = home / "sealspan" / "fleets" / _digest(fleet.client.meta.endpoint_url, str(fleet))
        self._objects, self._copies = self._root / "objects", self._root / "copies"
        for directory in (self._objects, self._copies):
            durable.make_directory(directory)

    @contextmanager
    def updating(self) -> Iterator[None]:
        with locked(self._root, fcntl.LOCK_EX):
            for copy in self._copies.iterdir():  # A command that was killed leaves its copy, and no lock on it.
                with suppress(BlockingIOError, FileNotFoundError), locked(copy, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(copy)
            yield

    def new_copy(self, lifetime: ExitStack) -> Path:
        copy = Path(tempfile.mkdtemp(dir=self._copies))
        lifetime.enter_context(locked(copy, fcntl.LOCK_SH))
        lifetime.callback(shutil.rmtree, copy, ignore_errors=True)
        return copy

    def path_of(self, shard: Bucket, name: str, tag: str) -> Path:
        # With the tag in the name, an object that was altered in the bucket is fetched again, and so is verified.
        return self._objects / _digest(shard.prefix + name, tag)

    def fetch(self, shard: Bucket, name: str) -> str:
        """Return the object's tag."""
        arriving = self.path_of(shard, name, "")
        with durable.replacing(arriving, private=True) as file:
            tag = shard.download(name, file)
        arriving.replace(self.path_of(shard, name, tag))
        return tag

    def keep_only(self, paths: Set[Path]) -> None:
        for path in set(self._objects.iterdir()) - paths:
            path.unlink()


def _digest(*parts: str) -> str:
    return sha256("\n".join(parts).encode()).hexdigest()[:32]
