"""A request's resources and scopes, in their stored form."""

from dataclasses import dataclass

import orjson

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.redact.memo import Memo
from sealspan_processors.span import MARKER_PREFIX, JsonObject, json_text, present

_REMEMBERED = 512
_REMEMBERED_BYTES = 16 << 10


@dataclass(frozen=True, slots=True)
class Origin:
    """What the spans of one resource and scope share."""

    service: str | None
    resource: str
    resource_meta: str | None
    scope: str
    redaction: str
    size: int
    """The bytes that it adds to each encoded span."""


class Origins:
    """A service sends the same few with every request, so they are remembered. Not thread-safe."""

    def __init__(self, memo: Memo) -> None:
        self._memo, self._text = memo, memo.text
        self._known: dict[tuple[bytes, ...], Origin] = {}

    def of(self, group: otlp.ResourceSpans, scoped: otlp.ScopeSpans) -> Origin:
        sent = group.resource.SerializeToString(), group.schema_url, scoped.scope.SerializeToString(), scoped.schema_url
        if origin := self._known.get(sent):
            return origin
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        origin = self._redacted(group, scoped)
        if origin.size + sum(map(len, sent)) <= _REMEMBERED_BYTES:
            self._known[sent] = origin
        return origin

    def _redacted(self, group: otlp.ResourceSpans, scoped: otlp.ScopeSpans) -> Origin:
        self._memo.trim()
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
            **self._memo.described(scope),
        )
        service = name if isinstance(name := resource.get("service.name"), str) else None
        texts = json_text(resource), json_text(resource_meta) if resource_meta else None, json_text(scope_fields)
        redacted = any(MARKER_PREFIX in text for text in texts if text)
        size = len(orjson.dumps([service, *texts]))
        return Origin(service, *texts, "redacted" if redacted else "clean", size)

    def _entity(self, entity: otlp.EntityRef) -> JsonObject:
        return present(
            schema_url=self._text(entity.schema_url),
            type=self._text(entity.type),
            id_keys=list(map(self._text, entity.id_keys)),
            description_keys=list(map(self._text, entity.description_keys)),
        )
