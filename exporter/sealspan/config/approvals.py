"""The `[approvals]` section: who may approve, and which actions wait for them."""

from typing import Annotated, Literal

import msgspec

from sealspan_processors.fields import HostPattern

Minutes = Annotated[int, msgspec.Meta(ge=1, le=7 * 24 * 60)]
Pattern = Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z", description="ASCII with no spaces")]
MethodPattern = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_*?-]+\Z", description="an HTTP method")]


class ApprovalRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An action needs approval if it matches every list that the rule gives. `*` and `?` are wildcards."""

    credentials: tuple[Pattern, ...] = ()
    hosts: tuple[HostPattern, ...] = ()
    methods: tuple[MethodPattern, ...] = ()
    channels: tuple[Literal["http", "ssh"], ...] = ()


class ApprovalsConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    approvers: tuple[str, ...] = ()  # Verifier keys, as `sealspan approvals keygen` prints them.
    rules: tuple[ApprovalRule, ...] = ()
    request_minutes: Minutes = 240  # How long a request waits for a decision.
    approval_minutes: Minutes = 60  # The longest that an approval may stay usable.
    max_pending: Annotated[int, msgspec.Meta(ge=1)] = 1000

    def __post_init__(self) -> None:
        if self.rules and not self.approvers:
            raise ValueError("rules need at least one key in `approvers`; make one with `sealspan approvals keygen`")
