"""Renders the report, from rows that have verified and from nothing else."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from markupsafe import Markup
from msgspec import ValidationError
from msgspec.structs import replace

from sealspan import durable
from sealspan.errors import SealspanError
from sealspan.evidence.bundle.verify import verify_bundle
from sealspan.evidence.report import drawing, wording
from sealspan.evidence.report.excerpt import Excerpt
from sealspan.evidence.report.templating import environment, stylesheet
from sealspan.evidence.trust import Trust
from sealspan.evidence.verdict import Verdict
from sealspan.journal.housekeeping import Erasure, body_of
from sealspan.journal.record import Record
from sealspan.lake.connection import explained_errors
from sealspan.lake.graph import Explanation, Filters, explain_selected, narrow_to_actions
from sealspan.lake.graph.explanation import Action, Finding, Node

MAX_PATH_ROWS = 24

_Place = tuple[str | None, int]
"""A record's origin and number."""


@dataclass(frozen=True)
class _Card:
    """One action's section."""

    number: int
    action: Action
    path: list[Markup]
    findings: list[Finding]
    records: list[tuple[str | None, Record]]
    requests: list[dict[str, Any]]


def verify_and_report(bundle: Path, trust: Trust, path: Path) -> Verdict:
    """Write no report unless the bundle verifies."""
    verdict = verify_bundle(bundle, trust, excerpt := Excerpt())
    if not verdict.failure:
        write_report(excerpt, verdict, bundle, path)
    return verdict


def write_report(excerpt: Excerpt, verdict: Verdict, bundle: Path, path: Path) -> None:
    with explained_errors(), excerpt.connect() as connection:
        narrow_to_actions(connection, Filters())
        try:
            explanation = explain_selected(connection)
        except ValidationError as error:
            raise SealspanError(f"no report can be drawn, as a signed record breaks the format: {error}") from None
    with bundle.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    cards = list(_cards(explanation, excerpt))
    template = environment().get_template("report.html", globals={"wording": wording, "time": _time})
    page = template.generate(
        styles=stylesheet("report.css") + drawing.STYLESHEET,
        bundle_name=bundle.name,
        bundle_digest=digest,
        rendered_at=datetime.now(UTC),
        verdict=verdict,
        excerpt=excerpt,
        cards=cards,
        number_of={(card.action.action_id, card.action.owner): card.number for card in cards},
        findings=explanation.findings,
        overview=list(drawing.draw_in_parts(explanation.nodes, explanation.actions, _link_to_card)),
        legend=drawing.legend(),
        unchecked={(journal.entry.origin, seq) for journal in excerpt.journals for seq in journal.approvals.unchecked},
        checked=excerpt.checked,
        erasures=[
            (record, body_of(record, Erasure))
            for journal in excerpt.journals
            for record in journal.standing_records()
            if record.kind == "erasure" and record.seq >= journal.retained_from
        ],
    )
    with durable.output_file(path) as file:
        file.writelines(piece.encode() for piece in page)


def _cards(explanation: Explanation, excerpt: Excerpt) -> Iterator[_Card]:
    place_of = {index: place for place, node in enumerate(explanation.nodes) for index in node.actions}
    findings: dict[tuple[str | None, str | None], list[Finding]] = defaultdict(list)
    for finding in explanation.findings:
        findings[finding.action_id, finding.owner].append(finding)
    by_number: dict[_Place, Record] = {
        (origin, record.seq): record for origin, records in excerpt.records.items() for record in records
    }
    requests: dict[str, list[_Place]] = defaultdict(list)
    for key, record in by_number.items():
        if record.kind == "approval_request":
            requests[(record.body or {})["action"]["action_id"]].append(key)

    for index, action in enumerate(explanation.actions):
        asked = requests[action.action_id] if action.evidence == "executor" else []
        keys = {(step.shard, seq) for step in action.steps for seq in step.records}
        keys |= {(approval.shard, approval.seq) for approval in action.approvals} | set(asked)
        *above, own = drawing.path_to(explanation.nodes, place_of[index])
        path = [*(replace(node, actions=[]) for node in above), replace(own, actions=[0])]
        yield _Card(
            number=index + 1,
            action=action,
            path=list(drawing.draw_in_parts(path, [action])) if len(path) <= MAX_PATH_ROWS else [],
            findings=findings[action.action_id, action.owner],
            records=[(key[0], by_number[key]) for key in sorted(keys)],
            requests=[(by_number[key].body or {})["request"] for key in asked],
        )


def _link_to_card(node: Node) -> str | None:
    return f"#action-{node.actions[0] + 1}" if node.actions else None


def _time(moment: datetime | None) -> str:
    return moment.isoformat(" ", "milliseconds").replace("+00:00", "Z") if moment else "time unknown"
