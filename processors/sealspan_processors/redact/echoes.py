"""Removes a secret that was masked in one place and is repeated, with nothing to mark it, in another."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import orjson

from sealspan_processors.redact.escapes import MARKER
from sealspan_processors.redact.keys import ERROR_KEY, STRUCTURAL_KEY, is_tool_span
from sealspan_processors.redact.scan import BY_POSITION
from sealspan_processors.redact.scrubber import Removed
from sealspan_processors.redact.shapes import is_generated, is_id, is_unlike_a_word
from sealspan_processors.span import JsonObject, Span, json_text, marker

MIN_ECHO_LENGTH = 4
MAX_ECHO_LENGTH = 4096
# Each secret costs a pass over the text. Past this many, the shorter ones are looked up word by word.
MAX_SEARCHED = 64

Secrets = dict[str, bool]
"""Each form in which a secret may recur, and whether it was recognised as one, rather than masked for its place."""

_PARTS = re.compile(r"""[^\s:;,="']{6,}""")
_WORD = re.compile(r"""[^\s"'`()\[\]{}<>,;:=\\/]+""")
_AROUND_MARKERS = re.compile(f"({MARKER.pattern})")
_DELIMITERS = (("'", "'"), ('"', '"'), ("`", "`"), ("(", ")"), (" ", " "))
_ECHO = marker("echo")


def secrets_among(removed: Removed) -> Secrets:
    secrets: Secrets = {}
    for text, rule in removed:
        if not MIN_ECHO_LENGTH <= len(text) <= MAX_ECHO_LENGTH or rule in ("prompt", "email"):
            continue
        is_recognised = secrets[text] = rule not in BY_POSITION or secrets.get(text, False)
        if not text.isalnum():
            # The token of "Bearer token", the password of "user:password", each value of a cookie or a row.
            for form in filter(is_unlike_a_word, (unquote(text), *_PARTS.findall(text))):
                secrets.setdefault(form, is_recognised)
    return secrets


def may_echo(secrets: Secrets, json: str) -> bool:
    """A quick look at a span's texts in their stored form, where JSON may have escaped a secret."""
    if len(secrets) > MAX_SEARCHED or any(map(json.__contains__, secrets)):
        return True
    return "\\" in json and any('"' in secret or "\\" in secret or not secret.isprintable() for secret in secrets)


class Echoes:
    """Takes the secrets of one span, or one trace, out of its other texts."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self._searched = sorted(secrets, key=len, reverse=True)[:MAX_SEARCHED]

    def certain(self) -> Echoes:
        """Without the ordinary words, and the ids that were masked just for their place."""
        return Echoes(
            {
                secret: is_recognised
                for secret, is_recognised in self.secrets.items()
                if (is_unlike_a_word(secret) if is_recognised else is_generated(secret))
            }
        )

    def remove(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.remove, value))
        if isinstance(value, dict):
            return {key: self.remove(member) for key, member in value.items()}
        if not isinstance(value, str):
            return value
        for secret in self._searched:
            if secret in value:
                value = _outside_markers(value, partial(self._replace, secret))
        if len(self.secrets) > MAX_SEARCHED:
            value = _outside_markers(value, partial(_WORD.sub, self._word))
        return value

    def _word(self, word: re.Match[str]) -> str:
        return _ECHO if word[0] in self.secrets and is_unlike_a_word(word[0]) else word[0]

    def _replace(self, secret: str, text: str) -> str:
        is_recognised = self.secrets[secret]
        if (is_unlike_a_word(secret) and (is_recognised or is_id(secret))) or (is_recognised and len(secret) >= 12):
            return text.replace(secret, _ECHO)
        # An ordinary word or a small number is an echo only where it is quoted, or is a password standing alone.
        for opening, closing in _DELIMITERS if is_recognised else _DELIMITERS[:-1]:
            text = text.replace(opening + secret + closing, opening + _ECHO + closing)
        return text.removesuffix(secret) + _ECHO if is_recognised and text.endswith(f" {secret}") else text


def own_text(row: Span) -> str:
    return " ".join(
        filter(None, (row.name, row.attributes, row.status_message, row.events, row.links, row.trace_state))
    )


def remove_echoes(row: Span, attributes: JsonObject, echoes: Echoes) -> None:
    certain = echoes.certain()
    for key, value in attributes.items():
        if not STRUCTURAL_KEY.match(key) and not ERROR_KEY.search(key):
            attributes[key] = certain.remove(value)
    row.attributes = json_text(attributes)
    # A tool's name stays in its span's name, even if an argument happens to equal it.
    if "mcp.method.name" not in attributes and not is_tool_span(attributes):
        row.name = echoes.remove(row.name)
    remove_from_error(row, attributes, echoes)


def remove_from_error(row: Span, attributes: JsonObject, echoes: Echoes) -> None:
    """Leaves the rest alone, or a tool's argument could blank the target of a request below it."""
    if not may_echo(echoes.secrets, before := own_text(row)):
        return
    for key, value in attributes.items():
        if ERROR_KEY.search(key) and not STRUCTURAL_KEY.match(key):
            attributes[key] = echoes.remove(value)
    row.attributes = json_text(attributes)
    row.status_message = echoes.remove(row.status_message)
    row.events = row.events and json_text(echoes.remove(orjson.loads(row.events)))
    if own_text(row) != before:
        row.redaction = "redacted"


def _outside_markers(text: str, change: Callable[[str], str]) -> str:
    parts = _AROUND_MARKERS.split(text)
    parts[::2] = map(change, parts[::2])
    return "".join(parts)
