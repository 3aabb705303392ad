"""The `[receiver]`, `[journal]` and `[retention]` sections."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from sealspan.config.values import Address, Duration, Section

MIB = 1 << 20
# Short enough that a checkpoint fits one disk sector.
Origin = Annotated[str, Meta(pattern=r"^[!-*,-~]{1,128}\Z", description="up to 128 ASCII characters, no space or +")]


class ReceiverConfig(Section, frozen=True):
    grpc: Address = Address("127.0.0.1", 4317)
    http: Address = Address("127.0.0.1", 4318)
    max_request_mib: Annotated[int, Meta(ge=1, le=256)] = 64
    min_free_mib: Annotated[int, Meta(ge=0)] = 256
    resend_window_spans: Annotated[int, Meta(ge=1000)] = 2_000_000

    @property
    def max_request_bytes(self) -> int:
        return self.max_request_mib * MIB


class JournalConfig(Section, frozen=True):
    origin: Origin | None = None
    key_file: Path | None = None
    segment_kib: Annotated[int, Meta(ge=1, le=1 << 18)] = 16 << 10


class RetentionConfig(Section, frozen=True):
    """How long each part is kept after arrival. Unset means for ever."""

    journal: Duration | None = None
    lake: Duration | None = None
    forensic: Duration | None = None

    def __post_init__(self) -> None:
        if self.journal and not (self.lake and self.lake <= self.journal):
            raise ValueError("spans are proven by seals in the journal, so set lake to no longer than journal")
