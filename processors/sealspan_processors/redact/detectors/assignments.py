"""Values known by the name beside them: in JSON, YAML, XML, reprs, env files, headers, flags and sentences."""

import re
from string import ascii_letters, digits

from sealspan_processors.redact.extents import GAP, QUOTE, argument, bare_end, bracketed_end, quoted
from sealspan_processors.redact.names import NAME_TRIGGER, Sensitivity
from sealspan_processors.redact.scan import MEMBER_BREAK, Detector, Scan, is_placeholder
from sealspan_processors.redact.shapes import REMARKS, is_opaque, is_secret, is_unlike_a_word

_RULE = "secret"
_NAME_CHARACTERS = ascii_letters + digits + "_.-"
_REST_OF_NAME = re.compile(r"[\w.-]*+", re.ASCII)
_SIGN = re.compile(r"""(?:\\*+["'`])?\]?\*{0,2}[ \t]*+(?P<sign>=>|:=|={1,3}|:(?:\*\*(?= ))?)[ \t]*+""")
_TYPE_HINT = re.compile(r"(?:str|string|String|bytes|&str) ?= ?")
_WRAPPER = re.compile(r"""[A-Za-z_.]{1,40}\((?=[bu]?\\*["'])""")
_LOOKUP = re.compile(r"(?i)get|env|read|load|fetch|input")
_CODE = re.compile(
    r"(?:await|new)$|[A-Za-z_.]++[(\[](?:[\w.]*+[)\]])?$|(?:self|this|os|process|settings|config|args)\.[\w.]++$|\$\("
)
_SCHEMA = re.compile(
    r"""\{\s*+\\*+["'](?:type\\*+["']: ?\\*+["'](?:string|object|integer|array)|anyOf|\$ref|title|description)\\*+["']"""
)
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|api-?key|key|ssws|ntlm|negotiate|splunk|dpop|sharedkey|geniekey) ++")
_PARAMETER_LIST = re.compile(r"""[\w-]++ (?=\w++=)(?:[\w-]++=(?:\\*+"[^"\r\n]*+"|[^\s,"']*+)(?:, ?)?)++""")
_OTHER_SCHEME = re.compile(r"[A-Z][A-Za-z-]{1,24} (?=[\w+/=.:-]{8})")
_COOKIES = re.compile(
    r"""[^\s=;"']++=(?:"[^\s";]*+"|[^\s;"'\\]*+)(?:; ?[^\s=;"']++(?:=(?:"[^\s";]*+"|[^\s;"'\\]*+))?)*+"""
)
_PORT_OR_LINE = re.compile(r"\d{1,5}(?![\w-])")
_REST_OF_LINE = re.compile(r"""(?:[^\s"\\]++| (?![#( ]|[\w.-]{1,40}[=:]|\s|$))*+""")
_UP_TO_SEMICOLON = re.compile(r"""[^;=\r\n\f"']{1,128}+(?=;)""")
_LINE_START = re.compile(r"(?:^|\n)( *)(?:- |export )?$")
_BLOCK_START = re.compile(r"(?:[|>][+-]?)?\r*+\n")
_LINE = re.compile(r"""( *+)((?:[^\r\n"\\]++|\\++"?|"(?![,}\]]|$))*+)(\r*+\n)?""")
_LITERALS = frozenset({"true", "false", "null", "none", "nil", "undefined"})


def _name(scan: Scan, position: int) -> tuple[int, int, Sensitivity]:
    """The range and the sensitivity of the name that covers this position."""
    rest = _REST_OF_NAME.match(scan.text, position)
    assert rest  # The pattern can match nothing.
    start, end = scan.run_start(position, _NAME_CHARACTERS), rest.end()
    name = scan.text[start:end]
    if name.lower() == "key" and scan.before(start, 1) == " ":  # As people write it: "API key".
        name = scan.text[scan.run_start(start - 1, ascii_letters) : end]
    return start, end, scan.names.sensitivity(name[-256:])


def _assignment(scan: Scan, hit: int, hit_end: int) -> int:
    start, end, sensitivity = _name(scan, hit)
    text = scan.text
    if not sensitivity or not (sign := _SIGN.match(text, end)) or scan.in_authority(end):
        return hit_end
    name, position = text[start:end], sign.end()
    if sign[0] == ":" and _is_address(scan, name, start, position):
        return hit_end
    if hint := _TYPE_HINT.match(text, position):
        position = hint.end()
    if (wrapper := _WRAPPER.match(text, position)) and not _LOOKUP.search(wrapper[0]):
        position = wrapper.end()
    if (
        sign[0] == "="
        and text[position : position + 1] in "\"'"
        and not text[position + 1 : position + 2].strip(" ,}])")
    ):
        return hit_end  # An empty value, and the end of the string that holds it.
    if content := quoted(text, position):
        return _mask(scan, *content, sensitivity)
    if text.startswith(("{", "[", "("), position) and not is_placeholder(text, position, bare_end(text, position)):
        if sensitivity is Sensitivity.IF_OPAQUE or _SCHEMA.match(text, position):
            return hit_end
        closing = bracketed_end(text, position)
        return scan.cut(position, bare_end(text, closing), _RULE) if closing > position + 2 else hit_end
    if sign["sign"] in ("==", "===") or (sign[0].startswith("= ") and "=" in text[position : bare_end(text, position)]):
        return hit_end
    if sensitivity > Sensitivity.IF_OPAQUE and sign["sign"] == ":" and (block := _BLOCK_START.match(text, position)):
        return _indented_block(scan, start, block.end())
    return _unquoted(scan, name, start, sign[0], position, sensitivity)


def _is_address(scan: Scan, name: str, start: int, position: int) -> bool:
    """Whether a colon with no space after it is part of an ARN, a Rust path, or a host and port."""
    if scan.text.startswith((":", "//"), position) or "arn:" in scan.before(start, 80).rpartition(" ")[2]:
        return True
    return bool(_PORT_OR_LINE.match(scan.text, position)) and (not name.isalpha() or name == "auth")


def _unquoted(scan: Scan, name: str, name_start: int, sign: str, start: int, sensitivity: Sensitivity) -> int:
    text, lowered = scan.text, name.lower()
    if lowered.endswith(("cookie", "cookies")) and (cookies := _COOKIES.match(text, start)):
        return scan.cut(start, cookies.end(), _RULE)
    is_authorization = lowered.endswith("authorization")
    if is_authorization and (parameters := _PARAMETER_LIST.match(text, start)):
        return scan.cut(start, parameters.end(), _RULE)
    if scheme := _SCHEME.match(text, start) or (is_authorization and _OTHER_SCHEME.match(text, start)):
        start = scheme.end()
    start, end = quoted(text, start) or (start, bare_end(text, start))
    value = text[start:end]
    if value.lower() in _LITERALS or _CODE.match(value) or (name.endswith("PWD") and value.startswith("/")):
        return end
    if "_" in name and value == name:  # Source code: api_key=api_key.
        return end

    line = _LINE_START.search(scan.before(name_start, 80))
    if " " in sign or "(" in scan.before(name_start, 1):
        is_word = value.isalpha() and value[1:].islower() and len(value) < 16
        if (value.lower() in REMARKS and not _ends_line(text, end)) or value.lower() in REMARKS - {
            "password",
            "secret",
        }:
            return end
        if is_word and sensitivity is Sensitivity.TOKEN and not scheme and not (line and _ends_line(text, end)):
            return end
    if sensitivity is Sensitivity.PASSWORD and text.startswith(" ", end):
        # A password may hold spaces where the format gives it a whole line, or ends it with a semicolon.
        if scan.before(name_start, 2).strip().endswith(";") and (field := _UP_TO_SEMICOLON.match(text, start)):
            end = field.end()
        elif line and (rest := _REST_OF_LINE.match(text, end)) and _is_whole_line(text, name_start, rest.end(), value):
            end = rest.end()
    return _mask(scan, start, end, sensitivity)


def _ends_line(text: str, position: int) -> bool:
    return text[position : position + 1] in '\r\n\f"'


def _is_whole_line(text: str, start: int, end: int, first_word: str) -> bool:
    among_lines = text.startswith(("\r", "\n"), end) or text.rfind("\n", max(0, start - 80), start) >= 0
    return first_word.isalpha() or (among_lines and "=" not in text[start:end])


def _indented_block(scan: Scan, name_start: int, position: int) -> int:
    """YAML: the lines that stand further in than the name are its value."""
    line_start = _LINE_START.search(scan.before(name_start, 80))
    indent = len(line_start[1]) if line_start else 0
    while (line := _LINE.match(scan.text, position)) and len(line[1]) > indent:
        position = line.end()
        scan.cut(*line.span(2), _RULE)
        if not line[3]:
            break
    return position


def _mask(scan: Scan, start: int, end: int, sensitivity: Sensitivity) -> int:
    if scheme := _SCHEME.match(scan.text, start, end):
        start = scheme.end()
    if is_secret(scan.text[start:end], sensitivity):
        return scan.cut(start, end, _RULE)
    return start if sensitivity is Sensitivity.IF_OPAQUE and end - start < 256 else end


_GAP = re.compile(GAP)
_VALUE_FIELD = re.compile(
    r"""(?:\\*+["'])?(?:</\w++>)?[\s,]{1,80}+(?:type=\S{1,16} )?[<"'\\]{0,8}+(?i:(?:parameter|string)?value|content)"""
    r"""(?:\\*+["'])?(?: ?[:=]>? ?|>)(?:\{\\*+"stringValue\\*+": ?)?"""
)
_NAME_FIELD = re.compile(r"""(?i:name|key|header|field|type|id)\\*["']?(?: ?[:=]>? ?|>)\\*["']?[\w/]*$""")
_ELEMENT = re.compile(r"(?: [^<>]{0,200}+)?>\s*+(?:<!\[CDATA\[(.{0,4096}?)\]\]>|([^<]*+)(?=</|$))", re.DOTALL)
_HEADER_NAME = re.compile(r"x-[a-z0-9-]+|content-md5")


def _neighbour(scan: Scan, hit: int, hit_end: int) -> int:
    """The value is the next argument, the next member of a pair, or a field called `value`."""
    start, end, sensitivity = _name(scan, hit)
    text = scan.text
    if not sensitivity:
        return end
    if (field := _VALUE_FIELD.match(text, end)) and _NAME_FIELD.search(scan.before(start, 64)):
        return _mask(scan, *argument(text, field.end(), ""), sensitivity)
    if not (gap := _GAP.match(text, end)):
        return end
    is_flag = text[start] == "-"
    if (is_flag and text.startswith(("-", "|", "&", "<", ">"), gap.end())) or (not is_flag and gap[0].startswith(" ")):
        return end
    value_start, value_end = argument(text, gap.end(), gap[0])
    value = text[value_start:value_end]
    if is_flag:
        is_prose = gap[0] == " " and value in (
            "flag",
            "option",
            "argument",
            "is",
            "or",
            "and",
            "to",
            "must",
            "requires",
        )
        return end if is_prose else _mask(scan, value_start, value_end, sensitivity)
    # A list of names looks like a pair, so here the value has to look the part as well.
    opens_pair = scan.before(start, 12).rstrip("\\\"'bu").endswith("(")
    if opens_pair and not _LOOKUP.search(scan.before(start, 12)):
        return _mask(scan, value_start, value_end, sensitivity)
    if is_unlike_a_word(value) and not _HEADER_NAME.fullmatch(value) and not text.startswith(('":', "':"), value_end):
        _mask(scan, value_start, value_end, sensitivity)
    return value_end


def _element(scan: Scan, hit: int, hit_end: int) -> int:
    opening = scan.text.rfind(":", hit, hit_end) if ":" in scan.text[hit:hit_end] else hit
    _, end, sensitivity = _name(scan, opening + 1)
    if sensitivity and (content := _ELEMENT.match(scan.text, end)) and content.lastindex:
        start, end = content.span(content.lastindex)
        if (
            content.end() < len(scan.text)
            or scan.text[start:end].isalnum()
            or is_unlike_a_word(scan.text[start:end].split(" ")[0])
        ):
            _mask(scan, start, start + len(scan.text[start:end].rstrip()), sensitivity)
    return end


_LINKING = r"(?: (?:for|of|on) (?:[^ \r\n]+ ){0,2}?[^ \r\n]+)?(?: (?:provided|given|value|used|(?:is |was |has been )?(?:set|changed|reset) to|is now|is|was|to be|to))"
_SENTENCE = re.compile(rf"(?:(?P<link>{_LINKING.replace('+', '{1,64}')}):?| for [^ \r\n]{{1,64}}:)?[ \t]++")


def _sentence(scan: Scan, hit: int, _hit_end: int) -> int:
    start, end, sensitivity = _name(scan, hit)
    text = scan.text
    if not sensitivity or text[end - 1] == "." or text[start] == "-" or not (link := _SENTENCE.match(text, end)):
        return end
    content = quoted(text, link.end())
    if content and (content[1] == len(text) or "\n" in text[content[0] : content[1]]):
        content = content[0], bare_end(text, content[0])
    value_start, value_end = content or (link.end(), bare_end(text, link.end()))
    value = text[value_start:value_end]
    if sensitivity is Sensitivity.IF_OPAQUE:
        is_given = text[start:end].lower() == "key" and len(value) >= 20 and value.isalnum() and is_opaque(value)
    elif sensitivity is Sensitivity.TOKEN:
        is_given = is_opaque(value) or (bool(link["link"]) and is_unlike_a_word(value) and " " not in value)
    elif content:
        is_given = value.lower() not in REMARKS and value[:1] not in " ,:}]"
    else:
        is_stated = (link["link"] or "").endswith((" is", " was", "set to", " now")) and _could_be_password(value)
        is_given = is_stated or (is_unlike_a_word(value) and "://" not in value) or (value.isdigit() and len(value) > 3)
    if is_given and not _FIELD_OR_TIME.match(value):
        scan.cut(value_start, value_end, _RULE)
    return value_end if content or value_end - value_start > 64 else end


_FIELD_OR_TIME = re.compile(r"[a-z_.]+=[^=]|\d{4}-\d\d-\d\d|\(")


def _could_be_password(word: str) -> bool:
    is_verb_or_adverb = word.isalpha() and word.endswith(("ed", "ing", "ly", "ble", "ive", "ory", "ary", "ten", "ure"))
    return len(word) > 3 and word.lower() not in REMARKS and not is_verb_or_adverb


def detectors_for(name: str) -> tuple[Detector, ...]:
    """The detectors for names whose end matches this RE2 pattern."""
    return (
        Detector(rf"{name}(?:{QUOTE})?\]?\*{{0,2}}[ \t]*[:=]", _assignment),
        Detector(rf"""{name}(?:\\*["'](?:,| [a-zA-Z]+=)|{MEMBER_BREAK}|</|,? *[\r\n]|, ?(?i:\w*value))""", _neighbour),
        Detector(rf"""(?:(?m:^)|[ \f"'\[])--?[\w.-]*{name}[ \t]""", _flag),
        Detector(rf"<[\w:.-]*{name}[ >]", _element),
    )


def _flag(scan: Scan, hit: int, hit_end: int) -> int:
    return _neighbour(scan, scan.text.index("-", hit), hit_end)


DETECTORS = (
    *detectors_for(NAME_TRIGGER),
    Detector(
        rf"""{NAME_TRIGGER}(?:{_LINKING}:? | for [^ \r\n]+: |[ \t]+(?:{QUOTE}|[^\s]*[0-9!@#$%^&]|[^\s]*[a-z][A-Z]))""",
        _sentence,
    ),
)
