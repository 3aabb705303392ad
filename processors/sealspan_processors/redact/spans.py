"""The walk over a request: visits every field, and turns valid spans into their stored form."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import orjson

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import decode_attributes, decode_text
from sealspan_processors.redact.echoes import Echoes, may_echo, secrets_among
from sealspan_processors.redact.keys import (
    ERROR_KEY,
    MODEL_KEY,
    STRUCTURAL_KEY,
    TOOL_OR_MODEL_KEYS,
    is_tool_span,
    message_fields,
    model_call_fields,
)
from sealspan_processors.redact.memo import Memo
from sealspan_processors.redact.redactor import Redactor
from sealspan_processors.redact.scrubber import Removed
from sealspan_processors.span import MARKER_PREFIX, JsonObject, Span, json_text, present, storable

_SPANS_AT_ONCE = 1024
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


class _Origin(NamedTuple):
    """What the spans of one resource and scope share."""

    service: str | None
    resource: str
    resource_meta: str | None
    scope: str
    redacted: bool


class SpanRedactor:
    """Redacts whole requests. Not thread-safe.

    Most attributes recur, so the work is done on the column of distinct encoded
    attributes, and remembered; a span then costs one lookup for each.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._memo = Memo(redactor)
        self._text = self._memo.text

    def spans(self, request: otlp.Request, reporter: str) -> Iterator[tuple[Span, JsonObject] | None]:
        """Yield each span with its redacted attributes, or None for one whose ids are invalid."""
        for group in request.resource_spans:
            for scoped in group.scope_spans:
                if not (spans := scoped.spans):
                    continue
                self._memo.trim()
                origin = self._origin(group, scoped)
                for start in range(0, len(spans), _SPANS_AT_ONCE):
                    yield from self._rows(spans[start : start + _SPANS_AT_ONCE], origin, reporter)

    def _rows(
        self, spans: Sequence[otlp.Span], origin: _Origin, reporter: str
    ) -> Iterator[tuple[Span, JsonObject] | None]:
        self._memo.trim()
        column = [span.attributes[:] for span in spans]
        self._memo.learn(chain.from_iterable(column))
        redacted_attribute, text = self._memo.attributes.__getitem__, self._text
        service, resource, resource_meta, scope, origin_redacted = origin

        for span, encoded in zip(spans, column, strict=True):
            trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
            if len(trace_id) != 16 or len(span_id) != 8 or trace_id == _NO_TRACE or span_id == _NO_SPAN:
                yield None
                continue
            attributes = dict(map(redacted_attribute, encoded))  # Of repeated keys, the last wins.
            if len(parent_id) not in (0, 8):
                attributes["sealspan.invalid_parent_id"] = True
                parent_id = b""
            status, run_id = span.status, attributes.get("root_run_id")
            if MODEL_KEY in attributes:
                self._digest_prompts(attributes, model_call_fields(attributes))
            row = Span(
                trace_id.hex(),
                span_id.hex(),
                parent_id.hex() if parent_id and parent_id != _NO_SPAN else None,
                text(span.name),
                span.kind,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                status.code,
                text(raw) if (raw := status.message) else None,
                span.flags,
                self._redactor.trace_state(decode_text(raw)) if (raw := span.trace_state) else None,
                json_text(attributes),
                json_text(list(map(self._event, span.events))) if span.events else None,
                json_text(list(map(self._link, span.links))) if span.links else None,
                span.dropped_attributes_count,
                span.dropped_events_count,
                span.dropped_links_count,
                run_id if run_id is None or type(run_id) is str else json_text(run_id),
                service,
                resource,
                resource_meta,
                scope,
                reporter,
                "redacted" if origin_redacted else "clean",
            )
            if MARKER_PREFIX in (own_text := _own_text(row)):
                self._use_context(row, own_text, attributes, encoded, span)
            yield row, attributes

    def _use_context(
        self, row: Span, own_text: str, attributes: JsonObject, encoded: list[bytes], span: otlp.Span
    ) -> None:
        """Do what no attribute can tell by itself. Only a span that had something masked can need it."""
        secrets = self._memo.secrets_in(encoded)
        if not TOOL_OR_MODEL_KEYS.isdisjoint(attributes) and is_tool_span(attributes):
            secrets |= secrets_among(self._restore_tool_data(attributes, encoded))
            row.attributes = json_text(attributes)
            if MARKER_PREFIX not in (own_text := _own_text(row)):
                return
        row.redaction = "redacted"
        if row.events:
            secrets |= self._memo.secrets_in(chain.from_iterable(event.attributes for event in span.events))
        if secrets and may_echo(secrets, own_text):
            _remove_echoes(row, attributes, Echoes(secrets))

    def _restore_tool_data(self, attributes: JsonObject, encoded: list[bytes]) -> Removed:
        """What was taken for a prompt is, on a tool's span, its arguments or its result."""
        removed: Removed = []
        shared = [raw for raw in encoded if self._memo.attributes[raw][0] in TOOL_OR_MODEL_KEYS]
        for key, value in decode_attributes(shared):
            if not self._redactor.is_ruled_by_user(key):
                attributes[key] = storable(self._redactor.tool_data(value, removed))
        return removed

    def _origin(self, group: otlp.ResourceSpans, scoped: otlp.ScopeSpans) -> _Origin:
        resource, scope = self._memo.redact(group.resource.attributes), scoped.scope
        resource_meta = present(
            schema_url=self._text(group.schema_url),
            dropped_attributes=group.resource.dropped_attributes_count,
            entity_refs=list(map(self._entity, group.resource.entity_refs)),
        )
        scope_fields = present(
            name=self._text(scope.name),
            version=self._text(scope.version),
            schema_url=self._text(scoped.schema_url),
            **self._described(scope),
        )
        service = resource.get("service.name")
        texts = json_text(resource), json_text(resource_meta) if resource_meta else None, json_text(scope_fields)
        redacted = any(MARKER_PREFIX in text for text in texts if text)
        return _Origin(service if isinstance(service, str) else None, *texts, redacted)

    def _entity(self, entity: otlp.EntityRef) -> JsonObject:
        return present(
            schema_url=self._text(entity.schema_url),
            type=self._text(entity.type),
            id_keys=list(map(self._text, entity.id_keys)),
            description_keys=list(map(self._text, entity.description_keys)),
        )

    def _event(self, event: otlp.Event) -> JsonObject:
        name, described = self._text(event.name), self._described(event)
        self._digest_prompts(described["attributes"], message_fields(name))
        return present(name=name, time_unix_nano=event.time_unix_nano, **described)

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
            **self._described(link),
        )

    def _described(self, owner: otlp.Scope | otlp.Event | otlp.Link) -> JsonObject:
        return {"attributes": self._memo.redact(owner.attributes), "dropped_attributes": owner.dropped_attributes_count}


def _own_text(row: Span) -> str:
    if row.status_message or row.events or row.links or row.trace_state:
        return f"{row.name} {row.attributes} {row.status_message} {row.events} {row.links} {row.trace_state}"
    return row.name + row.attributes


def _remove_echoes(row: Span, attributes: JsonObject, echoes: Echoes) -> None:
    for key, value in attributes.items():
        if not STRUCTURAL_KEY.match(key):
            attributes[key] = echoes.remove(value, only_certain=not ERROR_KEY.search(key))
    row.attributes = json_text(attributes)
    # A tool's name stays in its span's name, even if an argument happens to equal it.
    if "mcp.method.name" not in attributes and not is_tool_span(attributes):
        row.name = echoes.remove(row.name)
    row.status_message = echoes.remove(row.status_message)
    row.events = row.events and json_text(echoes.remove(orjson.loads(row.events)))
