"""What a store would keep of the spans in a file, worked out with no store."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import orjson

from sealspan.config import Config
from sealspan.receiver.files import read_requests
from sealspan_processors.errors import RequestTooLargeError
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import Redactor

_JSON_FIELDS = ("attributes", "events", "links", "resource", "scope")
FIELDS = ("trace_id", "span_id", "name", "redaction", "status_message", "trace_state", *_JSON_FIELDS)


class Preview:
    def __init__(self, config: Config) -> None:
        self._limit = config.receiver.max_request_bytes
        # A key that is thrown away: no guess can be tried against the digests shown.
        self._pipeline = Pipeline(Redactor(config.redaction, os.urandom(32)), config.inference)
        self.statuses: Counter[str] = Counter()
        self.rules: Counter[str] = Counter()
        self.problems: list[str] = []

    def spans(self, path: Path) -> Iterator[dict[str, Any]]:
        """Yield each span's `FIELDS`."""
        for place, request, problem in read_requests(path, self._limit):
            if request is None:
                self.problems.append(f"{place}: {problem}")
                continue
            try:
                batch = self._pipeline.process(request, "preview")
            except RequestTooLargeError as error:
                self.problems.append(f"{place}: {error}")
                continue
            self.statuses["rejected"] += batch.rejected
            self.rules.update(map(bytes.decode, batch.markers))
            for span in batch.spans:
                self.statuses[span.redaction] += 1
                stored = msgspec.structs.asdict(span)
                yield {
                    name: orjson.loads(stored[name] or "null") if name in _JSON_FIELDS else stored[name]
                    for name in FIELDS
                }
