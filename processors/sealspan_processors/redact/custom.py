"""Applies users' own patterns."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sealspan_processors.redact.rules import RedactionRules, compile_pattern
from sealspan_processors.redact.scan import BLANK, Cut

# One RE2 search is linear, but each of many may read to the end of the text. Their number is limited to suit.
_MIN_MATCHES = 256
_CHARACTERS_SEARCHED = 1 << 28


class CustomPatterns:
    def __init__(self, rules: RedactionRules) -> None:
        self._masks = {name: compile_pattern(pattern) for name, pattern in rules.mask_patterns.items()}
        self._allowed = list(map(compile_pattern, rules.allow_patterns))
        self._drops = list(map(compile_pattern, rules.drop_patterns))
        self.masks_any, self.allows_any, self.drops_any = bool(self._masks), bool(self._allowed), bool(self._drops)

    def cuts(self, text: str) -> Iterator[Cut]:
        """Where a pattern has a group, only the first group goes. Past the limit of matches, all the rest does."""
        limit = _match_limit(text)
        for name, pattern in self._masks.items():
            for count, found in enumerate(_matches(pattern, text, limit + 1)):
                start, end = found.span(1 if pattern.groups and found.start(1) >= 0 else 0)
                if count == limit:
                    yield start, len(text), name
                elif text[start:end].strip(BLANK):
                    yield start, end, name

    def not_allowed(self, text: str, cuts: list[Cut]) -> list[Cut]:
        """The cuts that lie wholly inside no match of an allowing pattern."""
        for pattern in self._allowed:
            if cuts and (spans := [found.span() for found in _matches(pattern, text, _match_limit(text))]):
                cuts = [cut for cut in cuts if not _is_inside(cut, spans)]
        return cuts

    def drops(self, text: str) -> bool:
        return any(pattern.search(text.encode(errors="replace")) for pattern in self._drops)


def _match_limit(text: str) -> int:
    return max(_MIN_MATCHES, _CHARACTERS_SEARCHED // (len(text) + 1))


def _matches(pattern: Any, text: str, limit: int) -> Iterator[Any]:
    encoded = text.encode(errors="replace")
    # The wrapper is several times quicker on bytes, whose offsets serve when the text is ASCII.
    return islice(pattern.finditer(encoded if text.isascii() else encoded.decode()), limit)


def _is_inside(cut: Cut, spans: list[tuple[int, int]]) -> bool:
    index = bisect_right(spans, cut[0], key=lambda span: span[0])
    return index > 0 and cut[1] <= spans[index - 1][1]
