"""Verifies a journal directory up to its checkpoint. The verifier and the writer's start share it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sealspan.errors import CheckFailedError
from sealspan.journal.chain import DamageError, Stretch, check_next
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles, Segment
from sealspan.journal.housekeeping import History
from sealspan.journal.merkle import BLOCK_SIZE, Frontier
from sealspan.journal.record import NO_PREVIOUS, Record, stated_previous

SegmentChecker = Callable[[Sequence[Segment], int], Iterable[Stretch]]
"""Checks segments up to a record number and gives their stretches in order: one by one, in parallel or from cache."""


class RewrittenError(CheckFailedError):
    """The records chain, but they are not the ones that a checkpoint was signed over."""


def from_cache(segments: Sequence[Segment], stop: int) -> Iterator[Stretch]:
    for segment in segments:
        cached = segment.cached()
        yield cached if cached and cached.stop <= stop else segment.check(stop)


@dataclass
class Audit:
    """One pass over a journal. If a step raises, the fields tell how far it got."""

    files: JournalFiles
    checkpoint: Checkpoint
    first_seq: int = 0
    head: str = NO_PREVIOUS
    frontier: Frontier = field(default_factory=Frontier)
    history: History = field(default_factory=History)
    erased: list[int] = field(default_factory=list)
    roots: dict[int, bytes] = field(default_factory=dict)
    last: tuple[Segment, Stretch] | None = None

    def check_chain(
        self,
        checker: SegmentChecker = from_cache,
        *,
        roots_at: Sequence[int] = (),
        on_kept: Callable[[Record], None] = lambda record: None,
    ) -> None:
        """Check every record that the checkpoint covers, and note the tree's root at each of `roots_at`."""
        start = self._begin(on_kept)
        size = self.checkpoint.size
        segments = [segment for segment in self.files.segments(self.first_seq) if segment.first_seq < size]
        stretches = iter(checker(segments, size))
        self.roots[self.first_seq] = self.frontier.root()
        for segment in segments:
            stretch = self._next_stretch(segment, stretches)
            for inner_size in (n for n in roots_at if stretch.first_seq < n <= stretch.stop):
                frontier = self.frontier.copy()
                segment.check(inner_size).add_to(frontier)
                self.roots[inner_size] = frontier.root()
            stretch.add_to(self.frontier)
            self.head, self.last = stretch.last_hash or self.head, (segment, stretch)
            self.erased += stretch.erased
            for line in stretch.kept_lines:
                record = self.history.add(line)
                start = None if record == start else start
                on_kept(record)
        if self.frontier.size < size or not size:
            reason = f"it is missing: the checkpoint covers {size} records, and the journal ends before it"
            raise DamageError(self.frontier.size, reason, self.head)
        if not self.history.keys:
            raise DamageError(0, "it does not name the origin and its key")
        if start:
            raise DamageError(0, f"it is missing, and the statement in {self.files.start_path} is not in the journal")
        if self.frontier.root() != self.checkpoint.root:
            raise RewrittenError("the records are not those that the checkpoint was signed over: they were rewritten")
        self.history.check_erased(self.erased)

    def check_signature(self) -> None:
        self.history.check_signature(self.checkpoint)

    def check_against(self, outside: Checkpoint) -> None:
        """Check that the journal extends a checkpoint kept elsewhere, whose size was among `roots_at`.

        One that ends in the pruned part cannot be compared: only its signature is checked.
        """
        if outside.size > self.frontier.size and outside.origin == self.checkpoint.origin:
            raise DamageError(
                self.frontier.size,
                f"it is missing: the outside checkpoint covers {outside.size} records, so the journal was cut short",
                self.head,
            )
        self.history.check_signature(outside)
        if outside.size >= self.first_seq and self.roots[outside.size] != outside.root:
            raise RewrittenError(
                f"the first {outside.size} records are not those in the outside checkpoint: history was rewritten"
            )

    def unsigned_tail(self) -> Iterator[tuple[Segment, int]]:
        """Each file that holds bytes past the checkpoint, with where they begin."""
        assert self.last
        segment, stretch = self.last
        if segment.path.stat().st_size > stretch.size_bytes:
            yield segment, stretch.size_bytes
        yield from ((later, 0) for later in self.files.segments(self.checkpoint.size))

    def check_tail(self) -> int:
        """Count the bytes past the checkpoint. An unfinished commit leaves chained lines, then perhaps a torn one."""
        seq, previous, size, torn = self.checkpoint.size, self.head, 0, False
        for segment, offset in self.unsigned_tail():
            for line in segment.lines(offset):
                size += len(line)
                torn = torn or not line.endswith(b"\n") or b"\0" in line
                if not torn:
                    seq, previous = seq + 1, check_next(line, seq, previous).hash
        return size

    def _begin(self, on_kept: Callable[[Record], None]) -> Record | None:
        if not (start := self.files.start()):
            return None
        record, prune = start
        self.first_seq, self.head, self.frontier = prune.first_seq, prune.prev, prune.start()
        previous_seq = -1
        for line in prune.carried:
            carried = self.history.add(line.encode())
            if not previous_seq < carried.seq < prune.first_seq:
                raise DamageError(record.seq, "the records that it carries are not in order before the first retained")
            previous_seq = carried.seq
            on_kept(carried)
        return record

    def _next_stretch(self, segment: Segment, stretches: Iterator[Stretch]) -> Stretch:
        seq = self.frontier.size
        if segment.first_seq != seq or seq % BLOCK_SIZE:
            observed = stated_previous(next(segment.lines(), b""))
            raise DamageError(seq, f"the next file begins at record {segment.first_seq}", self.head, observed)
        try:
            stretch = next(stretches)
            if stretch.first_prev in (self.head, None):
                return stretch
        except DamageError:
            pass
        # Segments are checked apart from each other. Only with the predecessor known can the first fault be named.
        return segment.check(self.checkpoint.size, self.head)
