"""Most attributes and names recur, so each distinct one is decoded and redacted once, and remembered."""

from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Any

from sealspan_processors.decode import decode_attributes, decode_text
from sealspan_processors.redact.echoes import Secrets, secrets_among
from sealspan_processors.redact.redactor import Redactor
from sealspan_processors.redact.scrubber import Removed
from sealspan_processors.span import JsonObject, storable

MEMO_BYTES = 2 << 20
_RENEW_AFTER_BYTES = 64 << 20
_ENTRY_OVERHEAD = 300


class Memo:
    """Keyed by the bytes that were sent. Not thread-safe."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.attributes: dict[bytes, tuple[str, Any]] = {}
        self._secrets: dict[bytes, Secrets] = {}
        self._texts: dict[bytes, str] = {}
        self._kept = [0, 0, 0]
        self._bytes = 0

    def trim(self) -> None:
        """Once it is full, drop what came since: mostly one-off values, and cheapest to free while they are cached."""
        tables: list[dict[bytes, Any]] = [self.attributes, self._secrets, self._texts]
        if self._bytes < MEMO_BYTES:
            self._kept = list(map(len, tables))
            return
        if self._bytes > _RENEW_AFTER_BYTES:  # What recurs can change.
            self._kept, self._bytes = [0, 0, 0], 0
        for table, kept in zip(tables, self._kept, strict=True):
            for _ in range(len(table) - kept):
                table.popitem()

    def learn(self, encoded: Iterable[bytes]) -> None:
        """Make sure that `attributes` holds each of these, redacted and ready to store."""
        if not (unseen := list(dict.fromkeys(filterfalse(self.attributes.__contains__, encoded)))):
            return
        removed: dict[int, Removed] = {}
        pairs = self._redactor.attributes(decode_attributes(unseen), removed)
        stored = [pair if type(pair[1]) is str else (pair[0], storable(pair[1])) for pair in pairs]
        self.attributes.update(zip(unseen, stored, strict=True))
        for index, taken in removed.items():
            self._secrets[unseen[index]] = secrets_among(taken)
        self._bytes += 2 * sum(map(len, unseen)) + _ENTRY_OVERHEAD * (len(unseen) + len(removed))

    def redact(self, attributes: Sequence[bytes]) -> JsonObject:
        encoded = attributes[:]
        self.learn(encoded)
        return dict(map(self.attributes.__getitem__, encoded))

    def secrets_in(self, encoded: Iterable[bytes]) -> Secrets:
        """What was taken out of these attributes, which have been learned."""
        secrets: Secrets = {}
        for found in filter(None, map(self._secrets.get, encoded)):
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
