"""Views of a text with its escapes undone, so that detectors need not know about them."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from sealspan_processors.redact.scan import BLANK, Cut
from sealspan_processors.span import MARKER_PREFIX

MARKER = re.compile(re.escape(MARKER_PREFIX) + r"[a-z][a-z_-]{0,31}(?::[0-9a-f]{16}:\d{1,12})?\]")

_ENTITY = r"&(?:amp|quot|lt|gt|apos|#3[49]|#x2[27]);"
_ENCODED = re.compile(rf"%[0-9A-Fa-f]{{2}}|\\{{1,8}}(?:/|u[0-9A-Fa-f]{{4}}|x[0-9A-Fa-f]{{2}})|{_ENTITY}")

# Outside ASCII only the letters of an email address matter, so other such text is spared the decoding.
_OTHER_LETTER = r"(?:\\u[0-9A-Fa-f]{4}|%[89A-Fa-f][0-9A-Fa-f])"
TRIGGER = (
    rf"%[0-7][0-9A-Fa-f]|\\(?:/|u00[0-7][0-9A-Fa-f]|x[2-7][0-9A-Fa-f])|{_ENTITY}"
    rf"|{_OTHER_LETTER}[\w.+-]*@|@[\w.-]*\\*{_OTHER_LETTER}"
)
"""An RE2 pattern for the texts that are worth decoding."""

# The two ways in which a shell puts a quote inside quotes, which become one escaped quote.
_SHELL_QUOTE = re.compile(r"""\\?'(?:\\{0,7}"\\?'\\{0,7}"\\?'|\\{1,8}'')""")
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b)\[[\d;]{0,16}m")
_ENTITIES = {
    "amp": "&",
    "quot": '"',
    "lt": "<",
    "gt": ">",
    "apos": "'",
    "#34": '"',
    "#39": "'",
    "#x22": '"',
    "#x27": "'",
}


def flatten(text: str) -> str:
    """A view of the same length, with escaped white space made real, and markers and colours blanked."""
    if MARKER_PREFIX in text:
        text = MARKER.sub(lambda found: BLANK * len(found[0]), text)
    if "\x1b" in text or ("\\" in text and "1b[" in text):
        text = _COLOUR.sub(lambda found: " " * len(found[0]), text)
    if "'" in text and ("\"'" in text or "\\''" in text or "\"\\'" in text):
        text = _SHELL_QUOTE.sub(lambda found: "\\" * (len(found[0]) - 1) + "'", text)
    if "\\" in text:
        for depth in (4, 2, 1) if "\\\\" in text else (1,):
            escape = "\\" * depth
            text = text.replace(escape + "n", "\r" * depth + "\n")
            text = text.replace(escape + "r", "\r" * (depth + 1)).replace(escape + "t", " " * (depth + 1))
    return text


class Decoded:
    """A text with one layer of percent, JSON and HTML escapes undone."""

    def __init__(self, original: str) -> None:
        self._original = original
        self.text = _ENCODED.sub(_character, original)

    def in_original(self, cuts: list[Cut]) -> Iterator[Cut]:
        if not cuts:
            return
        positions, shifts = [], [0]
        for escape in _ENCODED.finditer(self._original):
            positions.append(escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
        for start, end, rule in cuts:
            yield start + shifts[bisect_left(positions, start)], end + shifts[bisect_left(positions, end)], rule


def _character(escape: re.Match[str]) -> str:
    code = escape[0]
    if code[0] == "&":
        return _ENTITIES[code[1:-1]]
    if code[-1] == "/":
        return "/"
    point = int(code.lstrip("\\ux%"), 16)
    # One byte of several, or half of a pair, stands for some letter.
    return chr(point) if point < 0x80 or ("u" in code and not 0xD800 <= point <= 0xDFFF) else "x"
