"""Checks a bundle's spans against the seals among its records."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from sealspan.errors import CheckFailedError
from sealspan.evidence.bundle.check_records import RecordCheck
from sealspan.evidence.bundle.format import (
    MAX_SPAN_LINE_BYTES,
    PROOF_LINE_BYTES,
    SPANS,
    SPANS_PROOF,
    SpanLine,
    parse_span_line,
)
from sealspan.evidence.bundle.proof import ProvenTree, check_used_up
from sealspan.journal.merkle import BadProofError
from sealspan.journal.seal import trace_leaf


@dataclass
class SpanCounts:
    shown: int = 0
    withheld: int = 0
    erased: int = 0
    seals: int = 0

    def __str__(self) -> str:
        text = f"{self.shown} proven by {self.seals} seals"
        if self.withheld or self.erased:
            text += f"; in the same traces, {self.withheld} more are withheld and {self.erased} were erased"
        return text


def check_spans(records: RecordCheck, keep: Callable[[SpanLine], None] | None) -> SpanCounts:
    archive, folder, unused = records.archive, records.folder, set(records.supporting_flushes)
    counts, erased = SpanCounts(), {span.digest for span in records.history.erased_spans}

    def digests(lines: Iterable[SpanLine]) -> Iterator[bytes]:
        previous = b""
        for line in lines:
            if (digest := line.digest()) < previous:
                raise CheckFailedError(f"the spans of flush {line.flush} were changed or reordered")
            if line.withheld:
                counts.erased += line.withheld in erased
                counts.withheld += line.withheld not in erased
            else:
                counts.shown += 1
                if keep:
                    keep(line)
            yield (previous := digest)

    proof, last_flush = archive.lines(folder / SPANS_PROOF, PROOF_LINE_BYTES), -1
    lines = map(parse_span_line, archive.lines(folder / SPANS, MAX_SPAN_LINE_BYTES))
    for flush, sealed in groupby(lines, attrgetter("flush")):
        if flush <= last_flush or not (seal := records.seals.get(flush)):
            raise CheckFailedError(f"the spans of flush {flush} are out of order, or their seal is not in the bundle")
        if seal.projection != 1:
            raise CheckFailedError(f"the seal of flush {flush} has a projection that this release cannot read")
        tree = ProvenTree(seal.traces, proof)
        for leaf, spans in groupby(sealed, attrgetter("leaf")):
            tree.add(leaf, trace_leaf(digests(spans)))
        if tree.finish().hex() != seal.root:
            raise BadProofError(f"the spans of flush {flush} are not those that were sealed")
        counts.seals, last_flush = counts.seals + 1, flush
        unused.discard(flush)
    check_used_up(proof)
    if unused:
        raise CheckFailedError(f"the spans of flush {min(unused)} were removed: their seal proves nothing else")
    return counts
