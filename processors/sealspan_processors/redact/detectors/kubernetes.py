"""A Kubernetes Secret, in JSON or YAML: every value of its data is one, whatever its key."""

import re

from sealspan_processors.redact.detectors.named import RULE, string_members
from sealspan_processors.redact.extents import bracketed_end
from sealspan_processors.redact.scan import Detector, Scan

_NEXT_DOCUMENT = "\n---"
_DATA = re.compile(r"""(?:(?m:^)( *+)|["'])(?:stringData|data)(?:\\{0,31}+["'])?: *+(?:(\{)|\r*+\n)""")
_LINE = re.compile(r"( *+)([\w.-]++: *+(?:[|>][+-]?(?=\r*+\n))?)?([^\r\n]*+)\r*+\n?")


def _secret(scan: Scan, hit: int, _hit_end: int) -> int:
    text = scan.text
    position = text.rfind(_NEXT_DOCUMENT, 0, hit) + 1
    end = found if (found := text.find(_NEXT_DOCUMENT, hit)) >= 0 else len(text)
    while data := _DATA.search(text, position, end):
        if data[2]:
            position = bracketed_end(text, data.start(2))
            for _key, start, stop in string_members(text, data.end(), position):
                scan.cut(start, stop, RULE)
        else:
            position = _mask_block(scan, data.end(), len(data[1] or ""))
    return max(end, position)


def _mask_block(scan: Scan, position: int, outer_indent: int) -> int:
    """Returns the block's end. A line deeper than its first is part of a value, even if it looks like a key."""
    key_indent = 0
    while (line := _LINE.match(scan.text, position)) and line[0]:
        indent, is_blank = len(line[1]), line.end(1) == line.end(3)
        if not is_blank:
            if indent <= outer_indent:
                break
            key_indent = key_indent or indent
            scan.cut(line.start(3) if indent == key_indent else line.end(1), line.end(3), RULE)
        position = line.end()
    return position


DETECTORS = (Detector(r"""\bkind\\*["']?: ?\\*["']?Secret(?:List)?\b|\bstringData\\*["']?:""", _secret),)
