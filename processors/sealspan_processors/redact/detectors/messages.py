"""Chat messages, under whatever key a library puts them: known by a role beside the content."""

import re
from dataclasses import dataclass, field

from sealspan_processors.redact.extents import QUOTE, bracketed_end, quoted
from sealspan_processors.redact.scan import Detector, Scan, following

_SPEAKER = "system|developer|user|assistant|model|human"
_ROLE = rf"(?:{QUOTE}role{QUOTE}: ?|\b_?role=)(?:<\w{{1,40}}\.\w{{1,40}}: )?{QUOTE}(?:{_SPEAKER}){QUOTE}"
_SAID = "content|parts|blocks|reasoning|reasoning_content"
_TOKEN = re.compile(
    rf"""[{{}}]|(?P<role>(?<!\\){_ROLE})|(?P<content>["'`](?:{_SAID})\\{{0,31}}["'`]: ?|\b_?(?:{_SAID})=)"""
)


@dataclass
class _Object:
    has_role: bool = False
    contents: list[int] = field(default_factory=list)
    """Where each starts that is not masked yet."""


def _messages(scan: Scan, _start: int, _end: int) -> int:
    """Other members may stand between a role and its content, in either order, so the text is read once, whole."""
    text, position, open_objects = scan.text, 0, [_Object()]
    while token := _TOKEN.search(text, position):
        position, current = token.end(), open_objects[-1]
        if token[0] == "{":
            open_objects.append(_Object())
        elif token[0] == "}":
            open_objects[-1:] = [] if len(open_objects) > 1 else [_Object()]
        elif token.lastgroup == "role":
            current.has_role = True
        else:
            current.contents.append(position)
            if (content := quoted(text, position)) and text.find("role", *content) < 0:
                position = content[1]
        if current.has_role:
            position = max(position, _mask_contents(scan, current.contents))
            current.contents.clear()
    return len(text)


def _mask_contents(scan: Scan, starts: list[int]) -> int:
    end = 0
    for start in starts:
        if start >= end:
            end = _mask_value(scan, start, ("[",))
    return end


def _mask_value(scan: Scan, start: int, brackets: tuple[str, ...]) -> int:
    """Mask the string, or what one of `brackets` opens, that starts here. Returns its end, or else `start`."""
    if content := quoted(scan.text, start):
        return scan.cut(*content, "prompt")
    return (
        scan.cut(start, bracketed_end(scan.text, start), "prompt") if scan.text.startswith(brackets, start) else start
    )


_PROMPT_SETTING = re.compile(
    r"""["'](?:instruction_parts|instructions|system|system_instruction|prompt|prompted_output_template|prediction"""
    r"""|suffix|input|messages|contents)["']: ?"""
)


def model_settings(scan: Scan) -> None:
    """Mask the members of a model's settings that carry text for it to read."""
    text, position = scan.text, 0
    while name := _PROMPT_SETTING.search(text, position):
        position = _mask_value(scan, name.end(), ("[", "{"))


# An output parser quotes the whole completion that it could not read.
_UNPARSED = (
    r"Invalid json output: |(?:Could not parse|Failed to parse \w+ from) (?:LLM output:|completion) "  # LangChain
    r"|\bLM Response: |Here is your code snippet:|JSON blob was: "  # DSPy, smolagents
)
_AFTER_COMPLETION = r"For troubleshooting, visit|Expected to find output fields|Make sure to include code"
_COMPLETION = rf"(?s).*?(?=(?:\n|\\n)(?:{_AFTER_COMPLETION})|\Z)"
_PYDANTIC_INPUT = r"""(?s).*?(?=\\{0,31}["'], input_type=|\Z)"""

DETECTORS = (
    Detector(_ROLE, _messages, strict_only=True),
    following("prompt", _UNPARSED, _COMPLETION, strict_only=True),
    # Structured output goes to Pydantic, whose repr of it may be cut short in the middle.
    following("prompt", r"""type=json_invalid, input_value=b?\\*["']""", _PYDANTIC_INPUT, strict_only=True),
)
