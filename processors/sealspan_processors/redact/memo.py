"""Most attributes and names recur, so each distinct one is decoded and redacted once, and remembered."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import decode_attributes, decode_text
from sealspan_processors.redact.echoes import Secrets, secrets_among
from sealspan_processors.redact.redactor import Redactor
from sealspan_processors.redact.scrubber import Removed
from sealspan_processors.span import JsonObject, storable

MEMO_BYTES = 2 << 20
_RENEW_AFTER_BYTES = 64 << 20
_ENTRY_OVERHEAD = 300

Entry = list[Any]
"""A key and its value. The lookup that finds an attribute new leaves this empty, and a column is filled at once."""


class Memo:
    """Keyed by the bytes that were sent. Not thread-safe."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._attributes: defaultdict[bytes, Entry] = defaultdict(list)
        self._secrets: dict[int, Secrets] = {}
        """By the `id` of an entry, with which each is added and dropped."""
        self._texts: dict[bytes, str] = {}
        self._kept = [0, 0, 0]
        self._bytes = 0

    def trim(self) -> None:
        """Once it is full, drop what came since: mostly one-off values, and cheapest to free while they are cached."""
        tables: list[dict[Any, Any]] = [self._attributes, self._secrets, self._texts]
        if self._bytes < MEMO_BYTES:
            self._kept = list(map(len, tables))
            return
        if self._bytes > _RENEW_AFTER_BYTES:  # What recurs can change.
            self._kept, self._bytes = [0, 0, 0], 0
        for table, kept in zip(tables, self._kept, strict=True):
            _cut(table, kept)

    def redact_each(self, owners: Iterable[Sequence[bytes]]) -> list[list[Entry]]:
        """The attributes of each owner, redacted and ready to store."""
        known, look_up = len(self._attributes), self._attributes.__getitem__
        try:
            entries = [list(map(look_up, encoded[:])) for encoded in owners]
            if unseen := len(self._attributes) - known:
                self._fill_newest(unseen)
        except BaseException:
            _cut(self._attributes, known)
            raise
        return entries

    def redact(self, attributes: Sequence[bytes]) -> JsonObject:
        return dict(self.redact_each([attributes])[0])

    def described(self, owner: otlp.Scope | otlp.Event | otlp.Link) -> JsonObject:
        return {"attributes": self.redact(owner.attributes), "dropped_attributes": owner.dropped_attributes_count}

    def secrets_in(self, entries: Iterable[Entry]) -> Secrets:
        """What was taken out of these attributes."""
        secrets: Secrets = {}
        for found in filter(None, map(self._secrets.get, map(id, entries))):
            secrets |= found
        return secrets

    def texts(self, column: list[bytes]) -> list[str]:
        for raw in set(column).difference(self._texts):
            self.text(raw)
        return list(map(self._texts.__getitem__, column))

    def text(self, raw: bytes) -> str:
        if (text := self._texts.get(raw)) is None:
            text = self._texts[raw] = self._redactor.text(decode_text(raw))
            self._bytes += 2 * len(raw) + _ENTRY_OVERHEAD
        return text

    def _fill_newest(self, count: int) -> None:
        encoded = list(islice(reversed(self._attributes), count))
        entries = list(islice(reversed(self._attributes.values()), count))
        removed: dict[int, Removed] = {}
        for entry, pair in zip(entries, self._redactor.attributes(decode_attributes(encoded), removed), strict=True):
            entry += pair if type(pair[1]) is str else (pair[0], storable(pair[1]))
        for index, taken in removed.items():
            self._secrets[id(entries[index])] = secrets_among(taken)
        self._bytes += 2 * sum(map(len, encoded)) + _ENTRY_OVERHEAD * (count + len(removed))


def _cut(table: dict[Any, Any], size: int) -> None:
    for _ in range(len(table) - size):
        table.popitem()
