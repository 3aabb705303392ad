"""Where a value ends in text that may be JSON, a repr, a shell line, or any of them cut short."""

import re

from sealspan_processors.redact.scan import MEMBER_BREAK

QUOTE = r"""\\*["'`]"""
# What parts two arguments: in a shell line, in a printed list, or in a real one.
GAP = r"""(?:\\*["'], ?[bu]?\\*["']|[ \t]+(?:\\+\r*\n[ \t]*)?|\f)"""

_OPENING_QUOTE = re.compile(r"""[bfruNE]?(\\{0,31}+)("{3}(?!["'])|'{3}(?!["'])|["'`\u201c\u2018])""")
_CLOSING_QUOTE = {"\u201c": "\u201d", "\u2018": "\u2019"}
_BRACKET_OR_QUOTE = re.compile(r"""[\[\]{}()]|(?<![\\\w])[bu]?\\{0,31}+["']""")
# Punctuation ends an unquoted value only where something else plainly begins.
_BARE = re.compile(
    r"""(?:[^\s"'`\\&;,<]++"""
    r"""|["'`](?=\w)"""
    r"""|\\++(?!["'`]|u00[0-7])"""
    r"""|[&;,](?![\w.\[\] -]{1,40}=|[\w-]{1,40}:|[\s"'{&]|\\+["']|$)"""
    r"""|<(?!/|br\b))*+"""
)
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}


def quoted_end(text: str, start: int, quote: str, escapes: int = 0) -> int:
    """The end of a string whose opening quote had `escapes` backslashes. An unclosed one runs to the end."""
    quote = _CLOSING_QUOTE.get(quote, quote)
    position = start
    while (found := text.find(quote, position)) >= 0:
        content = text[position:found]
        backslashes = len(content) - len(content.rstrip("\\"))
        if backslashes < escapes:
            return found - backslashes
        # Each level of quoting doubles the backslashes that belong to the content.
        # A repr doubles backslashes and leaves the other kind of quote alone, so after them a quote must look final.
        is_final = backslashes == escapes or text[found + 1 : found + 2] in ",;)]}\\\r\n"
        if backslashes % (2 * escapes + 2) == escapes and is_final:
            if not (quote == "'" == text[found + 1 : found + 2] and found > start):
                return found - escapes
            found += 1  # SQL and YAML double a quote to escape it.
        position = found + 1
    return len(text)


def quoted(text: str, position: int) -> tuple[int, int] | None:
    """The content of the string that opens here, if one does."""
    if not (opening := _OPENING_QUOTE.match(text, position)):
        return None
    if opening[1] and text.startswith(triple := (opening[1] + opening[2]) * 3, opening.start(1)):
        start = opening.start(1) + len(triple)
        return start, end if (end := text.find(triple, start)) >= 0 else len(text)
    return opening.end(), quoted_end(text, opening.end(), opening[2], len(opening[1]))


def bracketed_end(text: str, start: int) -> int:
    """Just past the bracket that closes the one at `start`, or the end of the text."""
    depth, position = 0, start
    while found := _BRACKET_OR_QUOTE.search(text, position):
        position = found.end()
        if content := quoted(text, found.start()):
            position = text.find(found[0][-1], content[1]) + 1 or len(text)
        elif (depth := depth + (1 if found[0] in "[{(" else -1)) == 0:
            return position
    return len(text)


def bare_end(text: str, start: int) -> int:
    found = _BARE.match(text, start)
    assert found  # The pattern can match nothing.
    return start + len(without_closers(found[0]))


def without_closers(value: str) -> str:
    """Drop the punctuation of the sentence or the brackets round a value."""
    for _ in range(8):
        last = value[-1:]
        if last and (last in ".,;:" or (last in _OPENERS and value.count(last) > value.count(_OPENERS[last]))):
            value = value[:-1]
        else:
            break
    return value


def argument(text: str, position: int, gap: str) -> tuple[int, int]:
    """The command-line argument that starts here, after `gap`."""
    if gap == MEMBER_BREAK:
        end = text.find(MEMBER_BREAK, position)
        return position, len(text) if end < 0 else end
    if gap.endswith(("'", '"')):
        return position, quoted_end(text, position, gap[-1], len(gap) - 1 - len(gap[:-1].rstrip("\\")))
    return quoted(text, position) or (position, bare_end(text, position))
