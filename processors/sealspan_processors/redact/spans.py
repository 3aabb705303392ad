"""The walk over a request: visits every field, and turns valid spans into their stored form."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from typing import Any, NamedTuple

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import decode_attributes, decode_text
from sealspan_processors.redact.redactor import Redactor
from sealspan_processors.span import MARKER_PREFIX, JsonObject, Span, json_text, present, storable

MEMO_BYTES = 8 << 20
_MEMO_ENTRY_OVERHEAD = 200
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
        self._attributes: dict[bytes, tuple[str, Any]] = {}
        self._texts: dict[bytes, str] = {}
        self._memo_bytes = 0

    def spans(self, request: otlp.Request, reporter: str) -> Iterator[tuple[Span, JsonObject] | None]:
        """Yield each span with its redacted attributes, or None for one whose ids are invalid."""
        for group in request.resource_spans:
            for scoped in group.scope_spans:
                if not (spans := scoped.spans):
                    continue
                origin = self._origin(group, scoped)
                for start in range(0, len(spans), _SPANS_AT_ONCE):
                    yield from self._rows(spans[start : start + _SPANS_AT_ONCE], origin, reporter)

    def _rows(
        self, spans: Sequence[otlp.Span], origin: _Origin, reporter: str
    ) -> Iterator[tuple[Span, JsonObject] | None]:
        if self._memo_bytes > MEMO_BYTES:
            self._attributes.clear()
            self._texts.clear()
            self._memo_bytes = 0
        column = [span.attributes[:] for span in spans]
        self._learn(chain.from_iterable(column))
        redacted_attribute, text = self._attributes.__getitem__, self._text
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
            name, attributes_json = text(span.name), json_text(attributes)
            message = text(raw) if (raw := status.message) else None
            trace_state = text(raw) if (raw := span.trace_state) else None
            events = json_text(list(map(self._event, span.events))) if span.events else None
            links = json_text(list(map(self._link, span.links))) if span.links else None
            redacted = (
                origin_redacted or MARKER_PREFIX in f"{attributes_json}{name}{message}{trace_state}{events}{links}"
            )
            row = Span(
                trace_id.hex(),
                span_id.hex(),
                parent_id.hex() if parent_id and parent_id != _NO_SPAN else None,
                name,
                span.kind,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                status.code,
                message,
                span.flags,
                trace_state,
                attributes_json,
                events,
                links,
                span.dropped_attributes_count,
                span.dropped_events_count,
                span.dropped_links_count,
                run_id if run_id is None or type(run_id) is str else json_text(run_id),
                service,
                resource,
                resource_meta,
                scope,
                reporter,
                "redacted" if redacted else "clean",
            )
            yield row, attributes

    def _origin(self, group: otlp.ResourceSpans, scoped: otlp.ScopeSpans) -> _Origin:
        resource, scope = self._redact(group.resource.attributes), scoped.scope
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
        return present(name=self._text(event.name), time_unix_nano=event.time_unix_nano, **self._described(event))

    def _link(self, link: otlp.Link) -> JsonObject:
        return present(
            trace_id=link.trace_id.hex() if len(link.trace_id) == 16 else None,
            span_id=link.span_id.hex() if len(link.span_id) == 8 else None,
            trace_state=self._text(link.trace_state),
            flags=link.flags,
            **self._described(link),
        )

    def _described(self, owner: otlp.Scope | otlp.Event | otlp.Link) -> JsonObject:
        return {"attributes": self._redact(owner.attributes), "dropped_attributes": owner.dropped_attributes_count}

    def _redact(self, attributes: Sequence[bytes]) -> JsonObject:
        encoded = attributes[:]
        self._learn(encoded)
        return dict(map(self._attributes.__getitem__, encoded))

    def _learn(self, encoded: Iterable[bytes]) -> None:
        if not (unseen := list(dict.fromkeys(filterfalse(self._attributes.__contains__, encoded)))):
            return
        pairs = self._redactor.attributes(decode_attributes(unseen))
        stored = [pair if type(pair[1]) is str else (pair[0], storable(pair[1])) for pair in pairs]
        self._attributes.update(zip(unseen, stored, strict=True))
        self._memo_bytes += 2 * sum(map(len, unseen)) + _MEMO_ENTRY_OVERHEAD * len(unseen)

    def _text(self, raw: bytes) -> str:
        if (text := self._texts.get(raw)) is None:
            text = self._texts[raw] = self._redactor.text(decode_text(raw))
            self._memo_bytes += 2 * len(raw) + _MEMO_ENTRY_OVERHEAD
        return text
