"""Job tickets: handing work to a worker that runs later, in another process and another trace."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanKind

from sealspan.action_key import KEY_BYTES, ActionKey
from sealspan.boundary.actions import Action, outside_action
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.forensic import Forensic
from sealspan.boundary.handoffs import tool_attributes
from sealspan.boundary.origin import process_identity
from sealspan.boundary.tracing import (
    MAX_NAME_LENGTH,
    Lineage,
    Name,
    attached,
    current_lineage,
    current_parent,
    format_traceparent,
    open_span,
    parse_traceparent,
)
from sealspan_processors.timestamps import format_time


@functools.cache
def _started_at(pid: int) -> str:
    """When a process loaded this module, or was forked: the nearest to its start that is portable."""
    return format_time(time.time_ns())


_started_at(os.getpid())
os.register_at_fork(after_in_child=lambda: _started_at(os.getpid()))


class _Ticket(msgspec.Struct, frozen=True, omit_defaults=True):
    version: Literal[1]
    job: Name
    traceparent: str
    queued_by: str
    lineage: Lineage
    secret: Annotated[bytes, msgspec.Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]
    plan_trace_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]
    impact: str = ""


@dataclass(frozen=True)
class Job:
    name: str
    _plan: Action

    def action(
        self, impact: str = "", *, step: str = "", wait: float | None = None, forensic: Forensic | None = None
    ) -> contextlib.AbstractContextManager[Action]:
        """As `action()`, but with the same id in every worker that takes this ticket.

        Without `step` it is the action that the ticket hands over. Give each further operation its own step.
        """
        plan = self._plan
        key = plan.key.derive(f"step {step}") if step else plan.key
        return Action(key, impact or ("" if step else plan.impact), wait, forensic, plan.plan_trace_id).resume()


def delegate(job: str, plan: Action | None = None) -> str:
    """Return a ticket to put in the queue with the job. It hands over `plan`, along with any approval of it.

    Whoever reads the ticket can act under its action ids, so keep it as private as the queue.
    """
    job, lineage, plan = job[:MAX_NAME_LENGTH], current_lineage(), plan or Action()
    parent = current if (current := current_parent()).is_valid else plan.first_span
    attributes = {"job.name": job, "job.action_id": plan.action_id}
    with open_span(f"delegate {job}", SpanKind.PRODUCER, attributes, parent=parent, lineage=lineage) as span:
        queued = span.get_span_context()
    planned = plan.first_span if plan.first_span.is_valid else queued
    ticket = _Ticket(
        version=1,
        job=job,
        traceparent=format_traceparent(queued),
        queued_by=process_identity(),
        lineage=lineage,
        secret=plan.key.secret,
        plan_trace_id=plan.plan_trace_id or f"{planned.trace_id:032x}",
        impact=plan.impact,
    )
    return msgspec.json.encode(ticket).decode()


@contextlib.contextmanager
def work(ticket: str | bytes, worker: str | None = None) -> Iterator[Job]:
    """Do a job in a new trace that links to the run. Time has passed, so it does not pose as the same trace."""
    try:
        opened = msgspec.json.decode(ticket, type=_Ticket)
    except msgspec.DecodeError, UnicodeError:
        raise BoundaryError("this is not a ticket that delegate() made") from None
    queued = parse_traceparent(opened.traceparent)
    plan = Action(ActionKey(opened.secret), opened.impact, plan_trace_id=opened.plan_trace_id)
    attributes = {
        **tool_attributes("delegated_job", opened.job),
        "job.action_id": plan.action_id,
        "upstream.traceparent": format_traceparent(queued) if queued.is_valid else None,
        "upstream.handed_by": opened.queued_by,
        "actor.kind": "worker",
        "actor.identity": worker or process_identity(),
        "worker.process": process_identity(),
        "worker.started_at": _started_at(os.getpid()),
    }
    lineage = opened.lineage.calling(opened.job)
    with (
        attached(outside_action()),
        open_span(
            f"job {opened.job}",
            SpanKind.CONSUMER,
            attributes,
            parent=INVALID_SPAN_CONTEXT,
            links=(queued,),
            lineage=lineage,
        ),
    ):
        yield Job(opened.job, plan)
