"""`name: value` and `name=value`, in JSON, YAML, reprs, env files, headers and connection strings."""

import re

from sealspan_processors.redact.detectors.named import LOOKUP, RULE, SCHEME, mask_value, name_at
from sealspan_processors.redact.extents import QUOTE, bare_end, bracketed_end, quoted
from sealspan_processors.redact.names import Sensitivity, words
from sealspan_processors.redact.scan import Detector, Scan, is_placeholder
from sealspan_processors.redact.shapes import REMARKS, is_opaque

_SIGN = re.compile(r"""(?:\\*+["'`])?\]?\*{0,2}[ \t]*+(?P<sign>=>|:=|={1,3}|:(?:\*\*(?= ))?|\((?=\\*["']))[ \t]*+""")
# A type in source code, or a tag or an anchor in YAML.
_ANNOTATION = re.compile(r"(?:str|string|String|bytes|&str) ?= ?|(?<=: )(?:!!?|&)[a-z_-]{3,20} (?=\S)")
_WRAPPER = re.compile(r"""[A-Za-z_.]{1,40}\((?=[bu]?\\*["'])""")
_IN_ARN = re.compile(r"\barn:[\w:/-]*\Z")
_SETTER = re.compile(r"(?i)(?:^|\.)(?:set|with)\w+$|\.password$")
_NO_VALUE = re.compile(r"""\\*+["'](?:[,}\])]|$)""")
_PORT_OR_LINE = re.compile(r"\d{1,5}(?![\w-])")
_SCHEMA = re.compile(
    rf"\{{\s*+{QUOTE}(?:type{QUOTE}: ?{QUOTE}(?:string|object|integer|array)|anyOf|\$ref|title|description){QUOTE}"
)
_LISTED_STRING = re.compile(r"""[\[,]\s*+\\*+["']([^\s"'\\]*+)\\*+["']""")


def _assignment(scan: Scan, hit: int, hit_end: int) -> int:
    start, end, sensitivity = name_at(scan, hit)
    text = scan.text
    if not sensitivity or not (sign := _SIGN.match(text, end)) or scan.in_authority(end):
        return hit_end
    name, position = text[start:end], sign.end()
    if (sign[0] == ":" and _is_address(scan, name, start, position)) or _NO_VALUE.match(text, position):
        return hit_end
    if name == "token" and scan.before(start, 11).lower() == "unexpected ":  # A parser's, not a credential.
        return hit_end
    if sign["sign"] == "(" and not _SETTER.search(name):
        return hit_end
    position = scan.end_of(_ANNOTATION, position)
    if (wrapper := _WRAPPER.match(text, position)) and not LOOKUP.search(wrapper[0]):
        position = wrapper.end()
    if content := quoted(text, position):
        return mask_value(scan, *content, sensitivity)
    if text.startswith(("{", "[", "("), position):
        return _container(scan, position, sensitivity)
    if sign["sign"] in ("==", "==="):
        return hit_end
    if sensitivity > Sensitivity.IF_OPAQUE and sign["sign"] == ":" and (block := _BLOCK_START.match(text, position)):
        return _indented_block(scan, start, block.end())
    return _unquoted(scan, name, start, sign[0], position, sensitivity)


def _is_address(scan: Scan, name: str, start: int, position: int) -> bool:
    """Whether a colon with no space after it is part of an ARN, a Rust path, or a host and port."""
    if scan.text.startswith((":", "//"), position) or _IN_ARN.search(scan.before(start, 80)):
        return True
    return bool(_PORT_OR_LINE.match(scan.text, position)) and (name == "auth" or "." in name or "-" in name)


def _container(scan: Scan, start: int, sensitivity: Sensitivity) -> int:
    """A sensitive name masks all that is under it."""
    text = scan.text
    if sensitivity is Sensitivity.IF_OPAQUE:
        while member := _LISTED_STRING.match(text, start):
            if is_opaque(member[1]):
                scan.cut(*member.span(1), RULE)
            start = member.end()
        return start
    if _SCHEMA.match(text, start):
        return start
    end = bracketed_end(text, start)
    is_empty = end <= start + 2 or is_placeholder(text, start, end)
    return end if is_empty else scan.cut(start, bare_end(text, end), RULE)


_BLOCK_START = re.compile(r"(?:[|>][+-]?)?\r*+\n")
_LINE_START = re.compile(r"""(?:^|[\n"'])( *)(?:- |export )?\Z""")
_NAMES_A_SECRET = re.compile(r"(?:- )?(?:name|secretName): [\w.-]+")
_LINE = re.compile(r"""( *+)((?:[^\r\n"\\]++|\\++"?|"(?![,}\]]|$))*+)(\r*+\n)?""")


def _indented_block(scan: Scan, name_start: int, position: int) -> int:
    """YAML: the lines that stand further in than the name are its value."""
    line_start = _LINE_START.search(scan.before(name_start, 80))
    indent = len(line_start[1]) if line_start else 0
    while (line := _LINE.match(scan.text, position)) and len(line[1]) > indent:
        position = line.end()
        if not _NAMES_A_SECRET.fullmatch(line[2]):
            scan.cut(*line.span(2), RULE)
        if not line[3]:
            break
    return position


_COOKIE_VALUE = r"""(?:"[^\s";]*+"(?![,}\]])|[^\s;"'\\]*+)"""
_COOKIES = re.compile(rf"""[^\s=;"']{{1,256}}+={_COOKIE_VALUE}(?:; ?[^\s=;"']++(?:={_COOKIE_VALUE})?)*+""")
_PARAMETER_LIST = re.compile(r"""[\w-]{1,32}+ (?=\w++=\S)(?:[\w-]++=(?:\\*+"[^"\r\n]*+"|[^\s,"']*+)(?:, ?)?)++""")
_OTHER_SCHEME = re.compile(r"[A-Z][A-Za-z-]{1,24} (?=[\w+/=.:-]{8})")
_LITERALS = words("true false null none nil undefined")
_CODE = re.compile(
    r"""(?:await|new)(?= )|[A-Za-z_.]{1,80}+[(\[](?:[\w.]{0,80}+(?:[)\]](?!\w)|, |=)|\\*+["'])"""
    r"|(?:self|this|os|process|settings|config|args)\.[A-Za-z_.]{1,80}+(?![\w-])"
    r"|\$\(|\$\{(?:\{|[A-Z_]{1,80}+:-\})|%[A-Z_]{1,80}+%"
)
_BOUND_PARAMETER = re.compile(r"[:@](?:[A-Za-z_]+|p?\d{1,3})")
_NEXT_WORD = re.compile(r" ([a-z]*+)")
_REST_OF_LINE = re.compile(r"""(?:[^\s"'\\]++|'(?=\w)| (?![#( ]|[\w.-]{1,40}[=:]|\s|$))*+""")
_UP_TO_SEMICOLON = re.compile(r"""[^;=\r\n\f"']{1,128}+(?=;)""")


def _unquoted(scan: Scan, name: str, name_start: int, sign: str, start: int, sensitivity: Sensitivity) -> int:
    text, lowered = scan.text, name.lower()
    if lowered.endswith(("cookie", "cookies")) and (cookies := _COOKIES.match(text, start)):
        return scan.cut(start, cookies.end(), RULE)
    is_authorization = lowered.endswith("authorization")
    if is_authorization and (parameters := _PARAMETER_LIST.match(text, start)):
        return scan.cut(start, parameters.end(), RULE)
    if scheme := SCHEME.match(text, start) or (is_authorization and _OTHER_SCHEME.match(text, start)):
        return mask_value(
            scan, *(quoted(text, scheme.end()) or (scheme.end(), bare_end(text, scheme.end()))), sensitivity
        )
    if _CODE.match(text, start):
        return start

    end = bare_end(text, start)
    value = text[start:end]
    if value.lower() in _LITERALS or (name.endswith("PWD") and value.startswith("/")):
        return end
    if (value == name and ("_" in name or text.startswith((",", ")"), end))) or _BOUND_PARAMETER.fullmatch(value):
        return end  # Source code.
    if " " in sign or text.startswith(" ", end):
        starts_line = bool(_LINE_START.search(scan.before(name_start, 80)))
        if " " in sign and _is_remark(text, value, end, starts_line or not name.isalpha(), sensitivity):
            return end
        if sensitivity is Sensitivity.PASSWORD and text.startswith(" ", end):
            end = _end_with_spaces(scan, name_start, start, end, starts_line)
    resume = mask_value(scan, start, end, sensitivity)
    # What was taken for a value may be the next name, as after a prompt that nobody answered.
    return start if text.startswith(":", end) and end - start < 64 else resume


def _is_remark(text: str, value: str, end: int, is_setting: bool, sensitivity: Sensitivity) -> bool:
    """Whether this is a sentence about a secret, like "invalid token: expired"."""
    next_word = _NEXT_WORD.match(text, end)
    if sensitivity is not Sensitivity.PASSWORD:
        is_word = value.isalpha() and value[1:].islower() and len(value) < 16
        return is_word and (not is_setting or next_word is not None)
    if is_setting and next_word:
        return value.lower() in REMARKS and next_word[1] in REMARKS
    return value.lower() in REMARKS and value not in ("password", "secret")


def _end_with_spaces(scan: Scan, name_start: int, start: int, end: int, starts_line: bool) -> int:
    """A password may hold spaces where the format ends it with a semicolon, or gives it a whole line."""
    text = scan.text
    if scan.before(name_start, 2).strip().endswith(";") and (field := _UP_TO_SEMICOLON.match(text, start)):
        return field.end()
    if not starts_line or not text[start:end].isalpha():
        return end
    return scan.end_of(_REST_OF_LINE, end)


def detectors(name: str) -> tuple[Detector, ...]:
    return (Detector(rf"{name}(?:{QUOTE})?\]?\*{{0,2}}(?:[ \t]*[:=]|\({QUOTE})", _assignment),)
