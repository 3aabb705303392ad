"""The secret behind an action id. Whoever holds it owns the action."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from typing import Self

KEY_BYTES = 32


@dataclass(frozen=True)
class ActionKey:
    """An action id is the hash of its key, so knowing an id does not let a sender add to that action."""

    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(KEY_BYTES))

    @property
    def action_id(self) -> str:
        return "act_" + hashlib.sha256(b"sealspan action id\n" + self.secret).hexdigest()[:32]

    def digest(self, purpose: str, *parts: bytes) -> str:
        """HMAC-SHA256 of length-prefixed parts. Without the key, nobody can confirm a guess at them."""
        mac = hmac.new(self.secret, digestmod="sha256")
        for part in (purpose.encode(), *parts):
            mac.update(len(part).to_bytes(8))
            mac.update(part)
        return mac.hexdigest()

    def derive(self, name: str) -> Self:
        """The key of a follow-on action, the same for everyone who holds this key."""
        return type(self)(bytes.fromhex(self.digest("derive", name.encode())))
