"""Tells when the lake lacks something that was acknowledged, as it does between a crash and the next start."""

import time

from sealspan import disk
from sealspan.journal.files import JournalFiles
from sealspan.lake.manifest import read_manifest
from sealspan.layout import Layout

MAX_WAIT_SECONDS = 10


def wait_for_lake(layout: Layout) -> str | None:
    """Wait until all that has been acknowledged so far is in the lake. If it does not get there, say so."""
    journal = JournalFiles(layout.journal)
    size, logs = journal.checkpoint().size, disk.matching(layout.wal, "*.wal")
    deadline = time.monotonic() + (MAX_WAIT_SECONDS if is_being_written(layout) else 0)
    while True:
        manifest = read_manifest(layout.lake)
        has_spans = any(int(log.stem) > manifest.flush and disk.exists(log) for log in logs)
        if not has_spans and manifest.records >= size:
            return None
        if time.monotonic() >= deadline:
            break
        time.sleep(0.05)
    behind = [f"{size - manifest.records} records"] * (manifest.records < size) + ["some spans"] * has_spans
    return (
        f"{' and '.join(behind)} of {journal.checkpoint().origin} were acknowledged but had not reached the lake, "
        "so part of what was asked for may be missing: ask again once its receiver has caught up or been restarted"
    )


def is_being_written(layout: Layout) -> bool:
    """Going by the age of its files, as trying the writer's lock could keep a writer from starting."""
    try:
        paths = [JournalFiles(layout.journal).checkpoint_path, *layout.wal.iterdir()]
        return max(path.stat().st_mtime for path in paths) > time.time() - MAX_WAIT_SECONDS
    except FileNotFoundError:
        return disk.exists(layout.wal)
