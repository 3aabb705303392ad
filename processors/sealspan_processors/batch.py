"""Redacted spans in the forms that storing them needs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import pyarrow as pa

from sealspan_processors.classify import Evidence
from sealspan_processors.columns import Columns, span_columns
from sealspan_processors.span import MARKER_PREFIX, Span, decode_lines, encode_span

_RULE_IN_MARKER = re.compile(re.escape(MARKER_PREFIX.encode()) + rb"([a-z][a-z0-9_-]{0,39})")


@dataclass(slots=True)
class Batch:
    """Keeps no Python object for a span but its ids and digest: the rest is slow to come back to."""

    trace_ids: list[str] = field(default_factory=list)
    span_ids: list[str] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    blocks: list[bytes] = field(default_factory=list)
    """The encoded spans, each on a line."""
    columns: Columns[Span, pa.StructArray] = field(default_factory=span_columns)
    evidence: list[Evidence] = field(default_factory=list)
    markers: list[bytes] = field(default_factory=list)
    """The rule that each marker names. A sender can write what looks like one."""
    size_bytes: int = 0
    rejected: int = 0

    def __len__(self) -> int:
        return len(self.digests)

    @property
    def spans(self) -> list[Span]:
        """Decoded afresh on each use."""
        return [span for block in self.blocks for span in decode_lines(block)]

    def add(self, spans: Sequence[Span], evidence: Sequence[Evidence] = ()) -> None:
        self._add_evidence(evidence)
        lines = list(map(encode_span, spans))
        self.digests += [sha256(line).digest() for line in lines]
        self.blocks.append(block := b"\n".join([*lines, b""]))
        self.size_bytes += len(block)
        redacted = [line for span, line in zip(spans, lines, strict=True) if span.redaction != "clean"]
        self.markers += _RULE_IN_MARKER.findall(b"".join(redacted))
        self.trace_ids += [span.trace_id for span in spans]
        self.span_ids += [span.span_id for span in spans]
        self.columns.add(spans)

    def extend(self, other: Batch) -> None:
        self._add_evidence(other.evidence)
        self.blocks += other.blocks
        self.size_bytes += other.size_bytes
        self.markers += other.markers
        self.digests += other.digests
        self.trace_ids += other.trace_ids
        self.span_ids += other.span_ids
        self.columns.extend(other.columns)
        self.rejected += other.rejected

    def only(self, positions: Collection[int]) -> Batch:
        if len(positions) == len(self):
            return self
        kept, places = Batch(), {old: new for new, old in enumerate(sorted(positions))}
        if places:
            evidence = [(places[old], kind, body) for old, kind, body in self.evidence if old in places]
            kept.add(list(map(self.spans.__getitem__, places)), evidence)
        return kept

    def _add_evidence(self, evidence: Sequence[Evidence]) -> None:
        offset = len(self)
        self.evidence += [(offset + place, kind, body) for place, kind, body in evidence] if offset else evidence
