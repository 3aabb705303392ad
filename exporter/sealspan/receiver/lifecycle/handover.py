"""Imports into a store whose receiver is running: spans are redacted here, and committed there."""

import hmac

import msgspec

from sealspan.config import Config
from sealspan.errors import SealspanError
from sealspan.receiver.ingest import Ingest
from sealspan.receiver.lifecycle.orders import AddSpans
from sealspan.receiver.store import Store
from sealspan_processors.batch import Batch
from sealspan_processors.span import decode_lines


def order_for(batch: Batch, config: Config, digest_key: bytes) -> AddSpans:
    return AddSpans(b"".join(batch.blocks), batch.evidence, _digest_of_rules(config, digest_key))


def add_spans(store: Store, order: AddSpans) -> int:
    """Return how many were new."""
    if order.rules != _digest_of_rules(store.config, store.digest_key):
        raise SealspanError("the running receiver has other [redaction] or [inference] rules: give its --config")
    (batch := Batch()).add(decode_lines(order.lines), order.evidence)
    return Ingest(store).commit(batch).stored


def _digest_of_rules(config: Config, digest_key: bytes) -> bytes:
    """Keyed, since a rule may spell out what it masks."""
    rules = msgspec.json.encode((config.redaction, config.inference), order="deterministic")
    return hmac.digest(digest_key, b"rules " + rules, "sha512")
