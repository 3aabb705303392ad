"""Reads an explanation out of the views."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from sealspan.lake.connection import Connection
from sealspan.lake.graph.explanation import Action, Approval, Explanation, Finding, Node, Step
from sealspan.lake.graph.listing import keep_findings
from sealspan.lake.graph.rows import among, evaluate, rows
from sealspan.lake.graph.subjects import Subject, narrow_to_subject, resolve

Key = tuple[str, str]

_NODES = """
    SELECT
        nodes.* EXCLUDE (edge_type, links), arguments, handed_by, relation, edges.edge_type, trust,
        request_class, classed_because
    FROM nodes
    LEFT JOIN (SELECT trace_id, span_id, digest, arguments, handed_by FROM span_roles) USING (trace_id, span_id, digest)
    LEFT JOIN (FROM edges WHERE followed) AS edges USING (trace_id, span_id)
    LEFT JOIN (
        SELECT trace_id, span_id, unnest(min({request_class: class, classed_because: classed_because}))
        FROM requests GROUP BY trace_id, span_id
    ) AS classed USING (trace_id, span_id)
    ORDER BY started_at, trace_id, span_id"""


def explain(connection: Connection, subject: Subject | str) -> Explanation:
    """The paths from a run to the subject's actions, and all that is known of them."""
    subject = resolve(connection, subject) if isinstance(subject, str) else subject
    narrow_to_subject(connection, subject)
    return explain_selected(connection, subject)


def explain_selected(connection: Connection, subject: Subject | None = None) -> Explanation:
    """Explain whatever `selected_actions` holds. Narrow again before another call."""
    evaluate(connection, "edges")
    actions = _actions(connection)
    nodes = {(row["trace_id"], row["span_id"]): msgspec.convert(row, Node) for row in rows(connection, _NODES)}
    for place, action in enumerate(actions):
        nodes[action.trace_id, action.span_id].actions.append(place)
        above = (nodes[key] for key in _upward(nodes, (action.trace_id, action.span_id), set()))
        if asked := next((node for node in above if node.arguments), None):
            action.asked_tool, action.asked_arguments = asked.tool, asked.arguments
    tree = _tree(nodes, _ends(connection, subject, nodes, actions))

    shown, parameters = among("trace_id || span_id", [node.trace_id + node.span_id for node in tree])
    of_actions = "(action_id, owner) IN (SELECT (action_id, owner) FROM selected_actions)"
    keep_findings(connection, f"{of_actions} OR {shown}", parameters)
    findings = msgspec.convert(rows(connection, "FROM selected_findings"), list[Finding])
    return Explanation(subject=subject, nodes=tree, actions=actions, findings=findings)


def _actions(connection: Connection) -> list[Action]:
    listed = rows(connection, "FROM selected_actions ORDER BY started_at, action_id, owner")
    actions = {(action.action_id, action.owner): action for action in msgspec.convert(listed, list[Action])}
    steps = "FROM action_steps SEMI JOIN selected_actions USING (action_id, owner)"
    for row in rows(connection, f"{steps} ORDER BY state <> 'planned', started_at, attempt, span_id"):
        actions[row["action_id"], row["owner"]].steps.append(msgspec.convert(row, Step))
    approvals = "SELECT approvals.*, owner FROM approvals JOIN selected_actions USING (action_id)"
    for row in rows(connection, f"{approvals} ORDER BY decided_at, seq"):
        actions[row["action_id"], row["owner"]].approvals.append(msgspec.convert(row, Approval))
    return list(actions.values())


def _ends(connection: Connection, subject: Subject | None, nodes: dict[Key, Node], actions: list[Action]) -> list[Key]:
    """The nodes whose paths are shown."""
    ends = [(action.trace_id, action.span_id) for action in actions]
    # A step made elsewhere, as by a worker, has a path of its own.
    for action in actions:
        home = _cause(nodes[action.trace_id, action.span_id])
        ends += [key for step in action.steps if _cause(nodes[key := (step.trace_id, step.span_id)]) != home]
    if subject is None:
        return ends or list(nodes)
    if subject.kind == "span":
        return ends + [key for key in nodes if key[1] == subject.id]
    if subject.kind == "action":
        return ends + [
            (row["trace_id"], row["span_id"])
            for row in rows(connection, "FROM requests WHERE class NOT IN ('action', 'model_call')")
            if row["action_id"] == subject.id
        ]
    # With no action to lead to, a run still shows what it did.
    if ends:
        return ends
    traces = {node.trace_id for node in nodes.values() if subject.id in (node.trace_id, node.root_run_id)}
    return [key for key, node in nodes.items() if node.trace_id in traces]


def _cause(node: Node) -> Key | None:
    return (node.cause_trace_id, node.cause_span_id) if node.cause_trace_id and node.cause_span_id else None


def _upward(nodes: dict[Key, Node], key: Key | None, seen: set[Key]) -> Iterator[Key]:
    while key is not None and key not in seen:
        seen.add(key)
        if key not in nodes:
            nodes[key] = Node(trace_id=key[0], span_id=key[1], missing=True)
        yield key
        key = _cause(nodes[key])


def _tree(nodes: dict[Key, Node], ends: Iterable[Key]) -> list[Node]:
    shown: set[Key] = set()
    roots: set[Key] = set()
    for end in ends:
        path = list(_upward(nodes, end, shown))
        if path and ((above := _cause(nodes[path[-1]])) is None or above in path):
            roots.add(path[-1])
    children: dict[Key | None, list[Key]] = defaultdict(list)
    for key in filter(shown.__contains__, nodes):
        children[None if key in roots else _cause(nodes[key])].append(key)

    tree, waiting = [], [(key, 0) for key in reversed(children[None])]
    while waiting:
        key, depth = waiting.pop()
        nodes[key].depth = depth
        tree.append(nodes[key])
        waiting += [(child, depth + 1) for child in reversed(children[key])]
    return tree
