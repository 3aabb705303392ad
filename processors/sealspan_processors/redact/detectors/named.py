"""What the detectors that go by a name share."""

import re
from collections.abc import Iterator
from string import ascii_letters, digits

from sealspan_processors.redact.extents import quoted
from sealspan_processors.redact.names import MAX_NAME_LENGTH, Sensitivity
from sealspan_processors.redact.scan import Scan
from sealspan_processors.redact.shapes import is_secret

RULE = "secret"
SCHEME = re.compile(r"(?i:bearer|basic|token|bot|api-?key|key|ssws|ntlm|negotiate|splunk|dpop|sharedkey)(?: ++|%20)")
# A call of this kind takes the name of a secret, not its value.
LOOKUP = re.compile(r"(?i)get|env|read|load|fetch|input|pop")

_NAME_CHARACTERS = ascii_letters + digits + "_.-"
_REST_OF_NAME = re.compile(r"[\w.-]*+(?: (?i:codes?|phrase|number)\b)?", re.ASCII)
_MEMBER = re.compile(r"""(?<![\w./-])([\w./-]*+)(?:\\{0,31}+["'])?\s{0,8}+:\s*+""")


def name_at(scan: Scan, position: int) -> tuple[int, int, Sensitivity]:
    """The range and the sensitivity of the name that covers this position."""
    start, end = scan.run_start(position, _NAME_CHARACTERS), scan.end_of(_REST_OF_NAME, position)
    name = scan.text[start:end]
    if name.lower() == "key" and scan.before(start, 1) == " ":  # As people write it: "API key".
        name = scan.text[scan.run_start(start - 1, ascii_letters) : end]
    return start, end, scan.names.sensitivity(name[-MAX_NAME_LENGTH:])


def mask_value(scan: Scan, start: int, end: int, sensitivity: Sensitivity) -> int:
    """Mask a value if it is a secret, given its name. Returns where to search on."""
    if scheme := SCHEME.match(scan.text, start, end):
        start = scheme.end()
    if is_secret(scan.text[start:end], sensitivity):
        return scan.cut(start, end, RULE)
    # A value that stays may itself hold `name=value`, so a short one is searched too.
    return start if end - start < 256 else end


def string_members(text: str, position: int, end: int) -> Iterator[tuple[str, int, int]]:
    """Each key that has a string as its value, at any depth of JSON or a repr, and where that string lies."""
    while member := _MEMBER.search(text, position, end):
        position = member.end()
        if value := quoted(text, position):
            position = value[1]
            yield member[1], *value
