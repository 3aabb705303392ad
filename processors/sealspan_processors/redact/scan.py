"""What every detector works with: a text, and the cuts found in it so far."""

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from sealspan_processors.redact.names import Names, words

Cut = tuple[int, int, str]
"""Start, end and the name of the rule."""

# Joins the members of a list, so that a flag and its value can be seen together.
MEMBER_BREAK = "\f"
# Stands in for each character of a marker that the input already holds.
BLANK = "*"

# These rules go by where a value stands, not by what it is: most of what they remove is no secret.
BY_POSITION = frozenset({"query", "path", "sql", "header", "baggage", "prompt"})

RULE_NAMES = BY_POSITION | words("""
    secret token jwt bearer basic private-key userinfo login email card encoded echo
    dropped too-long too-deep unreadable
""")

_PLACEHOLDER = re.compile(
    r"[*•]++|[?-]|\.\.\.|…|\$\d{1,3}|%(?:\(\w++\))?[sdv]|\$[A-Z][A-Z_]*+"
    r"|\$?\{[A-Za-z_.]*+\}|\$?\{\{ ?[A-Za-z_.]++ ?\}\}|<[A-Za-z_ -]++>"
    r"|REDACTED(?::REDACTED)?|(?i:\[(?:redacted|filtered|masked|hidden)\])|__REDACTED__"
)
is_placeholder = _PLACEHOLDER.fullmatch


class Scan:
    """One pass over one text. With `strict`, whatever stands in a known risky place goes, recognised or not."""

    __slots__ = ("authorities", "cuts", "names", "strict", "text")

    def __init__(self, text: str, names: Names, strict: bool) -> None:
        self.text = text
        self.names = names
        self.strict = strict
        self.cuts: list[Cut] = []
        self.authorities: list[int] = []

    def cut(self, start: int, end: int, rule: str) -> int:
        """Mark a range for removal, unless it only stands for a secret. Returns its end."""
        if start < end and not is_placeholder(self.text, start, end):
            self.cuts.append((start, end, rule))
        return end

    def in_authority(self, position: int) -> bool:
        """Whether this is in a URL's `user:password@host:port`, which other detectors would misread."""
        return bisect_right(self.authorities, position) % 2 == 1

    def before(self, position: int, length: int) -> str:
        return self.text[max(0, position - length) : position]

    def end_of(self, pattern: re.Pattern[str], position: int) -> int:
        """Where a match that starts at `position` ends; with no match, `position`."""
        found = pattern.match(self.text, position)
        return found.end() if found else position

    def run_start(self, position: int, characters: str, limit: int = 128) -> int:
        """Where the run of `characters` that ends at `position` begins."""
        before = self.before(position, limit)
        return position - len(before) + len(before.rstrip(characters))


class Detector(NamedTuple):
    """A way to find one kind of secret.

    `trigger` is an RE2 pattern. It sees `?` for each character outside Latin-1, and matches no line break
    unless at its edges. `find` is called with the range of each match, makes its cuts, and returns where to
    search on. For time to stay linear it reads only a bounded distance back, or beyond what it returns.
    """

    trigger: str
    find: Callable[[Scan, int, int], int]
    strict_only: bool = False


def whole(rule: str, trigger: str) -> Detector:
    """The match is the secret."""
    return Detector(trigger, lambda scan, start, end: scan.cut(start, end, rule))


def following(rule: str, trigger: str, secret: str, *, strict_only: bool = False) -> Detector:
    """The secret comes right after the match. Its pattern must be bounded, or unable to fail."""
    pattern = re.compile(secret)
    return Detector(trigger, lambda scan, _start, end: scan.cut(end, scan.end_of(pattern, end), rule), strict_only)
