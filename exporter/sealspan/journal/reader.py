"""Reads the committed part of a journal, and makes proofs about it. Needs no key and takes no lock."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

from sealspan.errors import SealspanError
from sealspan.journal import merkle
from sealspan.journal.audit import from_cache
from sealspan.journal.chain import DamageError, Stretch, check_next
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles, Segment
from sealspan.journal.housekeeping import History
from sealspan.journal.merkle import BLOCK_SIZE
from sealspan.journal.record import Record


class PrunedError(SealspanError):
    pass


class JournalReader:
    """The journal as of one checkpoint, by default the newest.

    Each record read is checked against its own hashes; only `verify` checks the whole.
    """

    def __init__(self, path: Path, checkpoint: Checkpoint | None = None) -> None:
        self.files = JournalFiles(path)
        start = self.files.start()
        self.checkpoint = checkpoint or self.files.durable_checkpoint()
        self.size = self.checkpoint.size
        self._prune = start[1] if start else None
        self.first_seq = self._prune.first_seq if self._prune else 0
        self._segments = [s for s in self.files.segments(self.first_seq) if s.first_seq < self.size]
        self._starts = [segment.first_seq for segment in self._segments]
        self._stretches: dict[Segment, Stretch] = {}
        self._nodes = self._pruned_nodes()

    def lines(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """The stored lines from `start`, or from the first that is retained, up to `stop`."""
        seq, stop = max(start, self.first_seq), self.size if stop is None else min(stop, self.size)
        while seq < stop:
            segment, before = self._segment_of(seq), seq
            offset, skip = 0, seq - segment.first_seq
            if skip >= BLOCK_SIZE and (known := self._stretches.get(segment) or segment.cached()):
                offset, skip = known.block_offsets[skip // BLOCK_SIZE], skip % BLOCK_SIZE
            for line in islice(segment.lines(offset), skip, skip + stop - seq):
                seq += 1
                yield line
            if seq == before:
                raise DamageError(seq, "it is missing")

    def records(self, start: int = 0, stop: int | None = None) -> Iterator[Record]:
        previous = None
        for seq, line in enumerate(self.lines(start, stop), max(start, self.first_seq)):
            record = check_next(line, seq, previous)
            previous = record.hash
            yield record

    def lines_at(self, seqs: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        """The lines of the given records, in order."""
        for _, group in groupby(sorted(set(seqs)), lambda seq: seq // BLOCK_SIZE):
            wanted = list(group)
            if wanted[-1] >= self.size:
                raise SealspanError(f"there is no record {wanted[-1]}: the journal ends at {self.size - 1}")
            self._stretch_of(wanted[0])
            lines = list(self.lines(wanted[0], wanted[-1] + 1))
            yield from ((seq, lines[seq - wanted[0]]) for seq in wanted)

    @cached_property
    def history(self) -> History:
        """The standing housekeeping: keys, policies, erasures and pruning."""
        history = History()
        for carried in self._prune.carried if self._prune else ():
            history.add(carried.encode())
        for first_seq in self._starts:
            for line in self._stretch_of(first_seq).kept_lines:
                history.add(line)
        return history

    def prove_inclusion(self, seq: int, size: int | None = None) -> list[bytes]:
        return merkle.prove_inclusion(seq, size or self.size, self.subtree)

    def prove_consistency(self, old_size: int, size: int | None = None) -> list[bytes]:
        return merkle.prove_consistency(old_size, size or self.size, self.subtree)

    def subtree(self, start: int, stop: int) -> bytes:
        """The Merkle root over some records, which must form a subtree of the tree of some size."""
        if node := self._nodes.get((start, stop)):
            return node
        if stop - start == 1:
            self._load_leaves(start - start % BLOCK_SIZE)
            return self._nodes[start, stop]
        if stop - start == BLOCK_SIZE:
            stretch = self._stretch_of(start)
            return stretch.blocks[(start - stretch.first_seq) // BLOCK_SIZE]
        middle = merkle.split_point(start, stop)
        node = self._nodes[start, stop] = merkle.node_hash(self.subtree(start, middle), self.subtree(middle, stop))
        return node

    def _load_leaves(self, first_seq: int) -> None:
        self._stretch_of(first_seq)
        for record in self.records(first_seq, first_seq + BLOCK_SIZE):
            self._nodes[record.seq, record.seq + 1] = bytes.fromhex(record.hash)

    def _pruned_nodes(self) -> dict[tuple[int, int], bytes]:
        if not self._prune:
            return {}
        return dict(zip(peak_ranges(self.first_seq), self._prune.start().peaks, strict=True))

    def _segment_of(self, seq: int) -> Segment:
        if seq < self.first_seq:
            raise PrunedError(f"record {seq} was pruned: the journal now begins at {self.first_seq}")
        if not (position := bisect_right(self._starts, seq)):
            raise DamageError(seq, "it is missing")
        return self._segments[position - 1]

    def _stretch_of(self, seq: int) -> Stretch:
        segment = self._segment_of(seq)
        if segment not in self._stretches:
            self._stretches[segment] = next(from_cache([segment], self.size))
        if seq >= self._stretches[segment].stop:
            raise DamageError(seq, "it is missing")
        return self._stretches[segment]


def peak_ranges(size: int) -> Iterator[tuple[int, int]]:
    """The leaves under each complete subtree of a tree, largest first."""
    start = 0
    while start < size:
        stop = start + (1 << (size - start).bit_length() - 1)
        yield start, stop
        start = stop
