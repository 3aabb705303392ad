"""The boundary that agents' tools call: it records each external action before sending it.

Each client library has its own module, which alone imports it: `httpx`, `httpx2`, `requests`, `ssh`, `mcp`, `fastmcp`.
"""

from sealspan.boundary.actions import Action, action, action_id_of
from sealspan.boundary.credentials import Credential
from sealspan.boundary.errors import (
    ActionRefusedError,
    ApprovalPendingError,
    BoundaryError,
    CredentialError,
    ReceiverRejectedError,
    ReceiverUnavailableError,
)
from sealspan.boundary.executor import Executor, Retry
from sealspan.boundary.forensic import Forensic
from sealspan.boundary.handoffs import local_call, run, run_meta
from sealspan.boundary.jobs import Job, delegate, work

__all__ = [
    "Action",
    "ActionRefusedError",
    "ApprovalPendingError",
    "BoundaryError",
    "Credential",
    "CredentialError",
    "Executor",
    "Forensic",
    "Job",
    "ReceiverRejectedError",
    "ReceiverUnavailableError",
    "Retry",
    "action",
    "action_id_of",
    "delegate",
    "local_call",
    "run",
    "run_meta",
    "work",
]
