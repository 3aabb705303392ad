"""Fills a command template so that each argument reaches a POSIX shell as plain text."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from sealspan.boundary.errors import BoundaryError

Word = str | int | float | PurePath
Argument = Word | Sequence[Word]

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")
# Inside these, the shell reads quotes by other rules. Where they end takes a full parser to tell.
_OTHER_QUOTING = re.compile(r"`|<<|\$'|\$\(|\(\(|\$\[|\[\[|\$\{(?!\w+\})|(?:^|[\s;&|()<>])#")


def fill(template: str, arguments: Mapping[str, Argument]) -> str:
    """Replace each `{name}` with its quoted argument; a list becomes several words. Other braces are left alone."""
    unused = set(arguments)

    def quoted(found: re.Match[str]) -> str:
        name, before = found[1], template[: found.start()]
        if name not in arguments:
            if _inside_quotes(before):
                return found[0]  # Someone else's syntax, as in awk '{print}'.
            raise BoundaryError(f"the command template has no argument for {{{name}}}")
        if _inside_quotes(before) or _OTHER_QUOTING.search(before):
            raise BoundaryError(
                f"{{{name}}} must not stand in quotes, or after a substitution, here-document or comment: "
                "its quoting would not hold there"
            )
        unused.discard(name)
        value = arguments[name]
        words = value if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray) else [value]
        if not all(isinstance(word, Word) for word in words):
            raise BoundaryError(f"the argument for {{{name}}} must be text, a number or a path, or a list of those")
        before_redirection = template.startswith(("<", ">"), found.end())
        return " ".join(_quote(str(word), before_redirection) for word in words)

    command = _PLACEHOLDER.sub(quoted, template)
    if unused:
        raise BoundaryError(f"the command template has no place for {{{min(unused)}}}")
    if not command.strip() or re.search("[\0\ud800-\udfff]", command):
        raise BoundaryError("a command cannot be empty, or hold a NUL character or invalid Unicode")
    return command


def _quote(word: str, before_redirection: bool) -> str:
    # shlex leaves these bare, yet `A=b` can be an assignment, `a,b` a brace expansion, and the 2 of `2>` a descriptor.
    if (quoted := shlex.quote(word)) == word and (before_redirection or re.search(r"[=,]|\.\.", word)):
        return f"'{word}'"
    return quoted


def _inside_quotes(before: str) -> bool:
    try:
        shlex.split(before)
    except ValueError:
        return True
    return False
