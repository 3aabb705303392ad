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


Order = Erase | ApplyRetention | RotateKey | Rebuild
