"""Checks a run of journal lines, and sums it up. Pure: the lines can come from a store or a bundle."""

from collections.abc import Callable, Iterable
from itertools import islice

import msgspec

from sealspan.errors import CheckFailedError
from sealspan.journal.merkle import BLOCK_LEVEL, BLOCK_SIZE, Frontier
from sealspan.journal.record import ERASABLE_KINDS, BadRecordError, Record, parse_line, stated_previous

STANDING_KINDS = frozenset({"origin", "key_rotation", "policy", "erasure", "prune"})
"""Housekeeping that stays in force, and so is needed to read later records."""


class DamageError(CheckFailedError):
    """The first record that fails, with the predecessor that it should name and the one that it does."""

    def __init__(self, seq: int, reason: str, expected: str | None = None, observed: str | None = None) -> None:
        super().__init__(seq, reason, expected, observed)
        self.seq, self.reason, self.expected_previous, self.observed_previous = seq, reason, expected, observed

    def __str__(self) -> str:
        return f"record {self.seq}: {self.reason}"


class Stretch(msgspec.Struct):
    """Consecutive, chained records from a block boundary on: what later checks need of them."""

    first_seq: int
    count: int = 0
    size_bytes: int = 0
    first_prev: str | None = None
    last_hash: str | None = None
    blocks: list[bytes] = []
    """The Merkle root of each complete block of records."""
    block_offsets: list[int] = []
    """Where each block begins, the incomplete one too."""
    loose_leaves: list[bytes] = []
    erased: list[int] = []
    kept_lines: list[bytes] = []
    """Standing housekeeping, and whatever else the caller asked to keep."""

    @property
    def stop(self) -> int:
        return self.first_seq + self.count

    def add_to(self, frontier: Frontier) -> None:
        frontier.extend(self.blocks, level=BLOCK_LEVEL)
        frontier.extend(self.loose_leaves)


def check_next(line: bytes, seq: int, previous: str | None) -> Record:
    """Check that a line is sound, is record `seq`, and follows `previous` if that is known."""
    try:
        record = parse_line(line)
    except BadRecordError as error:
        raise DamageError(seq, str(error), previous, stated_previous(line)) from None
    if record.seq != seq:
        reason = f"record {record.seq} stands in its place: records were removed, inserted or reordered"
    elif previous is not None and record.prev != previous:
        reason = "it does not follow the record before it: one of the two was rewritten"
    elif record.body_json is None and record.kind not in ERASABLE_KINDS:
        reason = "its body is missing, and housekeeping cannot be erased"
    else:
        return record
    raise DamageError(seq, reason, previous, record.prev)


def check_stretch(
    lines: Iterable[bytes],
    first_seq: int,
    stop: int,
    previous: str | None = None,
    keep: Callable[[Record], bool] | None = None,
) -> Stretch:
    """Check the lines up to record `stop`, or to their end. Raises `DamageError` at the first bad one."""
    stretch, offset = Stretch(first_seq), 0
    leaves = stretch.loose_leaves
    for seq, line in enumerate(islice(lines, stop - first_seq), first_seq):
        record = check_next(line, seq, previous)
        if not leaves:
            stretch.block_offsets.append(offset)
            stretch.first_prev = stretch.first_prev or record.prev
        previous = record.hash
        offset += len(line)
        leaves.append(bytes.fromhex(previous))
        if len(leaves) == BLOCK_SIZE:
            stretch.blocks += Frontier().extend(leaves)
            leaves.clear()
        if record.body_json is None:
            stretch.erased.append(seq)
        if record.kind in STANDING_KINDS or (keep and keep(record)):
            stretch.kept_lines.append(line)
    stretch.count = len(stretch.blocks) * BLOCK_SIZE + len(leaves)
    stretch.size_bytes, stretch.last_hash = offset, previous if stretch.count else None
    return stretch
