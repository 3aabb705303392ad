"""Drops what is older than the retention periods, whole files at a time, under a `prune` record."""

from datetime import timedelta
from itertools import pairwise, takewhile

import pyarrow.compute as pc

from sealspan import disk, durable, times
from sealspan.config.store import RetentionConfig
from sealspan.journal.housekeeping import Prune, Seal, body_of, draft_of
from sealspan.journal.reader import JournalReader, peak_ranges
from sealspan.journal.record import NO_PREVIOUS, parse_line
from sealspan.journal.witness.tree import keep_proof_hashes
from sealspan.journal.writer import encode
from sealspan.receiver.session import Session


def apply_retention(session: Session, retention: RetentionConfig) -> Prune | None:
    """Return the new statement of where the store begins, if anything was old enough to go."""
    if not retention.lake:
        return None
    before = session.journal.history.prune or Prune(0, NO_PREVIOUS, [], [], 1)
    journal, cutoff_micros = session.reader(), _cutoff(retention.lake) // 1000
    old_files = takewhile(lambda file: file.newest < cutoff_micros, session.lake.manifest.of("spans"))
    first_flush = max([before.first_flush, *(file.last + 1 for file in old_files)])
    first_seq = _first_to_keep(journal, retention.journal, first_flush) if retention.journal else before.first_seq
    if (first_seq, first_flush) == (before.first_seq, before.first_flush):
        return None

    standing = [(parse_line(line), line) for line in journal.history.lines]
    prune = Prune(
        first_seq=first_seq,
        prev=next(journal.records(first_seq)).prev,
        frontier=[journal.subtree(start, stop).hex() for start, stop in peak_ranges(first_seq)],
        carried=[line.decode() for record, line in standing if record.seq < first_seq and record.kind != "prune"],
        first_flush=first_flush,
    )
    keep_proof_hashes(session.layout, first_seq)
    session.append(encode(draft_of("prune", prune)))
    finish_pruning(session)
    return prune


def finish_pruning(session: Session) -> None:
    """Delete what the newest `prune` record gives up. Each step can be repeated after a crash."""
    if not (prune := session.journal.history.prune):
        return
    files, lake = session.journal.files, session.lake
    line = next(line for line in reversed(session.journal.history.lines) if parse_line(line).kind == "prune")
    if not disk.exists(files.start_path) or files.start_path.read_bytes() != line:
        durable.write_atomically(files.start_path, line)
    for segment in files.segments():
        if segment.first_seq < prune.first_seq:
            segment.index_path.unlink(missing_ok=True)
            durable.remove(segment.path)
    for path in disk.matching(files.set_aside, "*.bin"):
        if int(path.name.partition("-")[0]) < prune.first_seq:
            durable.remove(path)
    for file in lake.manifest.files:
        column, first_kept = ("seq", prune.first_seq) if file.table == "records" else ("flush", prune.first_flush)
        if file.last < first_kept:
            lake.replace([file], None)
        elif file.first < first_kept:
            lake.replace([file], lake.read(file).filter(pc.field(column) >= first_kept))


def _first_to_keep(journal: JournalReader, period: timedelta, first_flush: int) -> int:
    """The start of the first segment that is too new to go, or that seals spans which stay."""
    cutoff, first_seq = times.format_time(_cutoff(period)), journal.first_seq
    for segment, following in pairwise(journal.files.segments(first_seq)):
        if following.first_seq >= journal.size or next(journal.records(following.first_seq - 1)).received_at >= cutoff:
            break
        for record in journal.records(segment.first_seq, following.first_seq):
            if record.received_at >= cutoff or (record.kind == "seal" and body_of(record, Seal).flush >= first_flush):
                return first_seq
        first_seq = following.first_seq
    return first_seq


def _cutoff(period: timedelta) -> int:
    return max(times.now() - int(period.total_seconds() * 1e9), 0)
