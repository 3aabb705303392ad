"""Removes secrets from text and attribute values."""

from collections.abc import Sequence
from typing import NamedTuple

from sealspan_processors.redact.detectors import personal
from sealspan_processors.redact.escapes import MARKER
from sealspan_processors.redact.keys import Kind, header_kind, kind_of
from sealspan_processors.redact.modes import MASKED_WHOLE, MODES
from sealspan_processors.redact.names import MAX_NAME_LENGTH, KeyPatterns, Sensitivity
from sealspan_processors.redact.rules import RedactionRules
from sealspan_processors.redact.scan import RULE_NAMES, is_placeholder
from sealspan_processors.redact.scrubber import (
    FOR_APPROVER,
    FREE_TEXT,
    RECOGNISED,
    SECRETS_FOR_APPROVER,
    Mode,
    Removed,
    Scrubber,
)
from sealspan_processors.redact.shapes import is_secret
from sealspan_processors.redact.url_templates import UrlTemplates
from sealspan_processors.span import Attribute, Value, json_text, marker, storable

MAX_KEY_LENGTH = 1024
DROPPED: Attribute = ("sealspan.dropped", marker("dropped"))

_MAX_KEYS_REMEMBERED = 16384
_SMALLEST_CARD = 10**13
_PAIR_NAMES = ("name", "key", "Name", "Key", "header", "ParameterKey")
_PAIR_VALUES = frozenset({"value", "values", "Value", "ParameterValue"})


class _Key(NamedTuple):
    """Everything that follows from a key alone."""

    stored: str
    kind: Kind
    sensitivity: Sensitivity
    mode: Mode


class Redactor:
    """Deterministic for one digest key. A short text that it has redacted for storing, it leaves as it is."""

    def __init__(self, rules: RedactionRules, digest_key: bytes) -> None:
        self.rule_names = RULE_NAMES.union(rules.mask_patterns)
        """Every name that a marker can carry."""
        self._scrubber = Scrubber(rules, digest_key)
        self._dropped_keys = KeyPatterns(rules.drop_keys)
        self._keys: dict[str, _Key] = {}
        self._members: dict[str, _Key] = {}
        self._screened_keys: set[str] = set()
        self._has_own_rules = rules != RedactionRules()
        self._urls = UrlTemplates(lambda url, removed: self._scrubber.scrub(url, MODES[Kind.URL], removed))

    def text(self, value: str) -> str:
        """Redact free text by every rule."""
        return self._scrubber.scrub(value)

    def recognised(self, value: str) -> str:
        """Mask only what is recognised as a secret: paths, harmless query values and literals stay."""
        return self._scrubber.scrub(value, RECOGNISED)

    def for_approver(self, value: str, *, is_of_secrets: bool = False) -> str:
        """As `recognised`, but a mask over more than one plain value says so, and random path segments are cut."""
        return self._scrubber.scrub(value, SECRETS_FOR_APPROVER if is_of_secrets else FOR_APPROVER)

    def addresses_for_approver(self, value: str, *, is_of_secrets: bool = False) -> list[str]:
        """The email addresses that `for_approver` masks for no other reason. They must not be written anywhere."""
        mode, removed = SECRETS_FOR_APPROVER if is_of_secrets else FOR_APPROVER, Removed()
        self._scrubber.scrub(value, mode, removed)
        addresses = dict.fromkeys(text for text, rule in removed if rule == "email")
        rest = self._scrubber.scrub(value, mode._replace(spared=frozenset({"email"}))) if addresses else ""
        return [address for address in addresses if address in rest]

    def attributes(self, pairs: Sequence[Attribute], removed: dict[int, Removed] | None = None) -> list[Attribute]:
        """Redact each attribute by itself; `removed` collects, by index, what was taken out."""
        results = list(pairs)
        screened, indexes, texts, pending = self._screened_keys, [], [], []
        for index, (key, value) in enumerate(pairs):
            if key in screened and type(value) is str:
                indexes.append(index)
                texts.append(value)
            else:
                pending.append(index)
        pending += map(indexes.__getitem__, self._scrubber.suspects(texts))
        for index in pending:
            key, value = pairs[index]
            taken: Removed = []
            results[index] = self._attribute(self._keys.get(key) or self._learn(key), value, taken)
            if taken and removed is not None:
                removed[index] = taken
        return results

    def trace_state(self, value: str) -> str:
        return value and self._scrubber.scrub(value, MODES[Kind.BAGGAGE])

    def tool_data(self, value: Value, removed: Removed) -> Value:
        """Redact a tool's arguments or result that came under a key shared with prompts."""
        return self._value(value, FREE_TEXT, removed)

    def prompt(self, value: Value) -> Value:
        if isinstance(value, str | bytes | list | dict) and value:
            text = value if isinstance(value, str) else json_text(storable(value))
            return text if _is_stand_in(text) else self._scrubber.digest_marker("prompt", text)
        return self._value(value, FREE_TEXT, [])

    def is_ruled_by_user(self, key: str) -> bool:
        return key in self._scrubber.names.masked or key in self._scrubber.names.allowed

    def _learn(self, key: str, *, is_member: bool = False) -> _Key:
        names, stored = self._scrubber.names, self._stored_key(key)
        name = key[-MAX_NAME_LENGTH:]
        kind, sensitivity = kind_of(name), names.sensitivity(MARKER.sub("", name))
        if key in self._dropped_keys:
            kind = Kind.DROPPED
        elif key in names.masked:
            kind = Kind.SECRET
        elif key in names.allowed:
            kind = Kind.ALLOWED
        elif kind is Kind.IDENTITY and sensitivity is Sensitivity.IF_OPAQUE:
            sensitivity = Sensitivity.NONE
        elif kind is Kind.PROMPT and is_member:  # Inside a tool's arguments, `prompt` is one more argument.
            kind = Kind.TEXT
        learned = _Key(stored, kind, sensitivity, MODES.get(kind, FREE_TEXT))

        known = self._members if is_member else self._keys
        if len(known) >= _MAX_KEYS_REMEMBERED:
            known.clear()
            self._screened_keys.clear()
        if len(key) <= MAX_NAME_LENGTH:
            known[key] = learned
            is_plain_text = kind in MODES and not learned.mode.shape and not sensitivity and stored == key
            if is_plain_text and not is_member and not self._scrubber.custom.drops_any:
                self._screened_keys.add(key)
        return learned

    def _stored_key(self, key: str) -> str:
        if len(key) > MAX_KEY_LENGTH:
            return self._scrubber.digest_marker("too-long", key)
        scrubbed = self._scrubber.scrub(key)
        # The digest keeps two masked keys apart, so that neither value is lost.
        return key if scrubbed == key else f"{scrubbed} #{self._scrubber.digest(key)[:8]}"

    def _attribute(self, key: _Key, value: Value, removed: Removed) -> Attribute:
        stored, kind, sensitivity, mode = key
        if kind is Kind.URL and type(value) is str and not sensitivity and not self._has_own_rules:
            return stored, self._urls.redact(value, removed)
        if kind is Kind.DROPPED or (self._scrubber.custom.drops_any and self._matches_drop_pattern(value)):
            return DROPPED
        if kind in MASKED_WHOLE:
            rule = "secret" if sensitivity > Sensitivity.IF_OPAQUE else MASKED_WHOLE[kind]
            return stored, self._masked(value, rule, removed)
        if kind is Kind.PROMPT:
            return stored, self.prompt(value)
        if sensitivity and _holds_secret(value, sensitivity):
            return stored, self._masked(value, "secret", removed)
        if kind is Kind.HEADERS and isinstance(value, dict):
            return stored, self._map(value, removed, holds_headers=True)
        if kind is Kind.NAMES and isinstance(value, list):
            return stored, [self._value(member, mode, removed) for member in value]
        return stored, self._value(value, mode, removed)

    def _matches_drop_pattern(self, value: Value) -> bool:
        if isinstance(value, list):
            return any(map(self._matches_drop_pattern, value))
        return not isinstance(value, dict | None) and self._scrubber.custom.drops(_as_text(value))

    def _value(self, value: Value, mode: Mode, removed: Removed) -> Value:
        if isinstance(value, str):
            return self._scrubber.scrub(value, mode, removed)
        if isinstance(value, dict):
            return self._map(value, removed)
        if isinstance(value, list):
            return self._list(value, mode, removed)
        if value is None or isinstance(value, bool):
            return value
        if not isinstance(value, bytes) and not self._scrubber.custom.masks_any:
            is_card = abs(value) >= _SMALLEST_CARD and "card" not in mode.spared and personal.is_card(_as_text(value))
            if not is_card:
                return value
        text = _as_text(value)
        scrubbed = self._scrubber.scrub(text, mode, removed)
        return value if scrubbed == text else scrubbed

    def _list(self, members: list[Value], mode: Mode, removed: Removed) -> Value:
        if len(members) < 2 or mode.shape or not any(isinstance(member, str | bytes) for member in members):
            return [self._value(member, mode, removed) for member in members]
        texts = ["" if isinstance(member, list | dict | bool | None) else _as_text(member) for member in members]
        scrubbed = self._scrubber.scrub_together(texts, mode, removed)
        if len(scrubbed) != len(texts):
            return list(scrubbed)
        return [
            after if after != before else member if before else self._value(member, mode, removed)
            for member, before, after in zip(members, texts, scrubbed, strict=True)
        ]

    def _map(self, members: dict[str, Value], removed: Removed, *, holds_headers: bool = False) -> Value:
        # In {"name": "DB_PASSWORD", "value": ...} one member says what another is.
        label = next((name for key in _PAIR_NAMES if isinstance(name := members.get(key), str)), "")
        labelled = self._scrubber.names.sensitivity(label[-MAX_NAME_LENGTH:])
        redacted = []
        for name, value in members.items():
            key = self._members.get(name) or self._learn(name, is_member=True)
            if holds_headers and key.kind is Kind.TEXT:
                kind = header_kind(name)
                key = key._replace(kind=kind, mode=MODES.get(kind, FREE_TEXT))
            if labelled and name in _PAIR_VALUES:
                key = key._replace(sensitivity=labelled)
            redacted.append(self._attribute(key, value, removed))
        return dict(redacted)

    def _masked(self, value: Value, rule: str, removed: Removed) -> Value:
        """Mask every leaf. Lists keep their length; a map's keys may be secrets too, so it goes whole."""
        if isinstance(value, list):
            return [self._masked(member, rule, removed) for member in value]
        if isinstance(value, dict):
            self._masked(list(value.values()), rule, removed)
            return marker(rule) if value else value
        if value is None or isinstance(value, bool) or _is_stand_in(text := _as_text(value)):
            return value
        if self._scrubber.custom.allows_any and not self._scrubber.custom.not_allowed(text, [(0, len(text), rule)]):
            return value
        removed.append((text, rule))
        return marker(rule)


def _as_text(value: Value) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_stand_in(text: str) -> bool:
    return not text or bool(MARKER.fullmatch(text) or is_placeholder(text))


def _holds_secret(value: Value, sensitivity: Sensitivity) -> bool:
    if isinstance(value, list):
        return any(_holds_secret(member, sensitivity) for member in value)
    if isinstance(value, dict):
        return sensitivity > Sensitivity.IF_OPAQUE
    return isinstance(value, bytes) or is_secret(_as_text(value), sensitivity)
