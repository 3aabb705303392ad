"""Draws an explanation as a tree of text."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from sealspan.evidence.report import wording
from sealspan.lake.graph.explanation import Action, Approval, Explanation, Node, Step
from sealspan.text import printable

MAX_INDENT_LEVELS = 24
MAX_ARGUMENT_CHARACTERS = 300


def draw(explanation: Explanation) -> Iterator[str]:
    """The lines to print. Nothing that a sender wrote can break a line or drive the terminal."""
    return (printable(line).rstrip() for line in _lines(explanation))


def _lines(explanation: Explanation) -> Iterator[str]:
    subject, count, nodes = explanation.subject, len(explanation.actions), explanation.nodes
    title = f"{subject.kind} {subject.id}: " if subject else ""
    yield f"{title}{count or 'no'} action{'' if count == 1 else 's'} recorded"
    continues: list[bool] = []
    for place, (node, has_sibling) in enumerate(zip(nodes, _later_siblings(nodes), strict=True)):
        continues[node.depth :] = [has_sibling]
        rails = "".join("│  " if more else "   " for more in continues[1:][:MAX_INDENT_LEVELS])
        if node.depth == 0:
            yield from ("", _heading(node))
        else:
            level = f"(level {node.depth}) " if node.depth > MAX_INDENT_LEVELS else ""
            yield rails[:-3] + ("├─ " if has_sibling else "└─ ") + level + _heading(node)
        has_children = place + 1 < len(nodes) and nodes[place + 1].depth > node.depth
        yield from (rails + ("│  " if has_children else "   ") + line for line in _details(node, explanation))
    if explanation.findings:
        yield from ("", "findings")
    for finding in explanation.findings:
        yield f"   {finding.severity} {finding.kind}, {finding.action_id or finding.span_id}: {finding.detail}"


def _later_siblings(nodes: Sequence[Node]) -> list[bool]:
    found: list[bool] = []
    open_depths: list[int] = []
    for node in reversed(nodes):
        while open_depths and open_depths[-1] > node.depth:
            open_depths.pop()
        found.append(open_depths[-1:] == [node.depth])
        open_depths.append(node.depth)
    return found[::-1]


def _heading(node: Node) -> str:
    if node.missing:
        return f"(span {node.span_id} of trace {node.trace_id} is not in the store)"
    # Our own words come first, so that a span's name cannot pose as them.
    edge = f"[{_join(node.edge_type, 'by link' if node.relation == 'link' else None, node.trust, by=', ')}]"
    in_new_trace = node.depth == 0 or node.cause_trace_id != node.trace_id
    about = _join(
        node.service,
        f"span {node.span_id}",
        f"trace {node.trace_id}" if in_new_trace else None,
        "failed" if node.failed else None,
        "conflicting copies" if node.conflicting else None,
        "its parent is below it" if node.depth == 0 and node.cause_span_id else None,
        by=", ",
    )
    return _join(
        edge if node.trust else "[root]", node.name or ("attempt" if node.request_class else None), f"({about})"
    )


def _details(node: Node, explanation: Explanation) -> Iterator[str]:
    if node.handed_by:
        yield _field("handed by", node.handed_by)
    if node.arguments:
        yield _field("arguments", _shortened(node.arguments))
    if node.request_class not in (None, "action", "model_call"):
        yield _field("class", f"{node.request_class}: {node.classed_because}")
    for place in node.actions:
        yield from _action(explanation.actions[place])
    if node.request_class == "action" and not node.actions:
        own = (a for a in explanation.actions if any(step.span_id == node.span_id for step in a.steps))
        yield from (_field("step of", action.action_id) for action in own)


def _action(action: Action) -> Iterator[str]:
    yield _field(
        "action", f"{action.action_id}  ({action.evidence}: {wording.EVIDENCE[action.evidence]}; by {action.reporter})"
    )
    if action.evidence == "inferred":
        yield _field("class", f"{action.class_}: {action.classed_because}")
    yield _field("run", f"{action.root_run_id}  ({action.run_trust}: {wording.RUN_TRUST[action.run_trust]})")
    if action.tool_chain:
        yield _field("tools", " > ".join(action.tool_chain))
    asked = action.asked_arguments and f"{action.asked_tool} {_shortened(action.asked_arguments)}"
    yield _field("asked", asked or "(no arguments were recorded)")
    yield _field("resolved", _join(action.target, _after("as", action.account), _after("with", action.credential_ref)))
    if action.redirected_from:
        yield _field("redirect", f"of {action.redirected_from}")
    yield from (_field("approval", _approval(approval)) for approval in action.approvals)
    if not action.approvals:
        yield _field("approval", "none recorded" + (", and one is required" if action.approval_required else ""))
    yield from (_step(step, action) for step in action.steps)
    wrapper = {"ok": "reported success", "error": "reported an error"}.get(action.wrapper_status or "")
    outcome = wording.outcome(action.state, action.http_status, action.exit_status, action.refusal)
    yield _field("outcome", _join(outcome, wrapper and f"its tool {action.wrapper} {wrapper}", by="; "))


def _approval(approval: Approval) -> str:
    proof = "signed" if approval.evidence == "signed" else f"unverified, reported by {approval.reporter}"
    return _join(
        f"({proof})",
        approval.decision or "no decision",
        _after("by", approval.approver),
        _after("for", _join(approval.host, approval.port, by=":")),
        _after("with", approval.credential_ref),
        _records([approval.seq], approval.shard),
    )


def _step(step: Step, action: Action) -> str:
    elsewhere = step.host and (step.host, step.port) != (action.host, action.port)
    text = _join(
        _time(step.started_at),
        wording.outcome(step.state, step.http_status, step.exit_status, step.reason or step.error_type),
        f"to {_join(step.host, step.port, by=':')}" if elsewhere else None,
        _after("with", step.credential_ref) if step.credential_ref != action.credential_ref else None,
        _after("under the approval in record", step.approval_seq),
        _records(step.records, step.shard),
    )
    return _field("step" if step.attempt is None else f"attempt {step.attempt}", text)


def _records(numbers: Sequence[int], shard: str | None) -> str:
    noun = "record" if len(numbers) == 1 else "records"
    return f" [{_join(noun, _join(*numbers, by=', '), _after('of', shard))}]"


def _time(moment: datetime | None) -> str | None:
    return moment.isoformat(" ", "milliseconds").replace("+00:00", "Z") if moment else None


def _shortened(text: str) -> str:
    cut = len(text) > MAX_ARGUMENT_CHARACTERS
    return text[:MAX_ARGUMENT_CHARACTERS] + ("… (whole in --format json)" if cut else "")


def _field(label: str, text: str) -> str:
    return f"{label:<10} {text}"


def _after(word: str, value: object) -> str | None:
    return None if value in (None, "") else f"{word} {value}"


def _join(*parts: object, by: str = " ") -> str:
    return by.join(str(part) for part in parts if part not in (None, ""))
