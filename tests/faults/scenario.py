"""One life of a store, step by step on one thread, and what must hold wherever it is cut short."""

import time
from collections import Counter
from contextlib import contextmanager
from unittest import mock

from msgspec.structs import replace

from sealspan import times
from sealspan.config import Config
from sealspan.config.store import JournalConfig, RetentionConfig
from sealspan.config.values import Duration
from sealspan.errors import SealspanError
from sealspan.journal.reader import JournalReader
from sealspan.lake import compaction
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention, Erase, RotateKey, Targets
from sealspan.receiver.store import Store
from tests.support.otlp import action, open_store, send, span, span_hex
from tests.support.receiver import cli, query

CONFIG = Config(journal=JournalConfig(segment_kib=1))
RETAINING = replace(CONFIG, retention=RetentionConfig(journal=Duration(days=5), lake=Duration(days=5)))
LEAK = "a-value-to-erase"


def _batch(number, actions):
    spans = [span("tool", trace=number, id=number * 1000)]
    for i in range(1, actions + 1):
        marked = {"action.path_template": f"/{LEAK}"} if (number, i) == (3, 1) else {}
        spans.append(action(f"act_{number}_{i}", marked, trace=number, id=number * 1000 + i, parent=number * 1000))
    return spans


# 1 is old enough to be pruned; 1 and 6 fill a journal segment each.
BATCHES = {number: _batch(number, 300 if number in (1, 6) else 2) for number in range(1, 9)}
ERASED_SPAN = span_hex(3001)


def _send(number):
    return lambda store: send(store, *BATCHES[number])


def _clock(days_ago):
    return mock.patch.object(times, "now", lambda: (time.time_ns() // 1000 - days_ago * 86400 * 10**6) * 1000)


def _compact(store):
    store._compact()
    store._session.lake.delete_retired(grace=0)


STEPS = [
    ("send 1", _send(1)),
    ("flush", Store.flush),
    *(step for n in (2, 3, 4, 5) for step in [(f"send {n}", _send(n)), ("flush", Store.flush)]),
    ("compact", _compact),
    ("send 6", _send(6)),
    ("rotate", lambda store: carry_out(store, RotateKey())),
    ("send 7", _send(7)),
    ("erase", lambda store: carry_out(store, Erase(Targets(spans=(ERASED_SPAN,)), "operator", "leak"))),
    ("prune", lambda store: carry_out(store, ApplyRetention())),
    ("send 8", _send(8)),
]


@contextmanager
def single_threaded():
    """No background work, so that the nth system call is the same one in every run."""
    with (
        mock.patch.object(Store, "_keep_flushing", lambda _: None),
        mock.patch.object(Store, "_keep_compacting", lambda _: None),
        mock.patch.object(compaction, "FAN_IN", 4),
    ):
        yield


def play(data, on_done):
    """Run the steps, calling `on_done` with the count finished. After an error, recover and try again as senders do."""
    with single_threaded():
        with _clock(days_ago=10):
            store = _retrying(lambda: open_store(data, RETAINING), lambda: None)
        for done, (name, step) in enumerate(STEPS, 1):
            try:
                with _clock(days_ago=10 if done <= 2 else 0):
                    _retrying(lambda step=step: step(store), lambda: store._failure and store._recover())
            except SealspanError:
                if name != "erase":  # Recovery finishes an erasure, and the retry then finds no such span.
                    raise
            on_done(done)
        store.close()


def _retrying(work, recover):
    try:
        return work()
    except SealspanError, OSError:
        recover()
        return work()


def check(data, done):
    """Restart on the store. What was acknowledged is there once, and a resend of everything doubles nothing."""
    finished = [name for name, _ in STEPS[:done]]
    begun = [name for name, _ in STEPS[: done + 1]]
    open_store(data, CONFIG).close()
    promised = {number for number in BATCHES if f"send {number}" in finished} - ({1} if "prune" in begun else set())
    _check_contents(data, promised, erasing="erase" in begun, erased="erase" in finished)
    if "prune" in finished:
        assert JournalReader(data / "journal").first_seq > 0, "pruning was reported and did not happen"

    with open_store(data, CONFIG) as store:
        for number in BATCHES.keys() - {1}:
            send(store, *BATCHES[number])
    _check_contents(data, promised | (BATCHES.keys() - {1}), erasing="erase" in begun, erased="erase" in finished)


def _check_contents(data, promised, *, erasing, erased):
    verdict = cli("verify", data, "--lake")
    assert verdict.exit_code == 0, verdict.output
    spans = Counter(row["span_id"] for row in query(data, "select span_id from spans"))
    records = list(JournalReader(data / "journal").records())
    actions = Counter(record.body["span_id"] for record in records if record.kind == "action" and record.body)
    copied = [row["seq"] for row in query(data, "select seq from records order by seq")]
    assert copied == [record.seq for record in records], "the lake's copy differs from the journal"
    assert max([*spans.values(), *actions.values()], default=1) == 1, "something is stored twice"

    expected = {one.span_id.hex(): one for number in promised for one in BATCHES[number]}
    if erasing:
        expected.pop(ERASED_SPAN)
    assert expected.keys() <= spans.keys(), "an acknowledged span is lost"
    assert {span_id for span_id, one in expected.items() if one.name == "POST"} <= actions.keys(), "an action is lost"
    unpruned = {one.span_id.hex() for number in BATCHES.keys() - {1} for one in BATCHES[number] if one.name == "POST"}
    assert unpruned & spans.keys() == unpruned & actions.keys(), "a span and its record were parted"
    if erased or any(record.kind == "erasure" for record in records):
        assert cli("scan", "--data", data, LEAK).exit_code == 0, "an erased value is still in the store"
