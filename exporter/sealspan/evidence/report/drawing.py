"""Draws the paths from runs to actions as SVG, one span a row, so that a large run grows only downwards.

Line style, shape and words carry every meaning; colour only repeats it. There are no inline styles: a page that
shows a drawing includes `STYLESHEET`.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from markupsafe import Markup

from sealspan.evidence.report import wording
from sealspan.evidence.report.templating import environment, stylesheet
from sealspan.lake.graph.explanation import Action, Explanation, Node, Step
from sealspan.text import printable

STYLESHEET = stylesheet("drawing.css")
WIDTH, ROW_HEIGHT, BOX_HEIGHT = 860, 46, 38
EDGE_NAMES = {
    "local_call": "local call",
    "protocol_call": "protocol call",
    "delegated_job": "delegated job",
    "external_action": "external action",
}

_INDENT, _MAX_LEVELS = 44, 11
_RAIL, _PADDING = 10, 9
_TITLE_PITCH, _NOTE_PITCH = 7.9, 6.7
_TRUST_NAMES = {"unverified_input": "UNVERIFIED", "authenticated_mcp_client": "authenticated"}

Link = Callable[[Node], str | None]
"""Gives the address that a node leads to, if any. It is escaped, but its scheme is the caller's to vouch for."""


@dataclass(frozen=True)
class _Row:
    x: int
    y: int
    width: int
    shape: str
    title: str
    note: str
    description: str
    href: str | None
    edge: str | None
    is_unverified: bool
    rail_x: int
    rail_top: int


def draw(explanation: Explanation, link: Link | None = None) -> Markup:
    """All the explanation's trees in one picture."""
    return Markup().join(draw_in_parts(explanation.nodes, explanation.actions, link, len(explanation.nodes) or 1))


def draw_in_parts(
    nodes: Sequence[Node], actions: Sequence[Action], link: Link | None = None, rows_in_part: int = 4
) -> Iterator[Markup]:
    """Strips that join up when stacked, so that a printed page can end between any two."""
    rows, template = list(_lay_out(nodes, actions, link)), environment().get_template("drawing.svg")
    for start in range(0, len(rows), rows_in_part):
        shown = rows[start : start + rows_in_part]
        top, bottom = start * ROW_HEIGHT, (start + len(shown)) * ROW_HEIGHT
        rails = {(row.rail_x, row.rail_top): row.y for row in rows[start:] if row.edge and row.rail_top < bottom}
        yield Markup(
            template.render(rows=shown, rails=rails, top=top, bottom=bottom, width=WIDTH, box_height=BOX_HEIGHT)
        )


def path_to(nodes: Sequence[Node], place: int) -> list[Node]:
    """The node at this place in an explanation's list, and those above it, outermost first."""
    path = [nodes[place]]
    for node in reversed(nodes[:place]):
        if not path[-1].depth:
            break
        if node.depth < path[-1].depth:
            path.append(node)
    return path[::-1]


def legend() -> Markup:
    return Markup(environment().get_template("legend.html").render(edges=EDGE_NAMES, grades=wording.EVIDENCE))


def _lay_out(nodes: Sequence[Node], actions: Sequence[Action], link: Link | None) -> Iterator[_Row]:
    ancestors: list[_Row] = []
    steps = {(step.trace_id, step.span_id): (action, step) for action in actions for step in action.steps}
    for place, node in enumerate(nodes):
        del ancestors[node.depth :]
        parent = ancestors[-1] if ancestors else None
        x, y = 2 + min(node.depth, _MAX_LEVELS) * _INDENT, place * ROW_HEIGHT + (ROW_HEIGHT - BOX_HEIGHT) // 2
        shape, title, note = _describe(
            node, [actions[index] for index in node.actions], steps.get((node.trace_id, node.span_id))
        )
        room = WIDTH - 2 - x - 2 * _PADDING
        short_title, title_width = _fit(title, room, _TITLE_PITCH)
        short_note, note_width = _fit(note, room, _NOTE_PITCH)
        row = _Row(
            x=x,
            y=y,
            width=round(max(title_width, note_width)) + 2 * _PADDING,
            shape=shape,
            title=short_title,
            note=short_note,
            description=f"{title[:2000]}\n{note[:2000]}\nspan {node.span_id} of trace {node.trace_id}",
            href=link(node) if link else None,
            edge=(node.edge_type if node.edge_type in EDGE_NAMES else "local_call") if parent else None,
            is_unverified=node.trust == "unverified_input",
            rail_x=x - _INDENT + _RAIL,
            rail_top=parent.y + BOX_HEIGHT if parent else 0,
        )
        ancestors.append(row)
        yield row


def _describe(node: Node, actions: Sequence[Action], step_of: tuple[Action, Step] | None) -> tuple[str, str, str]:
    """A node's shape, title and note. In the note our own words come first, so a sender's cannot pose as them."""
    if node.missing:
        return "missing", f"span {node.span_id}", "named as a cause, but not here"
    words = [
        f"level {node.depth}" if node.depth > _MAX_LEVELS else None,
        _TRUST_NAMES.get(node.trust or ""),
        EDGE_NAMES.get(node.edge_type or "", "link" if node.relation else "start"),
        "cycle cut here" if node.cause_span_id and not node.depth else None,
        "conflicting copies" if node.conflicting else None,
    ]
    if actions:
        action = actions[0]
        shape, title = action.evidence, action.target or action.action_id
        words += [action.evidence, wording.outcome(action.state, action.http_status, action.exit_status)]
        words += ["model call" if action.class_ == "model_call" else None]
        words += [f"{len(actions) - 1} more actions" if len(actions) > 1 else None]
    elif step_of:  # Made elsewhere than the action's first step, as by a worker.
        action, step = step_of
        shape, title = action.evidence, action.target or action.action_id
        words += [action.evidence, None if step.attempt is None else f"attempt {step.attempt}"]
        words += [wording.outcome(step.state, step.http_status, step.exit_status)]
    else:
        shape, title = "tool" if node.tool else "span", node.name or "attempt"
        words += ["failed" if node.failed else None, (node.request_class or "").replace("_", " "), node.service]
    return shape, title, " · ".join(filter(None, words))


def _fit(text: str, room: int, pitch: float) -> tuple[str, float]:
    """Cut text to a width in pixels, and give its width. The font is monospaced, and wide characters take two cells."""
    cells = int(room / pitch)
    text = printable(text[: cells + 1])
    ends = list(accumulate(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text))
    if not ends or ends[-1] <= cells:
        return text, (ends[-1] if ends else 0) * pitch
    return text[: sum(end < cells for end in ends)] + "…", cells * pitch
