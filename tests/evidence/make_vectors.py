"""Writes docs/vectors afresh, but for expected.json. For a new format version: python -m tests.evidence.make_vectors"""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path
from unittest import mock

from sealspan import times
from sealspan.config import Config
from sealspan.config.store import JournalConfig, RetentionConfig
from sealspan.journal.reader import JournalReader
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention, Erase, RotateKey, Targets
from tests.evidence.support import export, key_file, release_store
from tests.support.otlp import action, open_store, send, span
from tests.support.tools import ROOT

VECTORS = ROOT / "docs" / "vectors"


def pruned_store(data):
    """A rotation and an erasure lie in the pruned part. The run `late`, in trace 3, is what is left."""
    week = timedelta(days=7)
    config = Config(
        journal=JournalConfig(origin="example.com/pruned", segment_kib=1), retention=RetentionConfig(week, week)
    )
    long_ago = times.now() - 30 * 86400 * 10**9
    with mock.patch.object(times, "now", lambda: long_ago), open_store(data, config) as store:
        carry_out(store, RotateKey())
        send(store, *(action(f"early-{number}") for number in range(251)))
        carry_out(store, Erase(Targets(actions=("early-0",)), "security", "a password in its path"))
        send(store, action("last-early", trace=2))
    with open_store(data, config) as store:
        send(store, span("agent", {"root_run_id": "late"}, trace=3, id=1), action("late", trace=3, id=2, parent=1))
        store.flush()
        carry_out(store, ApplyRetention())
    return data


def main():
    with tempfile.TemporaryDirectory() as scratch:
        whole, pruned = release_store(Path(scratch)), pruned_store(Path(scratch, "pruned"))
        for data, name in ((whole, "journal"), (pruned, "pruned")):
            shutil.rmtree(VECTORS / name, ignore_errors=True)
            shutil.copytree(data / "journal", VECTORS / name, ignore=shutil.ignore_patterns("index", "erasure"))
            key_file(data, VECTORS / f"{name}.vkey")
        arrivals = [record.received_at for record in JournalReader(whole / "journal").records()]
        export(whole, VECTORS / "run.zip", "--run", "release")
        export(whole, VECTORS / "range.zip", "--since", arrivals[11], "--until", arrivals[14])
        export(pruned, VECTORS / "pruned.zip", "--run", "late")


if __name__ == "__main__":
    main()
