"""Keeps senders' text inert in terminals and spreadsheets."""

import re

# Control characters, line separators, and the marks that reorder or hide text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")  # noqa: RUF001


def printable(text: str) -> str:
    """One line that cannot drive a terminal."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def json_printable(json: str) -> str:
    """The same JSON value, with nothing in it that can drive a terminal."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json)


def csv_cell(text: str) -> str:
    """Text that no spreadsheet runs as a formula. Line feeds and tabs stay, as CSV can hold them."""
    shown = text
    if not text.isprintable():
        shown = _UNPRINTABLE.sub(lambda match: match[0] if match[0] in "\n\t" else printable(match[0]), text)
    return f"'{shown}" if _FORMULA.match(text) else shown
