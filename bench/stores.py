"""Large stores of the reference traffic, built once through a real receiver and kept."""

import json
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from bench import workload
from bench.servers import Sealspan
from bench.traffic import replayed

SPANS_PER_REQUEST = 510
RECENT_REQUESTS = 100
# Further apart than any cache or compression window, so that replaying flatters nothing.
_DISTINCT_REQUESTS = 400


@dataclass(frozen=True)
class BuiltStore:
    folder: Path
    spans: int
    recent_since: str
    """From this time on the store holds the same number of spans, whatever its size."""

    @property
    def data(self) -> Path:
        return self.folder / "data"


def endless_reference() -> Iterator[bytes]:
    return replayed(list(workload.export_requests(_DISTINCT_REQUESTS)))


def build(folder: Path, spans: int) -> BuiltStore:
    note, requests = folder / "built.json", max(-(-spans // SPANS_PER_REQUEST), 2 * RECENT_REQUESTS)
    if not note.exists():
        shutil.rmtree(folder / "data", ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        bodies = endless_reference()
        with Sealspan(folder) as server:
            server.send_all("grpc", islice(bodies, requests - RECENT_REQUESTS), senders=1)
            time.sleep(2)
            recent_since = datetime.now(UTC).isoformat()
            server.send_all("grpc", islice(bodies, RECENT_REQUESTS), senders=1)
        assert server.stored_spans() == requests * SPANS_PER_REQUEST
        note.write_text(json.dumps({"spans": requests * SPANS_PER_REQUEST, "recent_since": recent_since}))
    return BuiltStore(folder, **json.loads(note.read_text()))
