"""An action: one intended operation, however many times it is sent."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from opentelemetry import context as otel_context
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanContext

from sealspan.action_key import ActionKey
from sealspan.boundary.forensic import Forensic
from sealspan.boundary.tracing import attached, current_parent

_ACTION = otel_context.create_key("sealspan-action")
_CITATION = "sealspan_action_id"


@dataclass(eq=False)
class Action:
    """The handle that `action()` yields. Its first call binds it to that operation for good."""

    key: ActionKey = field(default_factory=ActionKey.generate, repr=False)
    impact: str = ""
    wait: float | None = None
    forensic: Forensic | None = None
    # Set when a job ticket handed the action over from another trace.
    plan_trace_id: str = ""
    # Begun outside any trace, it belongs to whichever one its first attempt is in.
    adopts_trace: bool = False
    # For a redirect's hop: an action before it that may have had its effect, and that resuming would send again.
    follows_effect_of: str = ""
    # Filled in as attempts are made.
    attempts: int = 0
    may_have_happened: bool = False
    first_span: SpanContext = INVALID_SPAN_CONTEXT

    @property
    def action_id(self) -> str:
        return self.key.action_id

    @contextlib.contextmanager
    def resume(self, context: Context | None = None) -> Iterator[Self]:
        """Calls made in this block are further attempts of this action."""
        with attached(otel_context.set_value(_ACTION, self, context)):
            yield self

    def note_span(self, span: SpanContext) -> None:
        if not self.first_span.is_valid:
            self.first_span = span
            if self.adopts_trace:
                self.plan_trace_id = f"{span.trace_id:032x}"

    def redirected(self, url: str, *, after_effect: bool) -> Action:
        hop = Action(self.key.derive(f"redirect {url}"), self.impact, self.wait, self.forensic, self.plan_trace_id)
        hop.follows_effect_of = self.action_id if after_effect else self.follows_effect_of
        return hop


def action(
    impact: str = "", *, wait: float | None = None, forensic: Forensic | None = None, context: Context | None = None
) -> contextlib.AbstractContextManager[Action]:
    """Make every call in the block an attempt of one action, with one id and one idempotency key.

    `impact` tells an approver what the action does. `wait` is how many seconds to wait for one; with 0, the call
    raises ApprovalPendingError and its request stays open. `context` is used in place of the current trace context.
    """
    adopts_trace = not current_parent(context).is_valid
    return Action(impact=impact, wait=wait, forensic=forensic, adopts_trace=adopts_trace).resume(context)


def current_action() -> Action:
    """The action of the enclosing block, or else a new one."""
    found = otel_context.get_value(_ACTION)
    return found if isinstance(found, Action) else Action()


def outside_action() -> Context:
    return otel_context.set_value(_ACTION, None)


def cite(result: object, action_id: str) -> None:
    setattr(result, _CITATION, action_id)


def action_id_of(result: object) -> str | None:
    """The action behind a response, an SSH result, or an exception that a call raised or that was raised from one."""
    chain = [result]
    for part in chain:
        if action_id := getattr(part, _CITATION, None):
            return str(action_id)
        # Not `__context__`, which may be an earlier action's error that was being handled.
        inner = getattr(part, "response", None), getattr(part, "__cause__", None)
        chain += [other for other in inner if other is not None and other not in chain]
    return None
