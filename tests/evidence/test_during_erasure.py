"""A reader that begins and ends inside one erasure, which deletes the files that it has pinned."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sealspan.evidence import backup, lake_check
from sealspan.journal.writer import JournalWriter
from sealspan.receiver.lifecycle import erasure
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import Erase, Targets
from tests.support.otlp import action, build_store, open_store, request, span
from tests.support.receiver import cli


@contextmanager
def erasing(tmp_path, monkeypatch, module, after_pinning):
    """Holds an erasure until the reader calls `after_pinning`, and again once the old files are gone."""
    begun, pinned, deleted, read = (threading.Event() for _ in range(4))

    def pause_before(owner, name, reached, go_on):
        original = getattr(owner, name)

        def paused(*arguments):
            reached.set()
            assert go_on.wait(60)
            return original(*arguments)

        monkeypatch.setattr(owner, name, paused)

    data = build_store(tmp_path / "data", request(action("act_1"), span()))
    pause_before(erasure, "_erase_spans", begun, pinned)
    pause_before(module, after_pinning, pinned, deleted)
    pause_before(JournalWriter, "erase_bodies", deleted, read)
    with open_store(data) as store, ThreadPoolExecutor() as pool:
        erased = pool.submit(carry_out, store, Erase(Targets(actions=("act_1",)), "privacy-officer", "request"))
        try:
            assert begun.wait(60)
            yield data
        finally:
            read.set()
        assert erased.result().startswith("erased 1 record")


def test_verify_begins_again(tmp_path, monkeypatch):
    with erasing(tmp_path, monkeypatch, lake_check, "verify_store") as data:
        result = cli("verify", data, "--lake")
    assert result.exit_code == 0, result.output


def test_backup_does_not_take_it_for_damage(tmp_path, monkeypatch):
    with erasing(tmp_path, monkeypatch, backup, "_copy_journal") as data:
        result = cli("backup", "--data", data, tmp_path / "copy")
    assert (result.exit_code, "run this again" in result.stderr) == (2, True), result.output
