"""Changes the lake: write a file, sync it, then swap the manifest. The caller holds the store's lock."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from sealspan import disk, durable
from sealspan.errors import SealspanError
from sealspan.lake.compaction import next_merge
from sealspan.lake.manifest import (
    LAKE_VERSION,
    TABLES,
    LakeFile,
    Manifest,
    Table,
    empty_file,
    is_pinned,
    manifest_path,
    read_manifest,
    write_manifest,
)
from sealspan.lake.schema import FORMATS, ROW_GROUP_ROWS
from sealspan.lake.sql import standalone_script

GRACE_SECONDS = 600
"""How long a replaced file stays, for readers that cannot pin it."""
MAX_PIN_SECONDS = 24 * 3600


class DamagedFileError(SealspanError):
    pass


class LakeWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rewriting = threading.RLock()
        """Held by whoever replaces or deletes files. Adding files does not wait for it."""
        self._swapping = threading.Lock()
        self._damaged: set[str] = set()
        durable.make_directory(path)
        if not disk.exists(manifest_path(path)) and disk.matching(path, "*/*/*.parquet"):
            raise SealspanError(f"{manifest_path(path)} is missing: restore it, or move the lake away to start anew")
        for table in TABLES:
            durable.make_directory(path / table, private=False)
            if not disk.exists(path / empty_file(table)):
                with durable.replacing(path / empty_file(table)) as file:
                    FORMATS[table].writer(file, 0).close()
        durable.write_atomically(path / "views.sql", standalone_script().encode())
        self.manifest = read_manifest(path) if disk.exists(manifest_path(path)) else Manifest(LAKE_VERSION)
        # After a failed sync the manifest may be in memory only.
        write_manifest(path, self.manifest)

    def read(self, file: LakeFile, columns: Sequence[str] | None = None) -> pa.Table:
        try:
            return read_file(self.path, file, columns)
        except DamagedFileError:
            self._damaged.add(file.path)
            raise

    def add(self, tables: Mapping[Table, pa.Table], **progress: int) -> None:
        """Make the rows, and the manifest's marks of progress, visible in one step."""
        files = tuple(self._write(table, rows, level=0) for table, rows in tables.items() if rows.num_rows)
        self._swap(lambda manifest: replace(manifest, files=manifest.files + files, **progress))

    def replace(self, old: Sequence[LakeFile], rows: pa.Table | None) -> None:
        """Put one file of `rows`, or nothing, in the place of neighbouring files."""
        level = max(file.level for file in old) + (len(old) > 1)
        new = (self._write(old[0].table, rows, level),) if rows is not None and rows.num_rows else ()
        retired = dict.fromkeys((file.path for file in old), int(time.time()))

        def swap(manifest: Manifest) -> Manifest:
            place = manifest.files.index(old[0])
            rest = tuple(file for file in manifest.files[place:] if file.path not in retired)
            return replace(manifest, files=manifest.files[:place] + new + rest, retired=manifest.retired | retired)

        self._swap(swap)

    def replace_all(self, table: Table, parts: Iterable[pa.Table]) -> None:
        new = tuple(self._write(table, rows, level=1) for rows in parts)
        retired = dict.fromkeys((file.path for file in self.manifest.of(table)), int(time.time()))
        self._swap(
            lambda manifest: replace(
                manifest,
                files=tuple(file for file in manifest.files if file.table != table) + new,
                retired=manifest.retired | retired,
            )
        )

    def compact_once(self) -> bool:
        with self.rewriting:
            for table in TABLES:
                if files := next_merge(self.manifest.of(table), avoiding=self._damaged):
                    self.replace(files, pa.concat_tables(map(self.read, files)))
                    return True
        return False

    def delete_retired(self, grace: float = GRACE_SECONDS, *, even_if_pinned: bool = False) -> None:
        with self.rewriting:
            if not self.manifest.retired:
                return
            if not even_if_pinned and is_pinned(self.path):
                grace = MAX_PIN_SECONDS
            due = {path for path, at in self.manifest.retired.items() if not grace or at <= time.time() - grace}
            if due:
                self.delete([self.path / path for path in due])
                self._swap(lambda m: replace(m, retired={p: at for p, at in m.retired.items() if p not in due}))

    def unlisted(self) -> list[Path]:
        """Files that a flush or a merge wrote before it was cut short."""
        listed = {file.path for file in self.manifest.files} | self.manifest.retired.keys()
        return [
            path
            for path in disk.matching(self.path, "*/*/*.parquet*")
            if path.relative_to(self.path).as_posix() not in listed
        ]

    def delete(self, paths: Sequence[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
        for directory in {path.parent for path in paths}:
            with suppress(FileNotFoundError):
                durable.sync_directory(directory)

    def _swap(self, change: Callable[[Manifest], Manifest]) -> None:
        with self._swapping:
            manifest = change(self.manifest)
            write_manifest(self.path, manifest)
            self.manifest = manifest

    def _write(self, table: Table, rows: pa.Table, level: int) -> LakeFile:
        layout = FORMATS[table]
        first, last = (bound.as_py() for bound in pc.min_max(rows[layout.position]).values())
        oldest, newest = (bound.value for bound in pc.min_max(rows["received_at"]).values())
        day = time.strftime("%Y-%m-%d", time.gmtime(newest // 1_000_000))
        name = f"{table}/date={day}/{first:012d}-{secrets.token_hex(4)}.parquet"
        durable.make_directory((self.path / name).parent, private=False)
        with durable.replacing(self.path / name) as file, layout.writer(file, rows.num_rows) as out:
            if layout.sort_by:
                rows = rows.take(pc.sort_indices(rows[layout.sort_by].combine_chunks()))
            out.write_table(rows, ROW_GROUP_ROWS)
        return LakeFile(table, name, rows.num_rows, rows.nbytes, level, first, last, oldest, newest)


def read_file(lake: Path, file: LakeFile, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(lake / file.path, page_checksum_verification=True) as parquet:
            return parquet.read(columns, use_threads=False)
    except (OSError, ValueError) as error:
        raise DamagedFileError(f"{lake / file.path} cannot be read ({type(error).__name__})") from None
