"""Fills a command template so that each argument reaches a POSIX shell as plain text."""

import re
import shlex
from collections.abc import Mapping, Sequence

from sealspan.boundary.errors import BoundaryError

Argument = str | int | Sequence[str | int]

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
        return " ".join(map(_quote, [value] if isinstance(value, str | int) else value))

    command = _PLACEHOLDER.sub(quoted, template)
    if unused:
        raise BoundaryError(f"the command template has no place for {{{min(unused)}}}")
    if not command.strip() or re.search("[\0\ud800-\udfff]", command):
        raise BoundaryError("a command cannot be empty, or hold a NUL character or invalid Unicode")
    return command


def _quote(value: str | int) -> str:
    # shlex leaves these bare, yet `A=b` can be an assignment, and `a,b` can complete a brace expansion.
    quoted = shlex.quote(str(value))
    return f"'{quoted}'" if not quoted.startswith("'") and re.search(r"[=,]|\.\.", quoted) else quoted


def _inside_quotes(before: str) -> bool:
    try:
        shlex.split(before)
    except ValueError:
        return True
    return False
