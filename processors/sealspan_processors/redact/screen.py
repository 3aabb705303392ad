"""Finds, at the speed of RE2, the few texts and the few detectors that need Python."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

import re2

# Room for the automata's states. When it runs out RE2 starts afresh, which is slower but still linear.
_MAX_MEMORY = 32 << 20


def project(text: str) -> bytes:
    """One byte for each character, so that RE2's offsets are the text's own."""
    return text.encode("latin-1", "replace")


class Screen:
    """Built from the detectors' own triggers, so it cannot pass a text that one of them would match."""

    def __init__(self, triggers: tuple[str, ...]) -> None:
        self._options = options = re2.Options()
        options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _MAX_MEMORY
        options.never_capture, options.log_errors = True, False
        self._patterns = list(map(project, triggers))
        self.search_for = cache(lambda index: self._search(self._patterns[index]))

    def triggered(self, projected: bytes) -> Sequence[int]:
        """The indexes of the triggers that match, in order."""
        matched = self._set.Match(projected)
        return sorted(matched)[:-1] if matched else range(len(self._patterns))

    def suspects(self, lines: str, lengths: Iterable[int]) -> Iterator[int]:
        """Of texts joined by line breaks, the indexes of those that some trigger may match, from one pass."""
        joined = project(lines)
        if not (hit := self._search_any(joined)):
            return
        ends = list(accumulate([length + 1 for length in lengths]))
        while hit:
            index = bisect_right(ends, hit.start())
            yield index
            hit = self._search_any(joined, ends[index])

    @cached_property
    def _set(self) -> Any:
        triggers = re2.Set.SearchSet(self._options)
        # RE2 reports a set's failure as no match. One pattern that always matches tells the two apart.
        for pattern in [*self._patterns, b""]:
            triggers.Add(pattern)
        triggers.Compile()
        return triggers

    @cached_property
    def _search_any(self) -> Callable[..., Any]:
        return self._search(b"|".join(b"(?:%s)" % pattern for pattern in self._patterns))

    def _search(self, pattern: bytes) -> Callable[..., Any]:
        search: Callable[..., Any] = re2.compile(pattern, self._options).search
        return search


shared_screen = cache(Screen)
