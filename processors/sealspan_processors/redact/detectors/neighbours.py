"""A name whose value stands apart from it: after a flag, in a pair, in a `value` field, or inside an XML element."""

import re

from sealspan_processors.redact.detectors.named import LOOKUP, RULE, mask_value, name_at
from sealspan_processors.redact.extents import GAP, argument
from sealspan_processors.redact.names import Sensitivity, words
from sealspan_processors.redact.scan import MEMBER_BREAK, Detector, Scan
from sealspan_processors.redact.shapes import is_unlike_a_word

_GAP = re.compile(GAP)
_SAID_OF_A_FLAG = words("flag option argument is or and to must requires PASSWORD TOKEN SECRET")
_ANOTHER_NAME = re.compile(r"x-[a-z0-9-]+|content-md5|[a-z]++(?:_[a-z]++(?=_))*+_v?\d\d?")

_FIELD_SIGN = r"""(?:\\{0,31}["'])?(?: ?[:=]>? ?|>)"""
_NAME_FIELD = re.compile(rf"""(?i:name|key|header|field|type|id){_FIELD_SIGN}\\*["']?[\w/]*\Z""")
_VALUE_FIELD = rf"""(?<![\w/])(?i:(?:parameter|string)?value){_FIELD_SIGN}(?:\{{\\*+"stringValue\\*+": ?)?"""
# The rest of the same object, element or YAML item, up to its value.
_VALUE_AFTER = re.compile(rf"(?:(?!(?<!/)[Nn]ame\W|/>|\n *- )[^{{}}]){{1,160}}?{_VALUE_FIELD}|(?: content=)")
_VALUE_BEFORE = re.compile(rf"\{{[^{{}}]{{0,80}}?{_VALUE_FIELD}(?=[^{{}}]*+$)")
_FORM_PART = re.compile(r"""\\*+"(?:\r*+\n){2,4}+([^\r\n]*+)""")


def _flag(scan: Scan, hit: int, hit_end: int) -> int:
    return _neighbour(scan, scan.text.index("-", hit), hit_end)


def _neighbour(scan: Scan, hit: int, _hit_end: int) -> int:
    start, end, sensitivity = name_at(scan, hit)
    text = scan.text
    if not sensitivity:
        return end
    if _NAME_FIELD.search(scan.before(start, 64)):
        return _labelled_value(scan, start, end, sensitivity)
    if not (gap := _GAP.match(text, end)):
        return end
    if text[start] != "-":
        return end if gap[0].isspace() and gap[0] != MEMBER_BREAK else _pair(scan, start, gap, sensitivity)
    if text.startswith(("--", "|", "&", "<", ">"), gap.end()):
        return end
    value_start, value_end = argument(text, gap.end(), gap[0])
    value = text[value_start:value_end]
    if (gap[0] == " " and value in _SAID_OF_A_FLAG) or (value.startswith("-") and value[1:].isalpha()):
        return end
    return mask_value(scan, value_start, value_end, sensitivity)


def _labelled_value(scan: Scan, start: int, end: int, sensitivity: Sensitivity) -> int:
    text = scan.text
    if part := _FORM_PART.match(text, end):
        return mask_value(scan, *part.span(1), sensitivity)
    if field := _VALUE_AFTER.match(text, end):
        return mask_value(scan, *argument(text, field.end(), ""), sensitivity)
    if field := _VALUE_BEFORE.search(text, max(0, start - 1024), start):
        value_start, value_end = argument(text[field.end() : start], 0, "")
        mask_value(scan, field.end() + value_start, field.end() + value_end, sensitivity)
    return end


def _pair(scan: Scan, name_start: int, gap: re.Match[str], sensitivity: Sensitivity) -> int:
    start, end = argument(scan.text, gap.end(), gap[0])
    before, value = scan.before(name_start, 12), scan.text[start:end]
    is_tuple = before.rstrip("\\\"'bu").endswith("(") and not LOOKUP.search(before)
    # A list of names looks like a pair, so there the value has to look the part as well.
    is_next_key = scan.text[end : end + 8].lstrip("\\").startswith(('":', "':"))
    if is_tuple or (is_unlike_a_word(value) and not _ANOTHER_NAME.fullmatch(value) and not is_next_key):
        return mask_value(scan, start, end, sensitivity)
    return start if end - start < 256 else end


_CONTENT = re.compile(r"(?: [^<>]{0,200}+)?>\s*+(?:<!\[CDATA\[([^\]]*+)|([^<]*+)(?=</)|([^\s<]*+)$)")


def _element(scan: Scan, hit: int, hit_end: int) -> int:
    _, end, sensitivity = name_at(scan, hit_end - 1)
    if sensitivity and (content := _CONTENT.match(scan.text, end)) and content.lastindex:
        start = content.start(content.lastindex)
        return mask_value(scan, start, start + len(content[content.lastindex].rstrip()), sensitivity)
    return end


def _rejected_input(scan: Scan, hit: int, hit_end: int) -> int:
    """Pydantic names the field on one line, and quotes its value on the next."""
    sensitivity = name_at(scan, hit)[2]
    return max(hit_end, mask_value(scan, *argument(scan.text, hit_end, ""), sensitivity))


_SHORTENED = re.compile(
    r"""(?:(?!input_type=).){1,100}?\.\.\.(.{1,100}?)(?:\\{0,31}["'\])}]){0,8}(?:, input_type=|[\r\n]|\Z)"""
)


def _shortened_input(scan: Scan, _hit: int, hit_end: int) -> int:
    """Pydantic drops the middle of a long value, and with it the name or prefix that would have given the end away."""
    shortened = _SHORTENED.match(scan.text, hit_end)
    return scan.cut(*shortened.span(1), RULE) if shortened else hit_end


SHORTENED_INPUT = Detector(", input_value=", _shortened_input)


def detectors(name: str) -> tuple[Detector, ...]:
    after_name = rf"""\\*["'](?:,| [a-zA-Z]+=|\s*\}}|[\r\n])|{MEMBER_BREAK}|</|[,\r\n]\s*(?i:\w*value)"""
    return (
        Detector(rf"{name}(?:{after_name})", _neighbour),
        Detector(rf"""(?:(?m:^)|[ \f"'\[])--?[\w.-]*{name}[ \t]""", _flag),
        Detector(rf"{name}\r*\n  [^\r\n]*? input_value=", _rejected_input),
        Detector(rf"<[\w:.-]*{name}[ >]", _element),
    )
