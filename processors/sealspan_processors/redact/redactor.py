"""Removes secrets from text and attribute values."""

import re
from collections.abc import Sequence

from sealspan_processors.redact.rules import RedactionRules
from sealspan_processors.span import Attribute, Value, marker

_QUERY_VALUE = re.compile(r"([?&]\w+=)[^&\s]+")


class Redactor:
    def __init__(self, rules: RedactionRules, digest_key: bytes) -> None:
        self._rules, self._digest_key = rules, digest_key

    def text(self, value: str) -> str:
        return _QUERY_VALUE.sub(r"\1" + marker("query"), value) if "?" in value else value

    def recognised(self, value: str) -> str:
        return self.text(value)

    def attributes(self, pairs: Sequence[Attribute]) -> list[Attribute]:
        return [(key, self._value(value)) for key, value in pairs]

    def _value(self, value: Value) -> Value:
        return self.text(value) if isinstance(value, str) else value
