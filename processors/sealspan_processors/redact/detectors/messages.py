"""Chat messages, under whatever key a library puts them: known by a role beside the content."""

import re

from sealspan_processors.redact.extents import QUOTE, bracketed_end, quoted
from sealspan_processors.redact.scan import Detector, Scan

_ROLE = rf"{QUOTE}role{QUOTE}: ?{QUOTE}(?:system|developer|user|assistant|model|human){QUOTE}"
_CONTENT = rf"{QUOTE}(?:content|parts){QUOTE}: ?"
_ROLE_BEFORE = re.compile(rf"{_ROLE}, ?\Z")
_ROLE_AFTER = re.compile(rf"""(?:\\{{0,31}}["'])?, ?{_ROLE}""")


def _message(scan: Scan, start: int, end: int) -> int:
    text = scan.text
    has_role = _ROLE_BEFORE.search(scan.before(start, 80))
    if content := quoted(text, end):
        if has_role or _ROLE_AFTER.match(text, content[1]):
            return scan.cut(*content, "prompt")
        return content[1]
    return scan.cut(end, bracketed_end(text, end), "prompt") if has_role and text.startswith("[", end) else end


DETECTORS = (Detector(_CONTENT, _message, strict_only=True),)
