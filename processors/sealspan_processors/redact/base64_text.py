"""Finds text that is written in base64, as APIs do with files and Kubernetes does with secrets."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from sealspan_processors.base64_digits import decode_either_alphabet

# Four digits hold three bytes. In ASCII the top bit of each is clear, which ids and binary data seldom manage.
_THREE_IN_ASCII = r"[A-Za-f][A-HQ-Xg-nw-z0-3][ABEFIJMNQRUVYZcdghklopstwx014589][\w+/-]"
TRIGGER = rf"\b(?:{_THREE_IN_ASCII}){{4}}"
"""An RE2 pattern for the start of such a text."""

_WRAPPED_DIGITS = re.compile(r"(?:(?:[\w+/-]{4}){15,19}+\r*+\n[ \t]*+(?=[\w+/-]))*+[\w+/-]*+=*+", re.ASCII)
_NOT_DIGITS = re.compile(r"[\s=]++")


def texts_in(view: str, projected: bytes, search: Callable[..., Any]) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the content of each. `search` looks for `TRIGGER`."""
    end = 0
    while hit := search(projected, end):
        found = _WRAPPED_DIGITS.match(view, hit.start())
        assert found  # Every part of the pattern is optional.
        digits, end = _NOT_DIGITS.sub("", found[0]), found.end()
        content = decode_either_alphabet(digits + "A" * (-len(digits) % 4))
        # Without its zero bytes, the UTF-16 of PowerShell's encoded commands reads as ASCII.
        yield hit.start(), end, content.replace(b"\0", b"").decode(errors="replace")
