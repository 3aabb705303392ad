"""The `[publish]` section: where checkpoints are sent."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from sealspan.config.values import Duration, Section
from sealspan.errors import SealspanError
from sealspan.journal.note import Verifier
from sealspan.journal.witness.cosignature import witness_key


class WitnessConfig(Section, frozen=True):
    url: str
    key: str

    def __post_init__(self) -> None:
        _check_url(self.url)
        try:
            witness_key(self.verifier)
        except SealspanError as error:
            raise ValueError(str(error)) from None

    @property
    def verifier(self) -> Verifier:
        return Verifier.parse(self.key)


class TimestampsConfig(Section, frozen=True):
    url: str
    certificate: Path
    interval: Duration = Duration(hours=1)

    def __post_init__(self) -> None:
        _check_url(self.url)


class PublishConfig(Section, frozen=True):
    interval: Duration = Duration(minutes=1)
    timeout: Duration = Duration(seconds=5)
    directory: Path | None = None
    witnesses: Annotated[tuple[WitnessConfig, ...], Meta(max_length=32)] = ()
    timestamps: TimestampsConfig | None = None

    def __post_init__(self) -> None:
        if len({witness.verifier.public_key for witness in self.witnesses}) < len(self.witnesses):
            raise ValueError("the same witness key is given twice")


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:  # Reading the port checks it.
        raise ValueError("url must begin with https:// or http:// and name a host")
