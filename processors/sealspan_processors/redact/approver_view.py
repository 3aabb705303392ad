"""What differs when a text is masked for someone who must judge it: a mask must not pass off a command as a value."""

import re

from sealspan_processors.redact.scan import Scan
from sealspan_processors.redact.shapes import is_generated
from sealspan_processors.span import marker

HIDES_MORE = "[MAY HIDE A COMMAND]"

_SHOWN_OF_SEGMENT = 4
_PATH = re.compile(r"""[^\s"'?#]*+""")
_SEGMENT = re.compile(r"[\w:.~%-]++")
_ACTIVE = re.compile(r"[\s;|&<>`]|\$[({]|\\[nrtu]")


def marker_for_approver(rule: str, hidden: str) -> str:
    return marker(rule) + HIDES_MORE if _ACTIVE.search(hidden) else marker(rule)


def random_segments(scan: Scan) -> None:
    """A webhook's secret and a document's id look alike. Their first characters are enough to tell two apart."""
    position = 0
    for path in scan.authorities[1::2]:
        start = max(path, position)
        position = scan.end_of(_PATH, start)
        for segment in _SEGMENT.finditer(scan.text, start, position):
            if is_generated(segment[0]):
                scan.cut(segment.start() + _SHOWN_OF_SEGMENT, segment.end(), "path")
