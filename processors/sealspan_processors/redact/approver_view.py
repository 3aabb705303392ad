"""What differs when a text is masked for someone who must judge it: a mask must not pass off a command as a value."""

import re
from typing import Annotated

import msgspec

from sealspan_processors.redact.detectors.named import RULE, string_members
from sealspan_processors.redact.names import words
from sealspan_processors.redact.scan import Cut, Scan
from sealspan_processors.redact.shapes import is_generated
from sealspan_processors.span import marker

HIDES_MORE = "[MAY HIDE A COMMAND]"

_SHOWN_OF_SEGMENT = 4
_DESCRIBING = words("apiVersion kind name namespace type op path from description visibility")
_PATH = re.compile(r"""[^\s"'?#]*+""")
_SEGMENT = re.compile(r"[\w:.~%-]++")
_ACTIVE = re.compile(r"[\s;|&<>`]|\$[({]|\\[nrtu]")
_NAMES_A_SECRET = re.compile(r"(?i)secret[_-]?(?:name|ref)\Z")
_UNDER_SECRET = re.compile(r'"(\w*[Ss]ecrets?)"\s*:\s*\Z')

_Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9.-]*\Z")]
_File = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]*\Z")]


class _Item(msgspec.Struct, forbid_unknown_fields=True):
    key: _File
    path: _File
    mode: int = 0


class _Reference(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """How a Kubernetes manifest points at a secret. It has no place for the value."""

    name: _Name = ""
    secret_name: _Name = ""
    namespace: _Name = ""
    optional: bool = False
    default_mode: int = 0
    items: tuple[_Item, ...] = ()


_decode_references = msgspec.json.Decoder(_Reference | list[_Reference]).decode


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
        if key not in _DESCRIBING and not _NAMES_A_SECRET.search(key):
            scan.cut(start, end, RULE)


def is_reference(scan: Scan, cut: Cut) -> bool:
    """All that is nested under `secret` is cut, but an approver must see which secret a workload is given."""
    start, end, rule = cut
    owner = _UNDER_SECRET.search(scan.before(start, 128)) if rule == RULE else None
    if not owner:
        return False
    try:
        _decode_references(scan.text[start:end])
    except msgspec.DecodeError, UnicodeError:
        return False
    keys = owner[1], *(key for key, _, _ in string_members(scan.text, start, end))
    return not any(key in scan.names.masked for key in keys)
