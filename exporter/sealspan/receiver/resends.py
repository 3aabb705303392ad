"""Remembers the newest spans, so that a resend is stored once."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from sealspan.lake.tables import digest_prefixes
from sealspan.lake.writer import DamagedFileError, LakeWriter

log = logging.getLogger(__name__)

# New spans pass through a small dict and a small array, since growing a large array costs a copy of it.
_FRESH_SPANS = 1 << 11
_RECENT_SPANS = 1 << 16
_GENERATIONS = 2
_SLOTS_PER_SPAN = 8


class _Sorted(NamedTuple):
    """Sixteen bytes a span: the front of its content digest, and its span id."""

    digests: np.ndarray
    span_ids: np.ndarray

    @classmethod
    def of(cls, digests: np.ndarray, span_ids: np.ndarray) -> Self:
        order = digests.argsort()
        return cls(digests[order], span_ids[order])

    def merged_with(self, other: Self) -> "_Sorted":
        places = self.digests.searchsorted(other.digests)
        return _Sorted(np.insert(self.digests, places, other.digests), np.insert(self.span_ids, places, other.span_ids))


class ResendWindow:
    """Knows at least the last `size` spans stored."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._fresh: dict[bytes, str] = {}
        self._older: list[_Sorted] = []
        # One look here spares most new spans a search of the large arrays.
        self._may_be_older = np.zeros(1 << (_SLOTS_PER_SPAN * size).bit_length(), bool)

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
            self._keep(_Sorted.of(rows["digest"].to_numpy(), _span_ids(digits)))

    def admit(self, span_ids: Sequence[str], digests: Sequence[bytes]) -> Collection[int]:
        """Remember these spans, and return the positions of those not seen before."""
        fresh, unseen = self._fresh, dict(zip(digests, range(len(digests)), strict=True))  # A batch may repeat a span.
        for digest in (unseen.keys() & fresh.keys()) | self._among_older(span_ids, digests):
            del unseen[digest]
        fresh.update(zip(unseen, map(span_ids.__getitem__, unseen.values()), strict=True))
        if len(fresh) >= min(_FRESH_SPANS, self._size):
            self._keep(_Sorted.of(digest_prefixes(list(fresh)), _span_ids("".join(fresh.values()))))
            fresh.clear()
        return unseen.values()

    def _among_older(self, span_ids: Sequence[str], digests: Sequence[bytes]) -> set[bytes]:
        prefixes, seen = digest_prefixes(digests), set()
        suspects = self._may_be_older[self._slots(prefixes)].nonzero()[0]
        wanted = prefixes[suspects]
        for older in self._older if len(wanted) else ():
            places = older.digests.searchsorted(wanted)
            for hit in (older.digests.take(places, mode="clip") == wanted).nonzero()[0]:
                if older.span_ids[places[hit]] == int(span_ids[suspects[hit]], 16):
                    seen.add(digests[suspects[hit]])
        return seen

    def _slots(self, prefixes: np.ndarray) -> np.ndarray:
        slots: np.ndarray = prefixes & (len(self._may_be_older) - 1)
        return slots

    def _keep(self, newest: _Sorted) -> None:
        older, generation = self._older, self._size // _GENERATIONS
        older.append(newest)
        self._may_be_older[self._slots(newest.digests)] = True
        if len(older) > 1 and len(older[-2].digests) < min(_RECENT_SPANS, generation):
            older[-2:] = [older[-2].merged_with(older[-1])]
        if len(older) > 1 and len(older[-1].digests) >= _RECENT_SPANS and len(older[-2].digests) < generation:
            older[-2:] = [older[-2].merged_with(older[-1])]
        while sum(len(generation.digests) for generation in older[1:]) >= self._size:
            del older[0]
            self._may_be_older[:] = False
            for kept in older:
                self._may_be_older[self._slots(kept.digests)] = True


def _span_ids(hex_digits: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(hex_digits), ">u8").astype(np.uint64)
