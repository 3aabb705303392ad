"""A secret given in words ("the password is ..."), or after its name and a space, as in netrc and Dockerfiles."""

import re

from sealspan_processors.redact.detectors.named import RULE, mask_value, name_at
from sealspan_processors.redact.extents import QUOTE, bare_end, bracketed_end, quoted
from sealspan_processors.redact.names import NAME_TRIGGER, Sensitivity
from sealspan_processors.redact.scan import Detector, Scan
from sealspan_processors.redact.shapes import REMARKS, is_opaque, is_unlike_a_word

_WHOSE = r" (?:for|of|on)(?: [^ \r\n]+)(?: [^ \r\n]+)??(?: [^ \r\n]+)??"
_VERB = r" (?:provided|given|value|used|(?:is |was |has been )?(?:set|changed|reset) to|is now|is|are|was|to be|to|\|)"
_LINK = rf"(?:{_WHOSE})?{_VERB}:?|{_WHOSE}:"
_LINKED = re.compile(rf"(?P<link>{_LINK.replace('+', '{1,64}')})?[ \t]++")
_FIELD_OR_TIME = re.compile(r"[a-z_.]+=[^=]|\d{4}-\d\d-\d\d|\(")
_ITS_VALUE = ", value: "
_NOT_NOUNS = ("ed", "ing", "ly", "ble", "ive", "ory", "ary", "ten", "ure")


def _sentence(scan: Scan, hit: int, _hit_end: int) -> int:
    start, end, sensitivity = name_at(scan, hit)
    text, name = scan.text, scan.text[start:end]
    if not sensitivity or name[-1] == "." or name[0] == "-" or scan.in_authority(end):
        return end
    if not (linked := _LINKED.match(text, end)):
        return end
    content = quoted(text, linked.end())
    if content and content[1] - content[0] > 256:  # More likely an apostrophe than a quotation.
        return max(scan.cut(content[0], bare_end(text, content[0]), RULE), content[1])
    value_start, value_end = content or (linked.end(), bare_end(text, linked.end()))
    value = text[value_start:value_end]
    if not _FIELD_OR_TIME.match(value) and _is_given(name, sensitivity, linked["link"] or "", value, bool(content)):
        return scan.cut(value_start, value_end, RULE)
    return value_end if len(value) > 256 else end


def _is_given(name: str, sensitivity: Sensitivity, link: str, value: str, is_quoted: bool) -> bool:
    """The less sure the name and the wording, the more the value has to look like a secret."""
    if sensitivity is Sensitivity.IF_OPAQUE:
        return name.lower() == "key" and len(value) >= 20 and value.isalnum() and is_opaque(value)
    is_code = value.isdigit() and len(value) > 3
    if sensitivity is Sensitivity.TOKEN:
        is_setting = (bool(link) or "_" in name) and " " not in value and "/" not in value
        return is_opaque(value) or (is_setting and is_unlike_a_word(value))
    if is_quoted:
        return value.lower() not in REMARKS and value[:1] not in " ,:}]"
    if link.endswith((" is", " was", "set to", " now", ":")) and value.isalpha():
        return len(value) > 3 and value.lower() not in REMARKS and not value.endswith(_NOT_NOUNS)
    return (is_code and name != "pass") or (is_unlike_a_word(value) and "://" not in value and not value.isdigit())


def _refused_parameter(scan: Scan, _start: int, end: int) -> int:
    """A validator names a parameter, then quotes what it was given."""
    text = scan.text
    if not (sensitivity := name_at(scan, end - len(_ITS_VALUE))[2]):
        return end
    value_end = bracketed_end if text.startswith(("{", "[", "("), end) else bare_end
    return mask_value(scan, *(quoted(text, end) or (end, value_end(text, end))), sensitivity)


# Most mentions of a secret are only talk, so a trigger asks for a value that no sentence would hold.
_UNLIKE_A_WORD = rf"(?:{QUOTE}|[^\s]*[0-9!@#$%^&*+=~]|[^\s]*[a-z][A-Z]|[^\s]{{16}})"

DETECTORS = (
    Detector(rf"{NAME_TRIGGER}(?:{_LINK})?[ \t]+{_UNLIKE_A_WORD}|(?i:pass(?:word|phrase|code))(?:{_LINK}) ", _sentence),
    Detector(rf"for parameter [\w.\[\]]+{_ITS_VALUE}", _refused_parameter),
)
