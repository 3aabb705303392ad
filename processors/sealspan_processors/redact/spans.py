"""The walk over a request: visits every field, and turns valid spans into their stored form."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain, compress
from typing import NamedTuple

import orjson

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import RareFields, Request, decode_attributes, decode_text
from sealspan_processors.redact.echoes import (
    Echoes,
    Secrets,
    may_echo,
    own_text,
    remove_echoes,
    remove_from_error,
    secrets_among,
)
from sealspan_processors.redact.keys import (
    MODEL_KEY,
    TOOL_OR_MODEL_KEYS,
    is_tool_span,
    message_fields,
    model_call_fields,
)
from sealspan_processors.redact.memo import Entry, Memo
from sealspan_processors.redact.origins import Origin, Origins
from sealspan_processors.redact.redactor import Redactor
from sealspan_processors.redact.scrubber import Removed
from sealspan_processors.span import MARKER_PREFIX, STATUS_ERROR, JsonObject, Span, json_text, present, storable

_SPANS_AT_ONCE = 512
_CHUNKS_SHARING_SECRETS = 32
"""They wait in memory for each other. This is twice what a Collector batches by default."""
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


class Chunk(NamedTuple):
    """Stored spans and, beside each, its redacted attributes."""

    spans: list[Span]
    attributes: list[JsonObject]
    rejected: int
    repeated_bytes: int
    """What their resources and scopes will take, once each span has a copy."""
    secrets: dict[int, Secrets]
    """What was taken out, by a span's position."""
    failed: set[int]
    """The positions of the spans that report an error."""


class SpanRedactor:
    """Redacts whole requests, a column at a time. Not thread-safe.

    Most attributes recur, so the work is done on the column of distinct encoded
    attributes, and remembered; a span then costs one lookup for each.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._memo = Memo(redactor)
        self._text = self._memo.text
        self._origins = Origins(self._memo)

    def chunks(self, request: Request, reporter: str, *, vouched: bool) -> Iterator[Chunk]:
        has = request.has
        redacted = (self._chunk(spans, origins, has, reporter, vouched) for spans, origins in self._gathered(request))
        may_have_failed = has.status_code or has.status_message or has.events
        for together in batched(redacted, _CHUNKS_SHARING_SECRETS if may_have_failed else 1, strict=False):
            _remove_secrets_from_errors(together)
            yield from together

    def _gathered(self, request: Request) -> Iterator[tuple[list[otlp.Span], list[Origin]]]:
        spans: list[otlp.Span] = []
        origins: list[Origin] = []
        for group in request.resource_spans:
            for scoped in group.scope_spans:
                origin = None
                for start in range(0, len(scoped.spans), _SPANS_AT_ONCE):
                    origin = origin or self._origins.of(group, scoped)
                    spans += scoped.spans[start : start + _SPANS_AT_ONCE]
                    origins += [origin] * (len(spans) - len(origins))
                    if len(spans) >= _SPANS_AT_ONCE:
                        yield spans, origins
                        spans, origins = [], []
        if spans:
            yield spans, origins

    def _chunk(
        self, spans: list[otlp.Span], origins: list[Origin], has: RareFields, reporter: str, vouched: bool
    ) -> Chunk:
        trace_ids, span_ids = [span.trace_id for span in spans], [span.span_id for span in spans]
        if not (_are_ids(trace_ids, _NO_TRACE) and _are_ids(span_ids, _NO_SPAN)):
            valid = [_are_ids([span.trace_id], _NO_TRACE) and _are_ids([span.span_id], _NO_SPAN) for span in spans]
            spans, origins = list(compress(spans, valid)), list(compress(origins, valid))
            return self._chunk(spans, origins, has, reporter, vouched)._replace(rejected=valid.count(False))

        entries = self._memo.redact_each([span.attributes for span in spans])
        attributes = list(map(dict, entries))  # Of repeated keys, the last wins.
        for of_model_call in [of_span for of_span in attributes if MODEL_KEY in of_span]:
            self._digest_prompts(of_model_call, model_call_fields(of_model_call))
        parent_ids = _parent_ids(spans, attributes)
        names = self._memo.texts([span.name for span in spans])
        run_ids = _run_ids(attributes)
        columns = zip(spans, trace_ids, span_ids, parent_ids, names, attributes, run_ids, origins, strict=True)

        rows = [
            Span(
                trace_id.hex(),
                span_id.hex(),
                parent_id,
                name,
                span.kind,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code if has.status_code else 0,
                self._text(raw) if has.status_message and (raw := span.status.message) else None,
                span.flags if has.flags else 0,
                self._redactor.trace_state(decode_text(raw)) if has.trace_state and (raw := span.trace_state) else None,
                orjson.dumps(of_span).decode(),
                self._events(span, of_span) if has.events and span.events else None,
                json_text(list(map(self._link, span.links))) if has.links and span.links else None,
                span.dropped_attributes_count if has.dropped else 0,
                span.dropped_events_count if has.dropped else 0,
                span.dropped_links_count if has.dropped else 0,
                run_id,
                origin.service,
                origin.resource,
                origin.resource_meta,
                origin.scope,
                reporter,
                origin.redaction,
                vouched,
            )
            for span, trace_id, span_id, parent_id, name, of_span, run_id, origin in columns
        ]
        chunk = Chunk(rows, attributes, 0, sum([origin.size for origin in origins]), {}, set())
        for index, row in enumerate(rows):
            # One character is several times quicker to look for than a marker.
            may_be_masked = "[" in row.attributes or "[" in row.name
            if may_be_masked or row.status_code or row.status_message or row.events or row.links or row.trace_state:
                if secrets := self._use_context(row, attributes[index], entries[index], spans[index]):
                    chunk.secrets[index] = secrets
                if _reports_error(row):
                    chunk.failed.add(index)
        self._memo.trim()
        return chunk

    def _use_context(self, row: Span, attributes: JsonObject, entries: list[Entry], span: otlp.Span) -> Secrets:
        """Do what no attribute can tell by itself. Only a span that had something masked can need it."""
        if MARKER_PREFIX not in (text := own_text(row)):
            return {}
        secrets = self._memo.secrets_in(entries)
        if not TOOL_OR_MODEL_KEYS.isdisjoint(attributes) and is_tool_span(attributes):
            secrets |= secrets_among(self._restore_tool_data(attributes, entries, span))
            row.attributes = json_text(attributes)
            if MARKER_PREFIX not in (text := own_text(row)):
                return {}
        row.redaction = "redacted"
        if row.events:
            of_events = self._memo.redact_each([event.attributes for event in span.events])
            secrets |= self._memo.secrets_in(chain.from_iterable(of_events))
        if secrets and may_echo(secrets, text):
            remove_echoes(row, attributes, Echoes(secrets))
        return secrets

    def _restore_tool_data(self, attributes: JsonObject, entries: list[Entry], span: otlp.Span) -> Removed:
        """What was taken for a prompt is, on a tool's span, its arguments or its result."""
        removed: Removed = []
        shared = [span.attributes[place] for place, (key, _) in enumerate(entries) if key in TOOL_OR_MODEL_KEYS]
        for key, value in decode_attributes(shared):
            if not self._redactor.is_ruled_by_user(key):
                attributes[key] = storable(self._redactor.tool_data(value, removed))
        return removed

    def _events(self, span: otlp.Span, of_span: JsonObject) -> str:
        events = []
        for event in span.events:
            name, described = self._text(event.name), self._memo.described(event)
            self._digest_prompts(described["attributes"], message_fields(name, of_span))
            events.append(present(name=name, time_unix_nano=event.time_unix_nano, **described))
        return json_text(events)

    def _digest_prompts(self, attributes: JsonObject, keys: frozenset[str]) -> None:
        for key in keys & attributes.keys():
            if not self._redactor.is_ruled_by_user(key):
                attributes[key] = self._redactor.prompt(attributes[key])

    def _link(self, link: otlp.Link) -> JsonObject:
        return present(
            trace_id=link.trace_id.hex() if len(link.trace_id) == 16 else None,
            span_id=link.span_id.hex() if len(link.span_id) == 8 else None,
            trace_state=self._redactor.trace_state(decode_text(link.trace_state)),
            flags=link.flags,
            **self._memo.described(link),
        )


def _reports_error(row: Span) -> bool:
    return row.status_code == STATUS_ERROR or bool(row.status_message) or '{"name":"exception"' in (row.events or "")


def _remove_secrets_from_errors(chunks: Sequence[Chunk]) -> None:
    """An error is recorded again on each span that it passes through, far from the value that it quotes.

    Only one request counts, so that a resend is redacted alike.
    """
    found: dict[str, Secrets] = {chunk.spans[index].trace_id: {} for chunk in chunks for index in chunk.failed}
    if not found:
        return
    for chunk in chunks:
        for index, secrets in chunk.secrets.items():
            if (of_trace := found.get(chunk.spans[index].trace_id)) is not None:
                for secret, is_recognised in secrets.items():
                    if is_recognised or index in chunk.failed:
                        of_trace[secret] = is_recognised or of_trace.get(secret, False)
    echoes = {trace_id: Echoes(secrets) for trace_id, secrets in found.items() if secrets}
    for chunk in chunks:
        for index in chunk.failed:
            if (row := chunk.spans[index]).trace_id in echoes:
                remove_from_error(row, chunk.attributes[index], echoes[row.trace_id])


def _are_ids(ids: list[bytes], zero: bytes) -> bool:
    return zero not in ids and set(map(len, ids)) <= {len(zero)}


def _parent_ids(spans: list[otlp.Span], attributes: list[JsonObject]) -> list[str | None]:
    ids = [span.parent_span_id for span in spans]
    if not set(map(len, ids)) <= {0, 8}:
        for parent_id, of_span in zip(ids, attributes, strict=True):
            if len(parent_id) not in (0, 8):
                of_span["sealspan.invalid_parent_id"] = True
    return [parent_id.hex() if len(parent_id) == 8 and parent_id != _NO_SPAN else None for parent_id in ids]


def _run_ids(attributes: list[JsonObject]) -> list[str | None]:
    claimed = [of_span.get("root_run_id") for of_span in attributes]
    return [run_id if run_id is None or type(run_id) is str else json_text(run_id) for run_id in claimed]
