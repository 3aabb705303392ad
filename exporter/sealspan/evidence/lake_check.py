"""Checks the lake against the verified journal, one file at a time. Safe beside a live writer."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sealspan import disk, times
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.evidence.lake_files import BEING_ERASED, Differences, LakeFiles
from sealspan.evidence.lake_spans import check_sealed_spans
from sealspan.evidence.store_check import verify_store
from sealspan.evidence.trust import Trust
from sealspan.evidence.verdict import Verdict
from sealspan.journal.files import JournalFiles
from sealspan.journal.housekeeping import ErasedSpan, Erasure, History, Seal, body_of
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import parse_line
from sealspan.lake.manifest import LakeFile, Manifest, Table, pinned, read_manifest
from sealspan.lake.tables import record_tables
from sealspan.layout import Layout

_PRUNING_SECONDS = 600
"""How long after its record a pruning may still be at work on the lake."""


def verify_store_and_lake(layout: Layout, trust: Trust) -> Verdict:
    journal = JournalFiles(layout.journal)
    while True:
        marks = journal.lifecycle_marks()
        try:
            verdict = _verify(layout, trust, _finished_erasure(journal.erasure_mark_path))
            if not verdict.failure or journal.lifecycle_marks() == marks:
                return verdict
        except SealspanError, FileNotFoundError:
            if journal.lifecycle_marks() == marks:
                raise


def _verify(layout: Layout, trust: Trust, finished_erasure: int) -> Verdict:
    try:
        read_manifest(layout.lake)
    except SealspanError:
        verdict, _ = verify_store(layout, trust)
        verdict.details["lake"] = "differs"
        verdict.failure = verdict.failure or CheckFailedError("the lake's manifest is missing or damaged")
        return verdict
    # The lake comes first, so that the journal covers all that it holds.
    with pinned(layout.lake) as manifest:
        verdict, audit = verify_store(layout, trust)
        if not audit:
            verdict.details["lake"] = "not checked: there is no sound journal to check it against"
            return verdict
        journal, found = JournalReader(layout.journal, audit.checkpoint), Differences()
        history, erasing = audit.history, _erasures_after(audit.history, finished_erasure)
        files = LakeFiles(layout.lake, manifest, found, _first_kept(history), _is_pruning(history, manifest))
        records = _check_records(files, journal, {seq for erasure in erasing for seq in erasure.records})
        lingering: set[ErasedSpan] = {span for erasure in erasing for span in erasure.spans}
        seals = _due_seals(journal, layout, files)
        spans = check_sealed_spans(files, seals, history.erased_spans, lingering)

    verdict.details["lake"] = f"differs: {found}" if found else f"matches: {records} records and {spans} spans"
    if (behind := journal.size - manifest.records) > 0:
        verdict.details["lake_behind"] = f"the newest {behind} records are not yet copied"
    if unchecked := [f"{count} {what}" for what, count in files.unchecked.items() if count]:
        verdict.details["lake_unchecked"] = ", ".join(unchecked)
    verdict.details |= {f"lake_difference_{number}": text for number, text in enumerate(found.named, 1)}
    if found:
        verdict.failure = CheckFailedError(
            "the lake differs from the journal: `sealspan rebuild` restores its records, and only a backup its spans"
        )
    return verdict


def _check_records(files: LakeFiles, journal: JournalReader, erasing: set[int]) -> int:
    position, count, found = max(journal.first_seq, files.first_kept["records"]), 0, files.found
    if files.manifest.records > journal.size:
        found.add("added", f"the lake has seen {files.manifest.records} records, and the journal holds {journal.size}")

    def note_removed(stop: int) -> None:
        if (stop := min(stop, journal.size)) > position:
            found.add("removed", f"records {position} to {stop - 1}", count=stop - position)

    for file, rows in files.read("records"):
        note_removed(file.first)
        first, stop = max(position, file.first), min(file.last + 1, journal.size)
        if rows is not None:
            excused = _compare_file(file, rows, journal, range(first, stop), erasing, found)
            files.unchecked[BEING_ERASED] += excused
            count += rows.num_rows - excused
        position = max(position, stop)
    note_removed(files.manifest.records)
    return count


def _compare_file(
    file: LakeFile, rows: pa.Table, journal: JournalReader, seqs: range, erasing: set[int], found: Differences
) -> int:
    """Return how many rows differ where an unfinished erasure allows it."""
    excused = 0
    for seq in rows.filter((pc.field("seq") < seqs.start) | (pc.field("seq") >= seqs.stop))["seq"].to_pylist():
        found.add("added", f"record {seq}, in {file.path}")
    for expected in record_tables(journal.records(seqs.start, seqs.stop)):
        first = expected["seq"][0].as_py()
        stored = rows.filter((pc.field("seq") >= first) & (pc.field("seq") < first + expected.num_rows))
        if stored.equals(expected):
            continue
        unseen = {row["seq"]: row for row in _plain_rows(expected)}
        for row in _plain_rows(stored):
            if not (right := unseen.pop(row["seq"], None)):
                found.add("added", f"record {row['seq']}, a second time")
            elif row != right and row["seq"] in erasing:
                excused += 1
            elif row != right:
                found.add("changed", f"record {row['seq']} ({', '.join(n for n in row if row[n] != right[n])})")
        for seq in unseen:
            found.add("removed", f"record {seq}")
    return excused


def _plain_rows(rows: pa.Table) -> Iterator[dict[str, int]]:
    place = rows.schema.get_field_index("received_at")  # An altered time may be one that Python cannot hold.
    for batch in rows.set_column(place, "received_at", rows["received_at"].cast(pa.int64())).to_batches(1000):
        yield from batch.to_pylist()


def _due_seals(journal: JournalReader, layout: Layout, files: LakeFiles) -> Iterator[Seal]:
    """The seals whose spans should be in the lake: not those pruned, nor those still on their way."""
    records = (parse_line(line) for line in journal.lines() if b'"kind":"seal"' in line)
    for seal in (body_of(record, Seal) for record in records if record.kind == "seal"):
        if seal.flush > files.manifest.flush and (
            disk.matching(layout.wal, f"{seal.flush:012d}.*") or read_manifest(layout.lake).flush >= seal.flush
        ):
            files.unchecked["sealed spans that have not reached the lake"] += seal.spans
        elif seal.flush >= files.first_kept["spans"]:
            yield seal


def _first_kept(history: History) -> dict[Table, int]:
    first_seq, first_flush = (history.prune.first_seq, history.prune.first_flush) if history.prune else (0, 0)
    return {"records": first_seq, "spans": first_flush, "leaves": first_flush}


def _is_pruning(history: History, manifest: Manifest) -> bool:
    recently = times.format_time(times.now() - _PRUNING_SECONDS * 10**9)
    prunes = [record for record in map(parse_line, history.lines) if record.kind == "prune"]
    return bool(prunes) and (prunes[-1].seq >= manifest.records or prunes[-1].received_at > recently)


def _finished_erasure(mark: Path) -> int:
    return int(text) if disk.exists(mark) and (text := mark.read_text()).isdigit() else 0


def _erasures_after(history: History, finished: int) -> list[Erasure]:
    """Those still under way: what they name may be in the lake or gone."""
    records = map(parse_line, history.lines)
    return [body_of(record, Erasure) for record in records if record.kind == "erasure" and record.seq > finished]
