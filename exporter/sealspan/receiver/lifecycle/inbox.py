"""Gets an order to a store's writer: this process, or the receiver that is running.

Orders to a receiver are files in the store. They are signed with the journal's key, so that
being able to write to the disk is not enough to have an erasure signed.
"""

import secrets
import time
from pathlib import Path

import msgspec

from sealspan import disk, durable
from sealspan.config import Config
from sealspan.errors import SealspanError
from sealspan.journal import keys
from sealspan.journal.note import Note, Signer
from sealspan.journal.reader import JournalReader
from sealspan.layout import Layout
from sealspan.receiver.background import Job, cause_of
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention, Order
from sealspan.receiver.store import Store, StoreLockedError, is_locked

PICKUP_SECONDS = 60
RETENTION_SECONDS = 600
_HEADING = "sealspan order v1\n"


class _Envelope(msgspec.Struct):
    name: str
    expires: float
    order: Order


class _Answer(msgspec.Struct):
    done: bool
    message: str


def submit(layout: Layout, config: Config, order: Order) -> str:
    try:
        store = Store(layout, config)
    except StoreLockedError:
        return _ask_receiver(layout, config, order)
    with store:
        return carry_out(store, order)


def lifecycle_jobs(store: Store) -> list[Job]:
    def apply_retention() -> None:
        carry_out(store, ApplyRetention())

    return [
        Job("orders", 0.25, lambda: _answer_orders(store), last_round=False),
        Job("retention", RETENTION_SECONDS, apply_retention, last_round=False),
    ]


def signer_of_store(layout: Layout, config: Config) -> Signer:
    """Raises unless `config` leads to the journal's key."""
    return keys.signer_matching(config.signing_key_path(layout), JournalReader(layout.journal).history.key)


def _ask_receiver(layout: Layout, config: Config, order: Order) -> str:
    signer = signer_of_store(layout, config)
    envelope = _Envelope(secrets.token_hex(8), time.time() + PICKUP_SECONDS, order)
    path = layout.orders / f"{envelope.name}.order"
    answer_path = path.with_suffix(".answer")
    durable.make_directory(layout.orders)
    note = Note.sign(f"{_HEADING}{msgspec.json.encode(envelope).decode()}\n", signer)
    durable.write_atomically(path, str(note).encode())
    try:
        while not disk.exists(answer_path):
            if disk.exists(path) and time.time() > envelope.expires:
                raise SealspanError("the store's writer takes no orders: try again when it has ended")
            if not is_locked(layout) and not disk.exists(answer_path):
                raise SealspanError("the receiver stopped before it answered: run this again")
            time.sleep(0.1)
        answer = msgspec.json.decode(answer_path.read_bytes(), type=_Answer)
    finally:
        path.unlink(missing_ok=True)
        answer_path.unlink(missing_ok=True)
    if not answer.done:
        raise SealspanError(answer.message)
    return answer.message


def _answer_orders(store: Store) -> None:
    for path in disk.matching(store.layout.orders, "*.order"):
        try:
            answer = _Answer(True, carry_out(store, _take(store, path)))
        except Exception as error:
            answer = _Answer(False, cause_of(error))
        durable.write_atomically(path.with_suffix(".answer"), msgspec.json.encode(answer))


def _take(store: Store, path: Path) -> Order:
    signed = path.read_bytes()
    path.unlink()
    note = Note.parse(signed.decode())
    note.verify(store.key)
    envelope = msgspec.json.decode(note.text.removeprefix(_HEADING), type=_Envelope)
    if envelope.name != path.stem or time.time() > envelope.expires:
        raise SealspanError("the order has expired")
    return envelope.order
