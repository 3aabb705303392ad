"""One row for each record, as NDJSON, CSV or OCSF."""

import csv
import io
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from sealspan.evidence.siem.ocsf import api_activity
from sealspan.journal.record import ERASABLE_KINDS, Record
from sealspan.text import csv_cell, json_printable

_ENVELOPE_COLUMNS = ("origin", "seq", "hash", "kind", "received_at", "erased")
_BODY_COLUMNS = ("evidence", "reporter", "root_run_id", "trace_id", "span_id", "service", "started_at", "ended_at")
_TARGET_COLUMNS = (
    *("action_id", "attempt", "channel", "method", "host", "port", "path_template", "account", "command_template"),
    *("credential_ref", "state", "http_status", "exit_status", "decision", "approver"),
)


class RowFormat(NamedTuple):
    header: str
    row: Callable[[str, Record], str]


def _envelope(origin: str, record: Record) -> dict[str, Any]:
    values = origin, record.seq, record.hash, record.kind, record.received_at, record.body_json is None
    return dict(zip(_ENVELOPE_COLUMNS, values, strict=True))


def _json_line(value: Any) -> str:
    text = msgspec.json.encode(value).decode()
    return (text if text.isascii() and "\x7f" not in text else json_printable(text)) + "\n"


def _ndjson_row(origin: str, record: Record) -> str:
    return _json_line(_envelope(origin, record) | ({"body": msgspec.Raw(record.body_json)} if record.body_json else {}))


def _csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(csv_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()


def _csv_row(origin: str, record: Record) -> str:
    body = (record.body if record.kind in ERASABLE_KINDS else None) or {}
    target = {name: value for group in ("approval", "action", "outcome") for name, value in body.get(group, {}).items()}
    envelope = _envelope(origin, record) | {"erased": "false" if record.body_json else "true"}
    whole = json_printable((record.body_json or b"").decode())
    return _csv_line([*envelope.values(), *map(body.get, _BODY_COLUMNS), *map(target.get, _TARGET_COLUMNS), whole])


ROW_FORMATS = {
    "ndjson": RowFormat("", _ndjson_row),
    "csv": RowFormat(_csv_line([*_ENVELOPE_COLUMNS, *_BODY_COLUMNS, *_TARGET_COLUMNS, "body"]), _csv_row),
    "ocsf": RowFormat("", lambda origin, record: _json_line(api_activity(origin, record))),
}
