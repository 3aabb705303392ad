"""The one form that JSON takes in the journal."""

import unicodedata
from typing import Any

import orjson

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER


def canonical(value: Any) -> bytes:
    """RFC 8785 for the subset that the journal uses, with strings in NFC."""
    return orjson.dumps(_normalised(value), option=_OPTIONS)


def canonical_from_fields(body: dict[str, Any]) -> bytes:
    """`canonical` for a body whose types are already right, as the classifier's are: ASCII needs no walk."""
    encoded = orjson.dumps(body, option=_OPTIONS)
    return encoded if encoded.isascii() else canonical(body)


def _normalised(value: Any) -> Any:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, dict) and all(isinstance(key, str) and key.isascii() for key in value):
        return {key: _normalised(member) for key, member in value.items() if member is not None}
    if isinstance(value, list | tuple):
        return [_normalised(member) for member in value]
    if isinstance(value, int):
        return value
    raise TypeError(f"a journal record cannot hold this {type(value).__name__}")
