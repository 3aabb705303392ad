"""Reads a lake's files for checking, taking nothing in them or in the manifest on trust."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from sealspan.lake.manifest import LakeFile, Manifest, Table, empty_file
from sealspan.lake.schema import FORMATS
from sealspan.lake.writer import DamagedFileError, read_file

MAX_NAMED = 100
BEING_ERASED = "rows that are being erased"


@dataclass
class Differences:
    """Counts them all, and describes the first few."""

    counts: Counter[str] = field(default_factory=Counter)
    named: list[str] = field(default_factory=list)

    def add(self, kind: Literal["changed", "added", "removed", "unreadable"], what: str, count: int = 1) -> None:
        self.counts[kind] += count
        if len(self.named) < MAX_NAMED:
            self.named.append(f"{kind}: {what}")

    def __bool__(self) -> bool:
        return bool(self.named)

    def __str__(self) -> str:
        return ", ".join(f"{count} {kind}" for kind, count in sorted(self.counts.items()))


@dataclass
class LakeFiles:
    path: Path
    manifest: Manifest
    found: Differences
    first_kept: Mapping[Table, int]
    is_pruning: bool
    unchecked: Counter[str] = field(default_factory=Counter)
    """How many rows were passed over, for each reason."""

    def read(self, table: Table) -> Iterator[tuple[LakeFile, pa.Table | None]]:
        """Each file in order, with those of its rows that belong in it, or None if it cannot be read."""
        placeholder = LakeFile(table, empty_file(table), 0, 0, 0, 0, -1, 0, 0)  # The views read this one too.
        for file in [placeholder, *sorted(self.manifest.of(table), key=attrgetter("first"))]:
            try:
                rows = read_file(self.path, file).select(FORMATS[table].schema.names).cast(FORMATS[table].schema)
                rows.validate(full=True)
            except DamagedFileError, pa.ArrowException, KeyError:
                self.found.add("unreadable", f"the file {file.path}")
                yield file, None
            else:
                yield file, self._belonging(file, rows)

    def _belonging(self, file: LakeFile, rows: pa.Table) -> pa.Table:
        position = pc.field(name := FORMATS[file.table].position)
        if self.is_pruning:
            pruned = (position >= file.first) & (position < self.first_kept[file.table])
            self.unchecked["rows that are being pruned"] += rows.filter(pruned).num_rows
            rows = rows.filter(~pruned | position.is_null())
        belongs = position.is_valid() & (position >= max(file.first, self.first_kept[file.table]))
        belongs &= position <= file.last
        named = [column for column in (name, "trace_id", "span_id") if column in rows.schema.names]
        for row in rows.select(named).filter(~belongs).to_pylist():
            ids = ", ".join(f"{column} {value}" for column, value in row.items() if value is not None)
            self.found.add("added", f"a row of {file.table} ({ids}), in {file.path}")
        rows = rows.filter(belongs)
        oldest, newest = (bound.value for bound in pc.min_max(rows["received_at"]).values())
        if oldest is not None and not file.oldest <= oldest <= newest <= file.newest:
            # Queries by time go by these bounds, and would skip the file.
            self.found.add("changed", f"arrival times in {file.path}, which are not those that the manifest gives")
        return rows
