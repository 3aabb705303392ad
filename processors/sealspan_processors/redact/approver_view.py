"""What differs when a text is masked for someone who must judge it: a mask must not pass off a command as a value."""

import re

from sealspan_processors.redact.detectors.named import RULE, string_members
from sealspan_processors.redact.names import words
from sealspan_processors.redact.scan import Scan
from sealspan_processors.redact.shapes import is_generated
from sealspan_processors.span import marker

HIDES_MORE = "[MAY HIDE A COMMAND]"

_SHOWN_OF_SEGMENT = 4
_DESCRIBING = words("apiVersion kind name namespace type op path from description visibility")
_PATH = re.compile(r"""[^\s"'?#]*+""")
_SEGMENT = re.compile(r"[\w:.~%-]++")
_ACTIVE = re.compile(r"[\s;|&<>`]|\$[({]|\\[nrtu]")


def marker_for_approver(rule: str, hidden: str) -> str:
    return marker(rule) + HIDES_MORE if rule == "encoded" or _ACTIVE.search(hidden) else marker(rule)


def random_segments(scan: Scan) -> None:
    """A webhook's secret and a document's id look alike. Their first characters are enough to tell two apart."""
    position = 0
    for path in scan.authorities[1::2]:
        start = max(path, position)
        position = scan.end_of(_PATH, start)
        for segment in _SEGMENT.finditer(scan.text, start, position):
            if is_generated(segment[0]):
                scan.cut(segment.start() + _SHOWN_OF_SEGMENT, segment.end(), "path")


def stored_values(scan: Scan) -> None:
    """The body of a write to a store of secrets, where a value can have any key."""
    random_segments(scan)
    for key, start, end in string_members(scan.text, 0, len(scan.text)):
        if key not in _DESCRIBING:
            scan.cut(start, end, RULE)
