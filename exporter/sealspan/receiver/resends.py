"""Remembers the newest spans, so that a resend is stored once."""

import logging
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from sealspan.lake.tables import digest_prefixes
from sealspan.lake.writer import DamagedFileError, LakeWriter

log = logging.getLogger(__name__)

_SPANS_A_BLOCK = 1 << 17
_SPANS_A_WORD = 2
_PATTERN_BITS = 14
_PATTERNS = np.bitwise_or.reduce(1 << (np.frombuffer(os.urandom(40 << _PATTERN_BITS), np.int64) & 63).reshape(5, -1))
"""Words with five bits set, for the Bloom filter: looking one up is quicker than making it."""


class _Block(NamedTuple):
    """Sixteen bytes a span: the front of its content digest, and its span id. Sorted by the first."""

    prefixes: np.ndarray
    span_ids: np.ndarray


class ResendWindow:
    """Knows at least the last `size` spans stored.

    Nearly every span is new, which one word of a Bloom filter shows. Only the rest are searched for.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._blocks: list[_Block] = []
        self._newest_prefixes, self._newest_ids = bytearray(), bytearray()
        self._filter = np.zeros(1 << (size // _SPANS_A_WORD).bit_length(), np.int64)

    def load(self, lake: LakeWriter) -> None:
        wanted, files = self._size, []
        for file in reversed(lake.manifest.of("spans")):
            if wanted <= 0:
                break
            files.append(file)
            wanted -= file.rows
        for file in reversed(files):
            try:
                rows = lake.read(file, ["digest", "span_id"]).combine_chunks()
            except DamagedFileError as error:  # The evidence is still written while an analytical copy is broken.
                log.error("%s, so a resend of its spans would be stored again", error)
                continue
            digits = rows["span_id"].chunk(0).buffers()[2][: 16 * rows.num_rows].to_pybytes().decode()
            prefixes = rows["digest"].to_numpy()
            self._keep(prefixes, digits, *self._places(prefixes))

    def admit(self, span_ids: Sequence[str], digests: Sequence[bytes]) -> Collection[int]:
        """Remember these spans, and return the positions of those not seen before."""
        words, bits = self._places(prefixes := digest_prefixes(digests))
        suspects = (self._filter[words] & bits == bits).nonzero()[0]
        if not len(suspects) and len(set(digests)) == len(digests):
            self._keep(prefixes, "".join(span_ids), words, bits)
            return range(len(digests))
        known = self._among(np.sort(prefixes[suspects]))
        pairs = zip(suspects.tolist(), prefixes[suspects].tolist(), strict=True)
        seen = {i for i, prefix in pairs if (prefix, int(span_ids[i], 16)) in known}
        new = list({digest: i for i, digest in enumerate(digests) if i not in seen}.values())  # It may repeat a span.
        self._keep(prefixes[new], "".join(map(span_ids.__getitem__, new)), words[new], bits[new])
        return new

    def _among(self, wanted: np.ndarray) -> set[tuple[int, int]]:
        """The remembered spans that have one of these prefixes, and a few more."""
        newest = self._newest()
        found = [(newest, np.isin(newest.prefixes.astype(np.uint16), wanted.astype(np.uint16), kind="table"))]
        for block in self._blocks:
            places = block.prefixes.searchsorted(wanted)
            found.append((block, places[block.prefixes.take(places, mode="clip") == wanted]))
        return {
            pair
            for block, at in found
            for pair in zip(block.prefixes[at].tolist(), block.span_ids[at].tolist(), strict=True)
        }

    def _places(self, prefixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return prefixes & (len(self._filter) - 1), _PATTERNS[prefixes >> (64 - _PATTERN_BITS)]

    def _newest(self) -> _Block:
        return _Block(np.frombuffer(self._newest_prefixes, np.int64), np.frombuffer(self._newest_ids, ">u8"))

    def _keep(self, prefixes: np.ndarray, hex_ids: str, words: np.ndarray, bits: np.ndarray) -> None:
        np.bitwise_or.at(self._filter, words, bits)
        self._newest_prefixes += prefixes.tobytes()
        self._newest_ids += bytes.fromhex(hex_ids)
        if len(self._newest_ids) >= 8 * min(_SPANS_A_BLOCK, self._size // 2):
            order = (newest := self._newest()).prefixes.argsort()
            self._blocks.append(_Block(newest.prefixes[order], newest.span_ids[order]))
            self._newest_prefixes, self._newest_ids = bytearray(), bytearray()
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        """A third at a time, since the filter must then be made again."""
        if (held := sum(len(block.prefixes) for block in self._blocks)) < self._size * 3 // 2:
            return
        while held - len(self._blocks[0].prefixes) >= self._size:
            held -= len(self._blocks.pop(0).prefixes)
        self._filter[:] = 0
        for block in self._blocks:
            np.bitwise_or.at(self._filter, *self._places(block.prefixes))
