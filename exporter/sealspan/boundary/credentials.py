"""Credentials: known everywhere by reference, and by value only at the moment of sending."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from sealspan.boundary.endpoint import StrPath, is_loopback
from sealspan.boundary.errors import CredentialError
from sealspan_processors.fields import normal_host

DEFAULT_PORTS = {"http": 80, "https": 443, "ssh": 22}


class _AllowedHost(NamedTuple):
    protocol: str
    host: str
    port: int | None
    any_port: bool

    def matches(self, protocol: str, host: str, port: int) -> bool:
        same_host = host.endswith(self.host[1:]) if self.host.startswith("*.") else host == self.host
        same_port = self.any_port or port == (self.port or DEFAULT_PORTS[protocol])
        if self.protocol:
            return same_host and same_port and protocol == self.protocol
        return same_host and same_port and (protocol != "http" or is_loopback(host))


class Credential:
    """A secret's name, its source and the hosts that it may reach. It is read afresh for every attempt.

    A host is `api.example.com` (the default port), `api.example.com:8443`, `api.example.com:*` or `*.example.com`.
    Unencrypted HTTP beyond loopback must be asked for: `http://legacy.example.com`.
    Over HTTP the value is sent as `header: prefix + value`; the prefix is "Bearer " for Authorization, else empty.
    Over SSH the value is a private key.
    """

    def __init__(
        self,
        ref: str,
        *,
        hosts: Iterable[str],
        env: str | None = None,
        file: StrPath | None = None,
        read: Callable[[], str] | None = None,
        header: str = "Authorization",
        prefix: str | None = None,
    ) -> None:
        if not (ref and ref.isascii() and ref.isprintable()) or " " in ref:
            raise CredentialError("a credential's reference must be printable ASCII, without spaces")
        if [env, file, read].count(None) != 2:
            raise CredentialError(f"credential {ref} needs exactly one of env=, file= and read=")
        self.ref, self.header = ref, header
        self._env, self._file, self._read = env, file, read
        self._hosts = [self._parse_host(host) for host in ([hosts] if isinstance(hosts, str) else hosts)]
        if not self._hosts:
            raise CredentialError(f"credential {ref} needs at least one host")
        self.prefix = prefix if prefix is not None else "Bearer " if header.lower() == "authorization" else ""

    def __repr__(self) -> str:
        return f"Credential({self.ref!r})"

    def may_reach(self, protocol: str, host: str, port: int) -> bool:
        return any(allowed.matches(protocol, normal_host(host), port) for allowed in self._hosts)

    def reveal(self) -> str:
        try:
            value = self._read_source().strip()
        except Exception as error:
            problem = type(error).__name__
        else:
            if value:
                return value
            problem = "it is empty or unset"
        # Raised out here so that it has no context: the source's own error may quote the value.
        raise CredentialError(f"cannot read credential {self.ref} from {self._env or self._file or 'read='}: {problem}")

    def _read_source(self) -> str:
        if self._read:
            return self._read()
        if self._file:
            return Path(self._file).expanduser().read_text(encoding="utf-8-sig")
        return os.environ.get(self._env or "", "")

    def _parse_host(self, pattern: str) -> _AllowedHost:
        problem = CredentialError(f"a host of credential {self.ref} is not of the form [PROTOCOL://][*.]HOST[:PORT]")
        address = pattern.removesuffix("/").removesuffix(":*")
        try:
            url = urlsplit(address if "://" in address else f"//{address}")
            host, port = normal_host(url.hostname or ""), url.port
        except ValueError:
            raise problem from None
        if not host or "*" in host.removeprefix("*.") or url.path or url.username:
            raise problem
        if url.scheme and url.scheme not in DEFAULT_PORTS:
            raise problem
        return _AllowedHost(url.scheme, host, port, any_port=pattern.removesuffix("/").endswith(":*"))
