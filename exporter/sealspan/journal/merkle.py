"""RFC 6962 Merkle trees: roots, and inclusion and consistency proofs."""

from collections.abc import Callable, Sequence
from hashlib import sha256

from sealspan.errors import CheckFailedError

EMPTY_ROOT = sha256(b"").digest()
BLOCK_LEVEL = 8
BLOCK_SIZE = 1 << BLOCK_LEVEL

Subtree = Callable[[int, int], bytes]
"""Gives the root over the leaves from a start up to, not including, a stop."""


class BadProofError(CheckFailedError):
    pass


def leaf_hash(data: bytes) -> bytes:
    # The two prefixes keep a leaf from posing as a node.
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The roots of a tree's complete subtrees, largest first: all that is needed to grow it."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        if len(peaks) != size.bit_count():
            raise BadProofError(f"a tree of {size} leaves has {size.bit_count()} complete subtrees, not {len(peaks)}")
        self.size, self.peaks = size, list(peaks)

    def copy(self) -> Frontier:
        return Frontier(self.size, self.peaks)

    def extend(self, nodes: Sequence[bytes], level: int = 0) -> list[bytes]:
        """Add leaves, or aligned subtrees of 2**level leaves. Return the roots of the blocks this completes."""
        old_size, row = self.size, list(nodes)
        self.size += len(row) << level
        new_peaks: list[bytes] = []
        blocks: list[bytes] = []
        while row:
            if level == BLOCK_LEVEL:
                blocks = row.copy()
            if old_size >> level & 1:
                row.insert(0, self.peaks.pop())
            if len(row) & 1:
                new_peaks.append(row.pop())
            row = list(map(node_hash, row[::2], row[1::2], strict=True))
            level += 1
        self.peaks += reversed(new_peaks)
        return blocks

    def root(self) -> bytes:
        if not self.peaks:
            return EMPTY_ROOT
        *lefts, root = self.peaks
        for left in reversed(lefts):
            root = node_hash(left, root)
        return root


def root_of(leaves: Sequence[bytes]) -> bytes:
    frontier = Frontier()
    frontier.extend(leaves)
    return frontier.root()


def split_point(start: int, stop: int) -> int:
    """A tree splits after the largest power of two below its size."""
    return start + (1 << (stop - start - 1).bit_length() - 1)


def subtrees_of(leaves: Sequence[bytes]) -> Subtree:
    """A `Subtree` over leaves in memory, for making many proofs."""
    known: dict[tuple[int, int], bytes] = {}

    def subtree(start: int, stop: int) -> bytes:
        if stop - start == 1:
            return leaves[start]
        if (start, stop) not in known:
            middle = split_point(start, stop)
            known[start, stop] = node_hash(subtree(start, middle), subtree(middle, stop))
        return known[start, stop]

    return subtree


def prove_inclusion(index: int, size: int, subtree: Subtree) -> list[bytes]:
    proof, start, stop = [], 0, size
    while stop - start > 1:
        middle = split_point(start, stop)
        if index < middle:
            proof.append(subtree(middle, stop))
            stop = middle
        else:
            proof.append(subtree(start, middle))
            start = middle
    return proof[::-1]


def prove_consistency(old_size: int, size: int, subtree: Subtree) -> list[bytes]:
    if old_size in (0, size):
        return []
    proof, start, stop = [], 0, size
    while stop != old_size:
        middle = split_point(start, stop)
        if old_size <= middle:
            proof.append(subtree(middle, stop))
            stop = middle
        else:
            proof.append(subtree(start, middle))
            start = middle
    if start:  # Otherwise this subtree is the old root, which the verifier has.
        proof.append(subtree(start, stop))
    return proof[::-1]


def check_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> None:
    if not 0 <= index < size or len(leaf) != len(EMPTY_ROOT) or _climb(index, size - 1, leaf, proof)[1] != root:
        raise BadProofError(f"the proof does not place leaf {index} in the tree of size {size}")


def check_consistency(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> None:
    if old_size == size:
        consistent = not proof and old_root == root and (size > 0 or root == EMPTY_ROOT)
    elif old_size == 0:
        consistent = not proof and old_root == EMPTY_ROOT
    elif old_size > size or not proof:
        consistent = False
    else:
        first, *rest = [old_root, *proof] if old_size.bit_count() == 1 else proof
        complete_levels = (old_size & -old_size).bit_length() - 1
        roots = _climb((old_size - 1) >> complete_levels, (size - 1) >> complete_levels, first, rest)
        consistent = roots == (old_root, root)
    if not consistent:
        raise BadProofError(f"the proof does not show that the tree of size {size} extends that of size {old_size}")


def _climb(index: int, last: int, node: bytes, proof: Sequence[bytes]) -> tuple[bytes, bytes]:
    """Walk up from `node`. Return the root of the tree that ends at it, and of the whole tree."""
    left_part = whole = node
    for sibling in proof:
        if last == 0 or len(sibling) != len(EMPTY_ROOT):
            raise BadProofError("the proof is too long or holds something that is not a hash")
        if index & 1 or index == last:
            left_part, whole = node_hash(sibling, left_part), node_hash(sibling, whole)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    if last:
        raise BadProofError("the proof is too short")
    return left_part, whole
