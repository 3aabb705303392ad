"""Types that config sections share. A class with a `parse` method is written as text in the file."""

import codecs
import ipaddress
from datetime import timedelta
from pathlib import Path
from typing import Self

import msgspec

from sealspan.errors import SealspanError
from sealspan.times import parse_duration


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Duration(timedelta):
    @classmethod
    def parse(cls, text: str) -> Self:
        if not (length := parse_duration(text)):
            raise SealspanError("the time must be longer than zero")
        return cls(seconds=length.total_seconds())


class Address:
    """Where to listen. Port 0 takes any free port."""

    def __init__(self, host: str, port: int) -> None:
        self.host, self.port = host, port

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.strip().rpartition(":")
        if not host or "/" in host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
            raise SealspanError(f"{text!r} is not an address: write HOST:PORT, such as 127.0.0.1:4317 or [::1]:4317")
        return cls(host.strip("[]"), int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def read_pem(path: Path) -> bytes:
    """For gRPC, which unlike OpenSSL stops at a byte-order mark."""
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)
