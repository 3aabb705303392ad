"""Chat messages, under whatever key a library puts them: known by a role beside the content."""

import re

from sealspan_processors.redact.extents import QUOTE, bracketed_end, quoted
from sealspan_processors.redact.scan import Detector, Scan, following

_ROLE = rf"{QUOTE}role{QUOTE}: ?{QUOTE}(?:system|developer|user|assistant|model|human){QUOTE}"
_CONTENT = rf"{QUOTE}(?:content|parts){QUOTE}: ?"
_ROLE_BEFORE = re.compile(rf"{_ROLE}, ?\Z")
_ROLE_AFTER = re.compile(rf"""(?:\\{{0,31}}["'])?, ?{_ROLE}""")


def _message(scan: Scan, start: int, end: int) -> int:
    text = scan.text
    has_role = _ROLE_BEFORE.search(scan.before(start, 80))
    if content := quoted(text, end):
        if has_role or _ROLE_AFTER.match(text, content[1]):
            return scan.cut(*content, "prompt")
        return content[1]
    return scan.cut(end, bracketed_end(text, end), "prompt") if has_role and text.startswith("[", end) else end


_PROMPT_SETTING = re.compile(
    r"""["'](?:instruction_parts|instructions|system|system_instruction|prompt|prompted_output_template|prediction"""
    r"""|suffix|input|messages|contents)["']: ?"""
)


def model_settings(scan: Scan) -> None:
    """Mask the members of a model's settings that carry text for it to read."""
    text, position = scan.text, 0
    while name := _PROMPT_SETTING.search(text, position):
        position = name.end()
        if content := quoted(text, position):
            position = scan.cut(*content, "prompt")
        elif text.startswith(("[", "{"), position):
            position = scan.cut(position, bracketed_end(text, position), "prompt")


# An output parser quotes the whole completion that it could not read.
_UNPARSED = r"Invalid json output: |(?:Could not parse|Failed to parse \w+ from) (?:LLM output:|completion) "
_COMPLETION = r"(?s).*?(?=(?:\n|\\n)For troubleshooting, visit|\Z)"
_PYDANTIC_INPUT = r"""(?s).*?(?=\\{0,31}["'], input_type=|\Z)"""

DETECTORS = (
    Detector(_CONTENT, _message, strict_only=True),
    following("prompt", _UNPARSED, _COMPLETION, strict_only=True),
    # Structured output goes to Pydantic, whose repr of it may be cut short in the middle.
    following("prompt", r"""type=json_invalid, input_value=b?\\*["']""", _PYDANTIC_INPUT, strict_only=True),
)
