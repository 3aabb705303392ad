"""Checks one journal's records in a bundle.

They are read twice. The first pass keeps only the keys, so nothing is held in memory until it is known to be signed.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from sealspan.errors import CheckFailedError
from sealspan.evidence.bundle.archive import AlteredBundleError, Archive
from sealspan.evidence.bundle.format import (
    ALWAYS_INCLUDED,
    PROOF_LINE_BYTES,
    RECORDS,
    RECORDS_PROOF,
    START,
    Folder,
    JournalEntry,
)
from sealspan.evidence.bundle.proof import ProvenTree, check_used_up
from sealspan.journal.approvals import ApprovalChecker, concerns_approvals
from sealspan.journal.chain import STANDING_KINDS, DamageError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.housekeeping import History, Prune, Seal, body_of
from sealspan.journal.merkle import BadProofError
from sealspan.journal.record import (
    ERASABLE_KINDS,
    MAX_LINE_BYTES,
    BadRecordError,
    Record,
    parse_line,
    stated_previous,
)

_KEY_KINDS = ("origin", "key_rotation")
_MAX_KEY_LINE_BYTES = 8192
_STATED_SEQ = re.compile(rb'"seq":([0-9]{1,16})')


@dataclass
class RecordCheck:
    """Call `prove`, check the checkpoint's signature against `keys`, then call `interpret`."""

    archive: Archive
    folder: Folder
    entry: JournalEntry
    checkpoint: Checkpoint
    count: int = 0
    first_seq: int = 0
    last_seq: int = -1
    retained_from: int = 0
    actions: range = range(0)
    """From the first action record to the last."""
    keys: History = field(default_factory=History)
    history: History = field(default_factory=History)
    approvals: ApprovalChecker = field(default_factory=ApprovalChecker)
    seals: dict[int, Seal] = field(default_factory=dict)
    supporting_flushes: set[int] = field(default_factory=set)
    """Those whose seals are outside any range, and so are there only to prove spans."""
    erased: list[int] = field(default_factory=list)
    roots: dict[int, bytes] = field(default_factory=dict)
    _carried: list[bytes] = field(default_factory=list)
    _neighbours: dict[int, str] = field(default_factory=dict)
    _has_meaning: bytearray = field(default_factory=bytearray)

    def prove(self, roots_at: Iterable[int]) -> None:
        """Check that every line is sound, and is the record of its number in the checkpoint's tree."""
        start = self._begin()
        proof = self.archive.lines(self.folder / RECORDS_PROOF, PROOF_LINE_BYTES)
        tree = ProvenTree(self.checkpoint.size, proof, roots_at)
        neighbours = self.entry.range.neighbours if self.entry.range else ()
        previous: Record | None = None
        for line in self._lines():
            record = self._next_record(line, previous)
            tree.add(record.seq, bytes.fromhex(record.hash))
            start = None if record == start else start
            if record.seq in neighbours:
                self._neighbours[record.seq] = record.received_at
            if record.body_json is None:
                self._note_missing_body(record, is_neighbour=record.seq in neighbours)
            self._note_key(record, line)
            is_withheld = record.body_json is None and record.seq in neighbours
            if record.kind == "action" and not is_withheld:
                self.actions = range(self.actions.start if self.actions else record.seq, record.seq + 1)
            self._has_meaning.append(not is_withheld and _has_meaning(record))
            self.first_seq = self.first_seq if previous else record.seq
            self.count, self.last_seq, previous = self.count + 1, record.seq, record
        self._check_none_skipped(self.checkpoint.size, previous)
        if tree.finish() != self.checkpoint.root:
            raise BadProofError("the records are not those that the checkpoint was signed over")
        check_used_up(proof)
        if start:
            raise AlteredBundleError(f"the statement in {self.folder / START} is not among the records")
        if not self.keys.keys:
            raise DamageError(0, "it is missing, and it names the journal's first key")
        self.roots = tree.roots

    def interpret(self, keep: Callable[[Record], None] | None) -> None:
        """Check what the records say of each other: erasures, approvals, and the ends of a range."""
        if self.entry.range:
            self.approvals = ApprovalChecker(range(self.entry.range.first, self.entry.range.stop))
        for line in self._carried:
            self._interpret(line)
        # A file that changes between the passes fails its digest once it has been read to the end.
        meanings = iter(self._has_meaning)
        for line in self._lines():
            if next(meanings, False):
                self._interpret(line)
            if keep:
                keep(parse_line(line))
        self.history.check_erased(self.erased)
        self._check_range_ends()

    def standing_records(self) -> Iterator[Record]:
        return map(parse_line, self.history.lines)

    def _lines(self) -> Iterator[bytes]:
        return self.archive.lines(self.folder / RECORDS, MAX_LINE_BYTES)

    def _begin(self) -> Record | None:
        """After pruning, the first keys and policies are in the `prune` record alone."""
        if self.folder / START not in self.archive:
            return None
        lines = self.archive.lines(self.folder / START, MAX_LINE_BYTES)
        start = parse_line(next(lines, b""))
        if start.kind != "prune" or next(lines, None):
            raise AlteredBundleError(f"{self.folder / START} is not one prune record")
        prune, position = body_of(start, Prune), 0
        self.retained_from, self._carried = prune.first_seq, [line.encode() for line in prune.carried]
        for line in self._carried:
            if not position <= (record := parse_line(line)).seq < prune.first_seq:
                raise DamageError(start.seq, "the records that it carries are out of order, or were not pruned")
            self._note_key(record, line)
            position = record.seq + 1
        return start

    def _next_record(self, line: bytes, previous: Record | None) -> Record:
        try:
            record = parse_line(line)
        except BadRecordError as error:
            stated = _STATED_SEQ.findall(line[-400:])
            seq = max(int(stated[-1]) if stated else 0, self.last_seq + 1)
            expected = previous.hash if previous and seq == previous.seq + 1 else None
            raise DamageError(seq, str(error), expected, stated_previous(line)) from None
        if not previous or record.seq != previous.seq + 1:
            if record.seq < max(self.last_seq + 1, self.retained_from):
                raise DamageError(record.seq, "it is repeated or out of order")
            self._check_none_skipped(record.seq, previous)
        elif record.prev != previous.hash:
            reason = "it does not follow the record before it: one of the two was rewritten"
            raise DamageError(record.seq, reason, previous.hash, record.prev)
        return record

    def _check_none_skipped(self, reached: int, previous: Record | None) -> None:
        if whole := self.entry.range:
            skipped = max(previous.seq + 1 if previous else 0, whole.first)
            if skipped < min(reached, whole.stop):
                raise DamageError(skipped, "it is missing from a range that should be complete")

    def _note_missing_body(self, record: Record, *, is_neighbour: bool) -> None:
        if record.kind in ALWAYS_INCLUDED or not (is_neighbour or record.kind in ERASABLE_KINDS):
            raise DamageError(record.seq, "its body is missing, and housekeeping cannot be erased")
        if not is_neighbour:
            self.erased.append(record.seq)

    def _note_key(self, record: Record, line: bytes) -> None:
        if record.kind in _KEY_KINDS:
            if len(line) > _MAX_KEY_LINE_BYTES:
                raise DamageError(record.seq, "it is too long for a record of a key")
            self.keys.add(line)

    def _interpret(self, line: bytes) -> None:
        record = self.history.add(line)
        self.approvals.feed(record)
        if record.kind == "seal":
            seal = body_of(record, Seal)
            self.seals[seal.flush] = seal
            if not (whole := self.entry.range) or not whole.first <= record.seq < whole.stop:
                self.supporting_flushes.add(seal.flush)

    def _check_range_ends(self) -> None:
        if not (whole := self.entry.range):
            return
        before, after = (self._neighbours.get(seq) for seq in whole.neighbours)
        begins_right = whole.first == self.retained_from or (before and whole.since and before < whole.since)
        ends_right = whole.stop == self.checkpoint.size or (after and whole.until and after >= whole.until)
        if not (begins_right and ends_right and whole.first <= whole.stop):
            raise CheckFailedError("the range does not reach as far as the times that the bundle states")


def _has_meaning(record: Record) -> bool:
    return record.kind in STANDING_KINDS or record.kind == "seal" or concerns_approvals(record)
