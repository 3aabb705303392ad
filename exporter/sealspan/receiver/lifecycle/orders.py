"""What an operator can ask of a store's writer."""

import msgspec


class Targets(msgspec.Struct, frozen=True):
    records: tuple[int, ...] = ()
    actions: tuple[str, ...] = ()
    spans: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()


class Erase(msgspec.Struct, frozen=True, tag=True):
    targets: Targets
    by: str
    reason: str


class ApplyRetention(msgspec.Struct, frozen=True, tag=True):
    pass


class RotateKey(msgspec.Struct, frozen=True, tag=True):
    pass


class Rebuild(msgspec.Struct, frozen=True, tag=True):
    give_up: tuple[str, ...] = ()


class AddSpans(msgspec.Struct, frozen=True, tag=True):
    lines: bytes
    """Redacted spans in their stored form."""
    evidence: list[tuple[int, str, bytes]]
    rules: bytes
    """A digest of the rules that they went through."""


Order = Erase | ApplyRetention | RotateKey | Rebuild | AddSpans
