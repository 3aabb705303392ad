"""Redacts one text: finds every cut, merges them, and replaces them together."""

import hmac
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import re2

from sealspan_processors.redact import base64_text, escapes
from sealspan_processors.redact.approver_view import is_reference, marker_for_approver, random_segments, stored_values
from sealspan_processors.redact.custom import CustomPatterns
from sealspan_processors.redact.detectors import BUILT_IN, for_names
from sealspan_processors.redact.names import Names
from sealspan_processors.redact.rules import RedactionRules
from sealspan_processors.redact.scan import MEMBER_BREAK, Cut, Scan
from sealspan_processors.redact.screen import project, shared_screen
from sealspan_processors.span import marker

MAX_TEXT_LENGTH = 1 << 20
MAX_ENCODING_DEPTH = 4
MAX_PASSES = 8
MAX_REREAD_LENGTH = 4096
"""A second pass over a long tool result would cost half as much again."""

Removed = list[tuple[str, str]]
"""Collects what was taken out, each with its rule, so that its echoes can be found."""

_log = logging.getLogger(__name__)
_JSON_KEY = re.compile(r'(\\*")\s?:\s?\Z')
_JSON_VALUE_END = re.compile(r"\s*+(?:[,}\]]|\\+n|$)")


class Mode(NamedTuple):
    """How to read a text."""

    strict: bool = True
    spared: frozenset[str] = frozenset()
    """Rules that do not apply."""
    shape: Callable[[Scan], None] | None = None
    """What the whole text is known to be, such as a statement."""
    mark: Callable[[str, str], str] = lambda rule, _hidden: marker(rule)
    keeps: Callable[[Scan, Cut], bool] | None = None
    """Whether to leave what a built-in rule would cut."""


FREE_TEXT = Mode()
RECOGNISED = Mode(strict=False)
FOR_APPROVER = Mode(strict=False, shape=random_segments, mark=marker_for_approver, keeps=is_reference)
SECRETS_FOR_APPROVER = FOR_APPROVER._replace(shape=stored_values)


class Scrubber:
    def __init__(self, rules: RedactionRules, digest_key: bytes) -> None:
        self.names = Names((*rules.mask_keys, *rules.drop_keys), rules.allow_keys)
        self.custom = CustomPatterns(rules)
        self._own_rules = frozenset(rules.mask_patterns)
        self._digest_key = digest_key
        self._detectors = BUILT_IN
        if own_names := "|".join(map(_name_trigger, (*rules.mask_keys, *rules.drop_keys))):
            self._detectors += for_names(f"(?i:{own_names})")
        triggers = [detector.trigger for detector in self._detectors]
        self._screen = shared_screen((*triggers, escapes.TRIGGER, base64_text.TRIGGER))
        self._encoded, self._in_base64 = len(triggers), len(triggers) + 1

    def suspects(self, texts: Sequence[str]) -> Iterable[int]:
        """The indexes of the texts that `scrub` might change, in a mode with no shape."""
        if len(texts) < 3 or self.custom.masks_any or max(map(len, texts)) > MAX_TEXT_LENGTH:
            return range(len(texts))
        return self._screen.suspects(escapes.flatten("\n".join(texts)), map(len, texts))

    def scrub(self, text: str, mode: Mode = FREE_TEXT, removed: Removed | None = None) -> str:
        if len(text) > MAX_TEXT_LENGTH:
            return self.digest_marker("too-long", text)
        # A cut can take a delimiter with it, and so leave what follows in a place where a rule removes it.
        for _ in range(MAX_PASSES if mode.strict and len(text) <= MAX_REREAD_LENGTH else 1):
            if not (cuts := self._safe_cuts(text, mode)):
                break
            before, text, removed = text, self._replace(text, cuts, mode, removed), None
            if text == before:
                break
            if self._own_rules:  # They are written for the text as it was sent.
                mode = mode._replace(spared=mode.spared | self._own_rules)
        return text

    def scrub_together(self, texts: list[str], mode: Mode, removed: Removed | None) -> list[str]:
        """Scrub the members of a list, where one may tell what the next is, as in a command line."""
        joined = MEMBER_BREAK.join(texts)
        if len(joined) > MAX_TEXT_LENGTH:
            return [self.digest_marker("too-long", joined)]
        pending = _merged(self._safe_cuts(joined, mode))[::-1]
        if not pending and not self.custom.masks_any:
            return texts
        scrubbed = []
        for text, after in zip(texts, accumulate(len(text) + 1 for text in texts), strict=True):
            offset, cuts = after - len(text) - 1, []
            while pending and pending[-1][0] < after:
                start, end, rule = pending.pop()
                if start < after - 1:
                    cuts.append((start - offset, min(end, after - 1) - offset, rule))
                if end > after:
                    pending.append((after, end, rule))
            text = self._replace(text, cuts, mode, removed)
            # Users' patterns may be anchored to the ends of a value.
            scrubbed.append(self.scrub(text, mode, removed) if self.custom.masks_any else text)
        return scrubbed

    def digest(self, text: str) -> str:
        return hmac.digest(self._digest_key, text.encode(errors="replace"), "sha256")[:8].hex()

    def digest_marker(self, rule: str, text: str) -> str:
        """A marker that lets equal texts be matched, though not guessed without the key."""
        return marker(f"{rule}:{self.digest(text)}:{len(text)}")

    def _safe_cuts(self, text: str, mode: Mode) -> list[Cut]:
        try:
            return self._cuts(text, mode)
        except Exception as error:  # A fault in a detector costs one value: it must neither leak nor lose the batch.
            _log.error("a value was masked whole after a fault in redaction (%s)", type(error).__name__)
            return [(0, len(text), "unreadable")]

    def _cuts(self, text: str, mode: Mode, depth: int = 0) -> list[Cut]:
        view = escapes.flatten(text)
        projected = project(view)
        triggered = self._screen.triggered(projected)
        if not triggered and not mode.shape and not self.custom.masks_any:
            return []
        scan = Scan(view, self.names, mode.strict)
        for index in triggered:
            if index < self._encoded:
                self._detect(index, scan, projected)
        if mode.shape:
            mode.shape(scan)
        cuts = [cut for cut in scan.cuts if not mode.keeps(scan, cut)] if mode.keeps else scan.cuts
        if self.custom.masks_any:
            cuts += self.custom.cuts(view)
        if self._encoded in triggered:
            if depth == MAX_ENCODING_DEPTH:
                return [(0, len(text), "too-deep")]
            decoded = escapes.Decoded(view)
            cuts += decoded.in_original(self._cuts(decoded.text, mode._replace(shape=None), depth + 1))
        if self._in_base64 in triggered:
            inside = Mode(strict=False, spared=mode.spared)
            for start, end, content in base64_text.texts_in(view, projected, self._screen.search_for(self._in_base64)):
                if depth == MAX_ENCODING_DEPTH or self._cuts(content, inside, depth + 1):
                    cuts.append((start, end, "encoded"))
        if mode.spared:
            cuts = [cut for cut in cuts if cut[2] not in mode.spared]
        return self.custom.not_allowed(view, cuts) if self.custom.allows_any else cuts

    def _detect(self, index: int, scan: Scan, projected: bytes) -> None:
        _, find, strict_only = self._detectors[index]
        if strict_only and not scan.strict:
            return
        search, position = self._screen.search_for(index), 0
        while position < len(projected) and (hit := search(projected, position)):
            start, end = hit.span()
            position = max(find(scan, start, end), start + 1)

    def _replace(self, text: str, cuts: list[Cut], mode: Mode, removed: Removed | None) -> str:
        if removed is not None:
            removed += [(text[start:end], rule) for start, end, rule in cuts]
        parts: list[str] = []
        position = 0
        for start, end, rule in _merged(cuts):
            replacement = (self.digest_marker if rule == "prompt" else mode.mark)(rule, text[start:end])
            if text[start - 1] in ": " and _JSON_VALUE_END.match(text, end):
                # A number or an object becomes a string, so that the JSON round it can still be parsed.
                key = _JSON_KEY.search(text, max(0, start - 20), start)
                replacement = f"{key[1]}{replacement}{key[1]}" if key else replacement
            parts += text[position:start], replacement
            position = end
        parts.append(text[position:])
        return "".join(parts)


def _merged(cuts: list[Cut]) -> list[Cut]:
    """Join overlapping cuts. The one that starts first names the result, or else the one found first."""
    if len(cuts) < 2:
        return cuts
    merged: list[Cut] = []
    for cut in sorted(cuts, key=lambda cut: cut[0]):
        if not merged or cut[0] > merged[-1][1]:
            merged.append(cut)
        elif cut[1] > merged[-1][1]:
            merged[-1] = merged[-1][0], cut[1], merged[-1][2]
    return merged


def _name_trigger(glob: str) -> str:
    """An RE2 pattern for the names, inside a text, that a user's key pattern may match."""
    literal_parts = re.split(r"\[[^\]]*\]|[*?]", glob.lstrip("*") or "?")
    return r"[\w.-]*".join(re2.escape(part.encode("ascii", "replace").decode()) for part in literal_parts)
