"""A journal's Merkle tree, as far as it is needed to show outsiders that it extends what they saw."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import msgspec

from sealspan.errors import CheckFailedError
from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import Signer
from sealspan.journal.reader import JournalReader, PrunedError
from sealspan.journal.witness.client import BehindError, ConflictError, ForkedError
from sealspan.journal.witness.files import WitnessedFiles, keep, read_checkpoint
from sealspan.layout import Layout

Hashes = dict[tuple[int, int], bytes]
"""Roots of subtrees, by their first leaf and the one after their last."""


class OtherJournalError(ConflictError):
    pass


@dataclass(frozen=True)
class Tree:
    """A signed checkpoint, and the hashes below it."""

    checkpoint: Checkpoint
    subtree: merkle.Subtree
    first_seq: int = 0

    @classmethod
    def of_store(cls, layout: Layout) -> Self:
        journal, kept = JournalReader(layout.journal), _kept_hashes(WitnessedFiles(layout.witnessed))

        def subtree(start: int, stop: int) -> bytes:
            return kept.get((start, stop)) or journal.subtree(start, stop)

        return cls(journal.checkpoint, subtree, journal.first_seq)

    @classmethod
    def empty(cls, signer: Signer) -> Self:
        """What can be signed before a journal exists: every history extends it."""
        return cls(Checkpoint.sign(0, merkle.EMPTY_ROOT, signer), merkle.subtrees_of([]))

    def root_at(self, size: int) -> bytes:
        if size == self.checkpoint.size:
            return self.checkpoint.root
        return self.subtree(0, size) if size else merkle.EMPTY_ROOT

    def proof_from(self, size: int) -> Sequence[bytes]:
        """Checked here, so that damage on this disk is never taken for a fork."""
        head = self.checkpoint
        proof = merkle.prove_consistency(size, head.size, self.subtree)
        merkle.check_consistency(size, self.root_at(size), head.size, head.root, proof)
        return proof

    def check_extends(self, earlier: Checkpoint) -> None:
        if earlier.origin != self.checkpoint.origin:
            raise OtherJournalError(f"it holds a checkpoint of another journal, {earlier.origin!r}")
        if earlier.size > self.checkpoint.size:
            raise BehindError(earlier.size, self.checkpoint.size)
        if earlier.size >= self.first_seq:  # Otherwise what it could be compared with has been pruned.
            self.proof_from(earlier.size)
            if self.root_at(earlier.size) != earlier.root:
                raise ForkedError(earlier.size)


def keep_proof_hashes(layout: Layout, first_seq: int) -> None:
    """Before the records below `first_seq` are pruned, keep the few hashes that a lagging witness will ask for."""
    files, tree = WitnessedFiles(layout.witnessed), Tree.of_store(layout)
    needed: Hashes = {}

    def noting(start: int, stop: int) -> bytes:
        return needed.setdefault((start, stop), tree.subtree(start, stop))

    for path in files.cosigned_paths():
        with suppress(PrunedError, CheckFailedError):  # A witness that is already lost must not hold up retention.
            if (size := read_checkpoint(path).size) < first_seq:
                noting(0, size)
                merkle.prove_consistency(size, first_seq, noting)
    if needed:
        keep(files.pruned_hashes_path, msgspec.json.encode(list(needed.items())))


def _kept_hashes(files: WitnessedFiles) -> Hashes:
    try:
        pairs = msgspec.json.decode(files.pruned_hashes_path.read_bytes(), type=list[tuple[tuple[int, int], bytes]])
    except FileNotFoundError, ValueError:
        return {}
    return dict(pairs)
