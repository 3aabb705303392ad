"""Commands over SSH, on asyncssh: `SSH().run("db-1", "systemctl restart {unit}", {"unit": unit})`."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import asyncssh

from sealspan import disk
from sealspan import executor_pb2 as pb
from sealspan.boundary.actions import current_action
from sealspan.boundary.credentials import Credential
from sealspan.boundary.endpoint import StrPath
from sealspan.boundary.errors import BoundaryError, CredentialError
from sealspan.boundary.executor import Executor, Retry, client_settings
from sealspan.boundary.operation import Operation, Outcome, not_sent, readable
from sealspan.boundary.runtime import Asyncio
from sealspan.boundary.shell import Argument, fill
from sealspan_processors.fields import normal_host
from sealspan_processors.redact.approver_view import marker_for_approver
from sealspan_processors.redact.names import Names
from sealspan_processors.redact.shapes import is_secret

_READ_BYTES = 256 * 1024
_NAMES = Names()


@dataclass
class SSHResult:
    action_id: str
    exit_status: int  # 128 plus the signal's number, as in a shell, for a command that a signal ended.
    stdout: bytes = field(repr=False)
    stderr: bytes = field(repr=False)
    truncated: bool  # A stream passed `max_output`, and the rest of it was read and dropped.


class SSH:
    """Runs each command on its own connection, recorded before that connection is opened.

    `config` and `known_hosts` default to the user's own files, and a host whose key is not listed is refused.
    Without a `credential`, the identities that the config names, or else the default keys and the agent, are used.
    `retry` applies only while the command provably has not left.
    """

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        config: StrPath | None = None,
        known_hosts: StrPath | None = None,
        retry: Retry | None = None,
        max_output: int = 16 * 1024 * 1024,
    ) -> None:
        self._executor, self._credential, self._retry = client_settings(executor, credential, retry)
        self._max_output = max_output
        self._settings: dict[str, Any] = {
            "config": [Path(config).expanduser()] if config else (),
            "known_hosts": str(Path(known_hosts).expanduser()) if known_hosts else (),
            "agent_forwarding": False,
            "x11_forwarding": False,
        }
        if credential:  # Then nothing else may log in, or the record would name the wrong identity.
            self._settings |= {"client_keys": None, "agent_path": None, "preferred_auth": "publickey", "gss_host": None}

    def run(
        self,
        host: str,
        template: str,
        arguments: Mapping[str, Argument] | None = None,
        *,
        stdin: bytes = b"",
        timeout: float = 60.0,
    ) -> SSHResult:
        """Run `template` on `[account@]host`. `timeout` covers connecting and running, and raises TimeoutError."""
        work = self.run_async(host, template, arguments, stdin=stdin, timeout=timeout)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # This thread's loop is taken.
                return thread.submit(contextvars.copy_context().run, _run_on_new_loop, work).result()
        return _run_on_new_loop(work)

    async def run_async(
        self,
        host: str,
        template: str,
        arguments: Mapping[str, Argument] | None = None,
        *,
        stdin: bytes = b"",
        timeout: float = 60.0,
    ) -> SSHResult:
        command = fill(template, arguments or {})
        account, _, alias = host.rpartition("@")
        settings = {**self._settings, "host": alias, "username": account or ()}
        options = await asyncio.to_thread(_read_config, settings | {"client_keys": None})
        if not self._credential:
            settings |= await asyncio.to_thread(_without_missing_keys, options)
        shown = fill(template, _without_secrets(arguments or {}))
        operation = replace(self._resolve(options, normal_host(alias), template, command, stdin), shown=shown)
        exchange = _Exchange(operation, settings, self._credential, timeout, self._max_output)
        return await self._executor.perform(exchange, self._retry, Asyncio())

    def _resolve(
        self, options: asyncssh.SSHClientConnectionOptions, alias: str, template: str, command: str, stdin: bytes
    ) -> Operation:
        credential = self._credential
        identity_files = options.config.get("IdentityFile")
        identities = ",".join(Path(name).name for name in identity_files) if isinstance(identity_files, list) else ""
        resolved = pb.Operation(
            channel="ssh",
            protocol="ssh",
            host=normal_host(options.host),
            host_alias=readable(alias) if alias != normal_host(options.host) else "",
            port=options.port,
            account=options.username,
            credential_ref=credential.ref if credential else f"ssh:{identities or 'default'}",
            command_template=readable(template),
        )
        # These change where the connection goes or what the command sees, so an approval covers them.
        route = {"ProxyJump": options.tunnel, "ProxyCommand": options.proxy_command, "SetEnv": options.env}
        lines = tuple(f"{name}: {value}" for name, value in route.items() if value)
        allowed = not credential or credential.may_reach("ssh", resolved.host, resolved.port)
        return Operation(resolved, command, lines, stdin, refusal="" if allowed else "credential_not_allowed")


def _without_secrets(arguments: Mapping[str, Argument]) -> dict[str, Argument]:
    """Once it is in the command, nothing shows that an argument was named `password`."""
    return {
        name: marker_for_approver("secret", text) if is_secret(text := str(value), _NAMES.sensitivity(name)) else value
        for name, value in arguments.items()
    }


def _run_on_new_loop(work: Coroutine[Any, Any, SSHResult]) -> SSHResult:
    # Unlike asyncio.run, this leaves the host program's own event loop set.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(work)


def _read_config(settings: dict[str, Any]) -> asyncssh.SSHClientConnectionOptions:
    try:
        options = asyncssh.SSHClientConnectionOptions(**settings)
        if options.config.has_match_final():
            options.update(last_config=options.config, host=options.host, reload=True, final=True)
    except (OSError, ValueError) as error:
        raise BoundaryError(f"cannot use the ssh config: {error}") from None
    if options.known_hosts is None:
        raise BoundaryError("the ssh config turns off host key checks (UserKnownHostsFile none): pass known_hosts=")
    return options


def _without_missing_keys(options: asyncssh.SSHClientConnectionOptions) -> dict[str, Any]:
    """OpenSSH passes over an IdentityFile that is not there, where asyncssh stops."""
    named = options.config.get("IdentityFile")
    present = [name for name in named if disk.exists(Path(name).expanduser())] if isinstance(named, list) else []
    return {"client_keys": present, "ignore_encrypted": True} if present else {}


class _Exchange:
    def __init__(
        self, operation: Operation, settings: dict[str, Any], credential: Credential | None, timeout: float, limit: int
    ) -> None:
        self.action, self.operation = current_action(), operation
        self._settings, self._credential, self._timeout, self._limit = settings, credential, timeout, limit
        self._fingerprint, self._command_left = "", False

    async def transmit(self) -> tuple[SSHResult, Outcome]:
        self._fingerprint, self._command_left = "", False
        settings = dict(self._settings)
        if self._credential:
            settings["client_keys"] = [await asyncio.to_thread(_load_key, self._credential)]
        async with self._time_limit():
            try:
                connection = await asyncssh.connect(**settings)
            except asyncssh.PermissionDenied as error:
                if not self._credential:
                    error.add_note("A key that has a passphrase is used only through ssh-agent: add it with ssh-add.")
                raise
            try:
                self._check_destination(connection)
                self._command_left = True
                result = await self._run(connection)
            finally:
                connection.abort()  # A polite close waits for a peer that may be the reason for the timeout.
        sent = len(self.operation.text.encode()) + len(self.operation.body)
        return result, self._outcome(Outcome("completed", exit_status=result.exit_status, bytes_sent=sent))

    def explain(self, error: BaseException) -> Outcome:
        if not self._command_left:
            return self._outcome(not_sent(error))
        timed_out = isinstance(error, TimeoutError)
        return self._outcome(Outcome("timeout" if timed_out else "interrupted", error_type=type(error).__name__))

    def may_repeat(self, outcome: Outcome, retry: Retry) -> bool:
        return outcome.state == "not_sent"  # A shell knows no idempotency key.

    async def discard(self, result: SSHResult) -> None:
        return None

    @asynccontextmanager
    async def _time_limit(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError as error:
            if error.args:  # The system's own, which says why.
                raise
            after = f"after {self._timeout:g} s"
            if self._command_left:
                raise TimeoutError(f"the command had not ended {after}, and may still be running") from None
            raise TimeoutError(f"there was no SSH connection {after}, so the command was not sent") from None

    def _outcome(self, outcome: Outcome) -> Outcome:
        return replace(outcome, host_key_fingerprint=self._fingerprint)

    def _check_destination(self, connection: asyncssh.SSHClientConnection) -> None:
        """Connecting reads the config again, and may canonicalize the name."""
        recorded, info = self.operation.resolved, connection.get_extra_info
        reached = normal_host(info("host")), info("port"), info("username")
        if reached != (recorded.host, recorded.port, recorded.account):
            raise BoundaryError("the ssh config led to another host, port or account than the recorded one")
        if host_key := connection.get_server_host_key():
            self._fingerprint = host_key.get_fingerprint()

    async def _run(self, connection: asyncssh.SSHClientConnection) -> SSHResult:
        process = await connection.create_process(
            self.operation.text, input=self.operation.body or None, stdin=asyncssh.DEVNULL, encoding=None
        )
        # Both at once: a command blocked on one stream never closes the other.
        (stdout, cut), (stderr, also_cut) = await asyncio.gather(*map(self._drain, (process.stdout, process.stderr)))
        await process.wait_closed()
        if (code := process.returncode) is None:
            raise asyncssh.ConnectionLost("the connection closed before the command's exit status came")
        return SSHResult(self.action.action_id, code if code >= 0 else 128 - code, stdout, stderr, cut or also_cut)

    async def _drain(self, stream: asyncssh.SSHReader[bytes]) -> tuple[bytes, bool]:
        kept, total = bytearray(), 0
        while chunk := await stream.read(_READ_BYTES):
            kept += chunk[: self._limit - len(kept)]
            total += len(chunk)
        return bytes(kept), total > len(kept)


def _load_key(credential: Credential) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(credential.reveal())
    except ValueError:
        pass
    raise CredentialError(f"credential {credential.ref} is not an unencrypted SSH private key")
