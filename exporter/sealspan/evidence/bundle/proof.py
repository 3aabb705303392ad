"""One inclusion proof for many leaves of an RFC 6962 tree. Pure.

It lists, from left to right, the roots of the largest complete subtrees that fill the gaps between the leaves.
Making it and checking it both stream, and a run of neighbouring leaves costs nothing.
"""

import re
from collections.abc import Iterable, Iterator

from sealspan.journal.merkle import BLOCK_SIZE, BadProofError, Frontier, Subtree

_HASH_LINE = re.compile(rb"[0-9a-f]{64}\n")


def gap_nodes(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The first leaf and the level of each subtree that fills a gap."""
    while start < stop:
        level = (stop - start).bit_length() - 1
        if start:
            level = min(level, (start & -start).bit_length() - 1)
        yield start, level
        start += 1 << level


def prove(indexes: Iterable[int], size: int, subtree: Subtree) -> Iterator[bytes]:
    """The lines of the proof for the leaves at the ascending `indexes`."""

    def gap(start: int, stop: int) -> Iterator[bytes]:
        for first, level in gap_nodes(start, stop):
            yield subtree(first, first + (1 << level)).hex().encode() + b"\n"

    position = 0
    for index in indexes:
        if index != position:
            yield from gap(position, index)
        position = index + 1
    yield from gap(position, size)


class ProvenTree:
    """Rebuilds a tree from some of its leaves, in order, and the lines of their proof."""

    def __init__(self, size: int, proof: Iterator[bytes], roots_at: Iterable[int] = ()) -> None:
        self.roots: dict[int, bytes] = {}
        """The root that the tree had at each of `roots_at`, unless that size lies inside a node of the proof."""
        self._size, self._proof, self._roots_at = size, proof, frozenset(roots_at)
        self._frontier = Frontier()
        self._waiting: list[bytes] = []
        self._position = 0

    def add(self, index: int, leaf: bytes) -> None:
        if not self._position <= index < self._size:
            raise BadProofError(f"leaf {index} is out of order, repeated, or outside the tree of size {self._size}")
        if index != self._position:
            self._fill(index)
        self._waiting.append(leaf)
        self._position += 1
        if len(self._waiting) == BLOCK_SIZE or self._position in self._roots_at:
            self._grow(self._waiting)

    def finish(self) -> bytes:
        """The root, which proves the leaves only if it is the one that was signed."""
        self._fill(self._size)
        return self._frontier.root()

    def _fill(self, stop: int) -> None:
        self._grow(self._waiting)
        for _, level in gap_nodes(self._position, stop):
            if not _HASH_LINE.fullmatch(line := next(self._proof, b"")):
                raise BadProofError("a proof is too short, or holds something that is not a hash")
            self._grow([bytes.fromhex(line.decode())], level)
        self._position = stop

    def _grow(self, nodes: list[bytes], level: int = 0) -> None:
        self._frontier.extend(nodes, level)
        nodes.clear()
        if self._frontier.size in self._roots_at:
            self.roots[self._frontier.size] = self._frontier.root()


def check_used_up(proof: Iterator[bytes]) -> None:
    if next(proof, None) is not None:
        raise BadProofError("a proof is too long")
