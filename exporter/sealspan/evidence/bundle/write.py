"""Writes a bundle as a stream, from the journals' own lines."""

import heapq
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, count
from typing import BinaryIO

import msgspec

from sealspan.errors import CheckFailedError, SealspanError
from sealspan.evidence.bundle import format as members
from sealspan.evidence.bundle.archive import ArchiveWriter
from sealspan.evidence.bundle.format import ALWAYS_INCLUDED, Contents, Folder, JournalEntry
from sealspan.evidence.bundle.parts import Part
from sealspan.evidence.bundle.proof import prove
from sealspan.evidence.bundle.query import Chosen
from sealspan.evidence.bundle.sealed_spans import SealedSpans
from sealspan.evidence.outside import Attestation
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.housekeeping import Erasure, Prune, body_of
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import parse_line, without_body

_PROOF_IN_MEMORY_BYTES = 16 << 20


@dataclass(frozen=True)
class Plan:
    selection: str
    notes: Sequence[str]
    parts: Sequence[Part]
    spans: Chosen
    """Those to show, whichever shard has them."""
    traces: frozenset[str]
    """Those whose erasures are to be shown."""
    checkpoints: Sequence[Checkpoint]
    """Earlier ones that the bundle's reader holds, and will want to compare it with."""


def write_bundle(file: BinaryIO, plan: Plan, *, compress: bool = True) -> None:
    entries = tuple(JournalEntry(part.shard.origin, part.whole) for part in plan.parts)
    contents = Contents(members.BUNDLE_VERSION, plan.selection, entries, tuple(plan.notes))
    with closing(ArchiveWriter(file, compress=compress)) as archive:
        archive.add(members.CONTENTS, [contents.encode()])
        for number, part in enumerate(plan.parts, 1):
            _write_part(archive, Folder(number), part, plan)
        archive.finish()


def _write_part(archive: ArchiveWriter, folder: Folder, part: Part, plan: Plan) -> None:
    journal, spans = part.shard.journal, SealedSpans(part.shard, plan.spans)
    archive.add(folder / members.CHECKPOINT, [str(journal.checkpoint).encode()])
    with tempfile.SpooledTemporaryFile(_PROOF_IN_MEMORY_BYTES) as proof:  # A zip takes one member at a time.
        archive.add(folder / members.SPANS, spans.lines(proof))
        proof.seek(0)
        archive.add(folder / members.SPANS_PROOF, proof)

    shown = {*part.records, *spans.seals, *_standing_records(part, plan.traces)}
    if start := _start(journal):
        shown.add(parse_line(start).seq)
        archive.add(folder / members.START, [start])
    whole = part.whole_seqs
    neighbours = {seq for seq in (part.whole.neighbours if part.whole else ()) if seq < journal.size}
    others = sorted(seq for seq in shown | neighbours if seq >= journal.first_seq and seq not in whole)
    withheld = (neighbours - shown) | journal.history.erased_records
    numbered = heapq.merge(journal.lines_at(others), zip(count(whole.start), journal.lines(whole.start, whole.stop)))
    archive.add(folder / members.RECORDS, (without_body(line) if seq in withheld else line for seq, line in numbered))
    archive.add(folder / members.RECORDS_PROOF, prove(heapq.merge(others, whole), journal.size, journal.subtree))

    newest = max(chain(part.records, spans.seals, whole[-1:]), default=0)
    tied = [_tie(journal, outside) for outside in plan.checkpoints if outside.origin == part.shard.origin]
    if attestations := part.shard.attestations(newest) + tied:
        archive.add(folder / members.ATTESTATIONS, [msgspec.json.encode(attestations) + b"\n"])


def _standing_records(part: Part, traces: frozenset[str]) -> Iterator[int]:
    """Every key and policy, but only the erasures that bear on this part: the others name other runs' ids."""
    chosen = set(part.records)
    for record in map(parse_line, part.shard.journal.history.lines):
        if record.kind in ALWAYS_INCLUDED:
            yield record.seq
        elif record.kind == "erasure":
            erasure = body_of(record, Erasure)
            names_a_record = any(seq in chosen or seq in part.whole_seqs for seq in erasure.records)
            if names_a_record or any(span.trace_id in traces for span in erasure.spans):
                yield record.seq


def _start(journal: JournalReader) -> bytes | None:
    """The `prune` record that carries what went before the journal's first retained record."""
    if not journal.first_seq:
        return None
    for line in reversed(journal.history.lines):
        if (record := parse_line(line)).kind == "prune" and body_of(record, Prune).first_seq == journal.first_seq:
            return line
    raise CheckFailedError(f"the statement in {journal.files.start_path} is not in the journal")


def _tie(journal: JournalReader, outside: Checkpoint) -> Attestation:
    if outside.size > journal.size:
        raise CheckFailedError(f"the checkpoint covers {outside.size} records and the journal {journal.size}")
    if outside.size < journal.first_seq:
        raise SealspanError(f"the checkpoint ends before record {journal.first_seq}, in the pruned part")
    return Attestation(str(outside), journal.prove_consistency(outside.size))
