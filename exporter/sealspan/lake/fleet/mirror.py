"""Copies a fleet from its bucket into ordinary stores, on which every command that reads can run."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sealspan import disk, times
from sealspan.errors import CheckFailedError, SealspanError, UnavailableError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles
from sealspan.lake.fleet.bucket import CONNECTIONS, Bucket, NoObjectError
from sealspan.lake.fleet.cache import Cache
from sealspan.lake.fleet.index import INDEX_NAME, DamagedIndexError, ShardIndex, read_index
from sealspan.lake.manifest import write_manifest
from sealspan.layout import Layout
from sealspan.shards import SHARD_PREFIX, shard_directory
from sealspan.text import printable

log = logging.getLogger(__name__)

_ATTEMPTS = 20


@dataclass
class Mirror:
    root: Path
    gaps: list[str] = field(default_factory=list)

    def check_complete(self, preface: str = "") -> None:
        if self.gaps:
            heading = f"{preface}the fleet is incomplete, and so is any answer from it:"
            raise CheckFailedError("\n  ".join([heading, *self.gaps]))


@contextmanager
def mirrored(location: str, *, with_journals: bool) -> Iterator[Mirror]:
    """Each shard as it last published itself. The location is a fleet's, or that of one of its shards."""
    place = Bucket.at(location)
    cache, is_one_shard = Cache(place), PurePosixPath(place.prefix).name.startswith(SHARD_PREFIX)
    with ExitStack() as lifetime:
        with cache.updating():
            mirror, indexes, current = Mirror(cache.new_copy(lifetime)), {}, set[Path]()
            for bucket in [place] if is_one_shard else _shards_of(place):
                shard = _Shard(bucket, cache)
                if index := shard.copy_to(mirror, with_journals):
                    indexes[Checkpoint.parse(index.checkpoint).origin] = index
                    current |= shard.cached_paths(index)
            cache.keep_only(current)
        if not indexes:
            mirror.check_complete()
            raise SealspanError(f"no shard has published to {place}")
        if not is_one_shard:
            _check_expected(indexes, mirror)
        yield mirror


def _shards_of(fleet: Bucket) -> list[Bucket]:
    return [fleet.within(name) for name in fleet.directories() if name.startswith(SHARD_PREFIX)]


class _Shard:
    def __init__(self, bucket: Bucket, cache: Cache) -> None:
        self._bucket, self._cache = bucket, cache
        self._tags = bucket.tags()

    def copy_to(self, mirror: Mirror, with_journal: bool) -> ShardIndex | None:
        try:
            found = self._fetch_published(with_journal)
        except DamagedIndexError as error:
            mirror.gaps.append(str(error))
            return None
        if not found:
            mirror.gaps.append(f"{self._bucket} has no {INDEX_NAME}")
            return None
        index, objects = found
        directory = shard_directory(Checkpoint.parse(index.checkpoint).origin)
        if PurePosixPath(self._bucket.prefix).name != directory:
            mirror.gaps.append(f"{self._bucket} holds a journal that belongs in {directory}, and is left out")
            return None
        store = Layout(mirror.root / directory)
        for part in (store.journal, store.lake):
            part.mkdir(parents=True)
        JournalFiles(store.journal).checkpoint_path.write_bytes(index.checkpoint.encode())
        # Queries answer from the files that are there. Verification must see what should be.
        files = [file for file in index.manifest.files if with_journal or self._cached(f"lake/{file.path}")]
        write_manifest(store.lake, replace(index.manifest, files=tuple(files)))
        for path, name in objects.items():
            if cached := self._cached(name):
                (store.root / path).parent.mkdir(parents=True, exist_ok=True)
                (store.root / path).hardlink_to(cached)
            else:
                mirror.gaps.append(f"{self._bucket}{name} is missing")
        return index

    def cached_paths(self, index: ShardIndex) -> set[Path]:
        return set(filter(None, map(self._cached, (index.objects | index.lake_objects()).values())))

    def _fetch_published(self, with_journal: bool) -> tuple[ShardIndex, dict[str, str]] | None:
        """An index, and its objects by their place in a store. All that still exist are then in the cache."""
        found = read_index(self._bucket)
        for _ in range(_ATTEMPTS):
            if not found:
                return None
            index, objects = found[0], found[0].lake_objects() | (found[0].objects if with_journal else {})
            # The newest go first, as they are the soonest to be replaced.
            self._fetch([name for name in reversed(objects.values()) if not self._cached(name)])
            if all(map(self._cached, objects.values())) or found == (found := read_index(self._bucket)):
                return index, objects
        raise UnavailableError(f"{self._bucket} changes faster than it can be copied: raise its fleet.interval")

    def _fetch(self, names: Sequence[str]) -> None:
        def fetch_one(name: str) -> None:
            with suppress(NoObjectError):
                self._tags[name] = self._cache.fetch(self._bucket, name)

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(fetch_one, dict.fromkeys(names)))

    def _cached(self, name: str) -> Path | None:
        if name in self._tags and disk.exists(path := self._cache.path_of(self._bucket, name, self._tags[name])):
            return path
        return None


def _check_expected(indexes: dict[str, ShardIndex], mirror: Mirror) -> None:
    # A shard that stopped long before the others no longer has a say in who belongs to the fleet.
    newest = max(index.published_at for index in indexes.values())
    expected = {origin for index in indexes.values() if index.overdue_at >= newest for origin in index.expected}
    for origin in sorted(expected):
        if not (index := indexes.get(origin)):
            mirror.gaps.append(f"the shard {origin} is expected, and is missing")
        elif index.overdue_at < time.time():
            last = times.format_time(index.published_at * 10**9)[:19]
            log.warning("the shard %s last published at %sZ: what it took since is not here", printable(origin), last)
