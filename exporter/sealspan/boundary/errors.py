"""Why the executor did not send. Errors of the send itself keep the types that their library gives them."""

from sealspan.errors import SealspanError


class BoundaryError(SealspanError):
    """This attempt sent nothing to the target."""


class ReceiverUnavailableError(BoundaryError):
    """The receiver gave no answer in time. Asking again may help."""


class ReceiverRejectedError(BoundaryError):
    """The receiver turned the call down. Asking again will not help."""


class ReceiverAccessError(ReceiverRejectedError):
    """The token or certificate is missing, unknown, or lacks the right."""


class CredentialError(BoundaryError):
    """A credential's value could not be read, or cannot be used."""


_EXPLANATIONS = {
    "denied": "an approver denied it",
    "revoked": "its approval was revoked",
    "approval_timeout": "nobody approved it in time",
    "operation_changed": "it was planned with another target, credential, header or content; start a new action",
    "trace_changed": "it was planned in another trace; hand it over with a job ticket",
    "credential_not_allowed": "its credential is not tied to this host, port and protocol",
    "request_gone": "its request was erased, or withdrawn by another worker",
    "too_many_pending": "too many requests are waiting for approval",
}


class ActionRefusedError(BoundaryError):
    """The receiver said no, for this `reason`."""

    def __init__(self, action_id: str, reason: str) -> None:
        super().__init__(action_id, reason)
        self.action_id, self.reason = action_id, reason

    def __str__(self) -> str:
        return f"{self.action_id} was not sent: {_EXPLANATIONS.get(self.reason, self.reason)}"


class ApprovalPendingError(BoundaryError):
    """The action is planned and its request stays open. Repeat the call under the same action to send it."""

    def __init__(self, action_id: str, request_id: str) -> None:
        super().__init__(action_id, request_id)
        self.action_id, self.request_id = action_id, request_id

    def __str__(self) -> str:
        return f"{self.action_id} was not sent: it waits for `sealspan approvals approve {self.request_id}`"
