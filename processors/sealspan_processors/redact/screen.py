"""Finds, at the speed of RE2, the few texts and the few detectors that need Python."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

import re2

# Room for the automata's states. When it runs out RE2 starts afresh, which is slower but still linear.
_MAX_MEMORY = 32 << 20


def project(text: str) -> bytes:
    """One byte for each character, so that RE2's offsets are the text's own."""
    return text.encode("latin-1", "replace")


class Screen:
    """Built from the detectors' own triggers, so it cannot pass a text that one of them would match."""

    def __init__(self, triggers: tuple[str, ...]) -> None:
        options = re2.Options()
        options.encoding, options.max_mem, options.never_capture = re2.Options.Encoding.LATIN1, _MAX_MEMORY, True
        options.log_errors = False
        patterns = [project(trigger) for trigger in triggers]
        self.searches = [re2.compile(pattern, options).search for pattern in patterns]
        self._search_any = re2.compile(b"|".join(b"(?:%s)" % pattern for pattern in patterns), options).search
        self._set = re2.Set.SearchSet(options)
        # RE2 reports a set's failure as no match. One pattern that always matches tells the two apart.
        for pattern in [*patterns, b""]:
            self._set.Add(pattern)
        self._set.Compile()

    def triggered(self, projected: bytes) -> Sequence[int]:
        """The indexes of the triggers that match, in order."""
        matched = self._set.Match(projected)
        return sorted(matched)[:-1] if matched else range(len(self.searches))

    def suspects(self, texts: Sequence[str]) -> Iterator[int]:
        """The indexes of the texts that some trigger may match, from one pass over them all."""
        joined = project("\n".join(texts))
        if not (hit := self._search_any(joined)):
            return
        ends = list(accumulate([len(text) + 1 for text in texts]))
        while hit:
            index = bisect_right(ends, hit.start())
            yield index
            hit = self._search_any(joined, ends[index])


shared_screen = cache(Screen)
