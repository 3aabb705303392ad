import random
import subprocess
import sys
import threading
import time
from unittest import mock

import grpc
import pytest

from sealspan import durable
from tests.faults import run, scenario
from tests.support.otlp import action, request, span
from tests.support.receiver import Receiver
from tests.support.tools import ROOT, require


@pytest.mark.peers
@pytest.mark.timeout(600)
def test_a_seeded_sample_of_faults():
    require("strace")
    command = [sys.executable, "-m", "tests.faults.run", "--sample", "60"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.endswith("60 faults injected, 0 failed\n"), result.stdout + result.stderr


@pytest.mark.parametrize(("point", "variant"), [(25, 0), (41, 1), (77, 2), (120, 1), (160, 2)])
def test_power_loss_keeps_what_was_acknowledged(tmp_path, point, variant):
    run.power_loss(point, variant, tmp_path)


def test_the_simulation_notices_a_missing_sync(tmp_path):
    write_at = durable.SyncedFile.write_at

    def without_syncing_the_log(file, offset, data):
        with mock.patch.object(
            durable, "sync_data", (lambda _: None) if file.path.suffix == ".wal" else durable.sync_data
        ):
            write_at(file, offset, data)

    steps = [step for step in scenario.STEPS if step[0] in ("send 2", "send 4", "send 5")]
    with (
        mock.patch.object(durable.SyncedFile, "write_at", without_syncing_the_log),
        mock.patch.object(scenario, "STEPS", steps),
        pytest.raises(AssertionError, match="an acknowledged span is lost"),
    ):
        run.power_loss(_syncs_in(tmp_path / "count", steps=2) + 1, 0, tmp_path)


def _syncs_in(folder, steps):
    folder.mkdir()
    seen, counts = [], []
    with run.watching(folder, seen.append):
        scenario.play(folder / "data", lambda _: counts.append(len(seen)))
    return counts[steps - 1]


def test_killing_a_busy_receiver_loses_and_doubles_nothing(tmp_path):
    rng, receiver, acknowledged = random.Random(1), Receiver(tmp_path), []
    bodies = [request(span(trace=n), action(f"act_{n}", trace=n)) for n in range(1, 3001)]
    unsent = iter(bodies)

    def sender():
        for body in unsent:
            try:
                receiver.export(body)
            except grpc.RpcError:
                return
            acknowledged.append(bodies.index(body) + 1)

    for _ in range(3):
        receiver.start()
        senders = [threading.Thread(target=sender) for _ in range(4)]
        for thread in senders:
            thread.start()
        time.sleep(rng.uniform(0.3, 1.0))
        receiver.kill()
        for thread in senders:
            thread.join()

    with receiver:
        stored = {
            row["action_id"]: row["n"] for row in receiver.sql("select action_id, count(*) n from records group by 1")
        }
        assert acknowledged
        assert all(stored.get(f"act_{n}") == 1 for n in acknowledged)
        [spans] = receiver.sql("select count(*) n, count(distinct span_id) ids from spans")
        assert spans["n"] == spans["ids"] == 2 * (len(stored) - 1)
        assert receiver.run("verify", "--lake").exit_code == 0
