"""What an action resolved to, and what became of one attempt at it."""

import uuid
from dataclasses import dataclass, field
from typing import Literal

from sealspan import executor_pb2 as pb
from sealspan.action_key import ActionKey

MAX_PREVIEW_BYTES = 64 * 1024

State = Literal["completed", "not_sent", "timeout", "interrupted"]


@dataclass(frozen=True, repr=False)
class Operation:
    """Unredacted, but without the credential's value."""

    # The fields that go into records as they are; digests are added for each action.
    resolved: pb.Operation
    # The whole request line or command.
    text: str
    headers: tuple[str, ...] = ()
    body: bytes = b""
    # What the commitment covers in place of `headers` and `body`, where those differ harmlessly between attempts.
    stable_parts: tuple[bytes, ...] = field(default=())
    # Why it must not be sent, if so.
    refusal: str = ""
    # What an approver sees in place of `text`, where only this process can tell that a part is secret.
    shown: str = ""

    def message(self, key: ActionKey) -> pb.Operation:
        message = pb.Operation()
        message.CopyFrom(self.resolved)
        target = (message.channel, message.protocol, message.host, str(message.port), message.account)
        described = [encode(part) for part in (*target, message.credential_ref, self.text)]
        if self.body:
            message.body_digest = key.digest("body", self.body)
        if message.command_template:
            message.command_digest = key.digest("command", encode(self.text))
        content = self.stable_parts or (encode("\n".join(self.headers)), message.body_digest.encode())
        message.commitment = key.digest("operation", *described, *content)
        return message

    def preview(self, impact: str, attempts: int) -> pb.Preview:
        return pb.Preview(
            operation=readable(self.shown or self.text),
            headers=map(readable, self.headers),
            body=self.body[:MAX_PREVIEW_BYTES].decode(errors="backslashreplace"),
            body_bytes=len(self.body),
            impact=readable(impact),
            attempts=attempts,
        )


@dataclass(frozen=True)
class Outcome:
    state: State
    http_status: int | None = None
    exit_status: int | None = None
    bytes_sent: int | None = None
    error_type: str = ""
    host_key_fingerprint: str = ""
    retry_after: float = 0


def not_sent(error: BaseException) -> Outcome:
    return Outcome("not_sent", bytes_sent=0, error_type=type(error).__name__)


def idempotency_key(action_id: str) -> str:
    """The action id's 128 bits as a UUID, the form that servers expect."""
    return str(uuid.UUID(action_id.removeprefix("act_"), version=4))


def encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def readable(text: str) -> str:
    """Protobuf refuses lone surrogates, which JSON and file names can produce."""
    return text.encode(errors="backslashreplace").decode()
