"""Finds spans that are in the bucket and no longer in the store, with no erasure or pruning to account for them."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sealspan.journal.housekeeping import History
from sealspan.lake.fleet.bucket import Bucket
from sealspan.lake.manifest import LakeFile, Manifest
from sealspan.lake.writer import read_file

_IDS = ["flush", "trace_id", "span_id", "digest"]


class LostSpans:
    def __init__(self, bucket: Bucket, lake: Path, own: Manifest, history: History) -> None:
        self._bucket, self._lake, self._files = bucket, lake, own.of("spans")
        self._erased, self._first_kept = history.erased_ids, history.prune.first_flush if history.prune else 0

    def in_objects(self, names: Iterable[str]) -> str | None:
        """The first object that holds any, for when no index says which of them are live."""
        others = set(names) - {f"lake/{file.path}" for file in self._files}
        return next((name for name in sorted(others) if name.startswith("lake/spans/") and self._in_object(name)), None)

    def in_files(self, published: Manifest) -> str | None:
        """The first published file that holds any. One that was only merged is counted here, and not downloaded."""
        flushes_in = cache(lambda file: read_file(self._lake, file, ["flush"]))
        for gone in sorted(set(published.of("spans")) - set(self._files), key=lambda file: file.first):
            if gone.last >= self._first_kept:
                within = (pc.field("flush") >= gone.first) & (pc.field("flush") <= gone.last)
                held = sum(len(flushes_in(file).filter(within)) for file in self._covering(gone.first, gone.last))
                if held != gone.rows and self._in_object(name := f"lake/{gone.path}"):
                    return name
        return None

    def _in_object(self, name: str) -> bool:
        if not (rows := self._published_rows(name)):
            return False
        for file in self._covering(*(bound.as_py() for bound in pc.min_max(rows["flush"]).values())):
            rows = rows.join(read_file(self._lake, file, _IDS), _IDS, join_type="left anti", use_threads=False)
        ids = zip(rows["trace_id"].to_pylist(), rows["span_id"].to_pylist(), strict=True)
        return not self._erased.issuperset(ids)

    def _published_rows(self, name: str) -> pa.Table | None:
        """None if the object is gone or unreadable, which leaves nothing to protect."""
        if not (found := self._bucket.get(name)):
            return None
        try:
            with pq.ParquetFile(pa.BufferReader(found[0]), page_checksum_verification=True) as parquet:
                return parquet.read(_IDS, use_threads=False).filter(pc.field("flush") >= self._first_kept)
        except OSError, ValueError:
            return None

    def _covering(self, first: int, last: int) -> Iterable[LakeFile]:
        return (file for file in self._files if file.first <= last and file.last >= first)
