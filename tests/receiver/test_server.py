import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from sealspan.receiver.grpc_server import MAX_OPEN_EXPORTS, UPLOAD_SECONDS
from tests.support.otlp import action, request, span
from tests.support.receiver import EXPORT, Receiver, eventually


def refused_start(receiver):
    result = subprocess.run(receiver.command(), capture_output=True, text=True, timeout=60)
    assert result.returncode == 2, result.stderr
    return result.stderr


def test_sigterm_drains_and_exits_0(receiver):
    assert receiver.request("GET", "/readyz").status == 200
    receiver.export(request(action("act_1")))
    assert receiver.stop() == 0
    assert receiver.sql("select count(*) n from spans") == [{"n": 1}]
    assert not list(receiver.data.glob("wal/*"))


def test_what_was_acknowledged_survives_a_kill_and_a_resend_changes_nothing(receiver):
    body = request(span(), action("act_1"))
    receiver.export(body)
    receiver.kill()
    receiver.start()
    assert receiver.sql("select count(*) n from spans") == [{"n": 2}]
    receiver.post(body)
    receiver.settle()
    assert receiver.sql("select count(*) n from spans") == [{"n": 2}]
    assert receiver.sql("select count(*) n from records where kind = 'action'") == [{"n": 1}]


def test_the_store_is_private(receiver):
    receiver.export(request(action("act_1")))
    receiver.settle()
    paths = [receiver.data, *receiver.data.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_second_writer_and_a_taken_port_exit_2(receiver, tmp_path):
    assert "one writer" in refused_start(Receiver(tmp_path))
    for transport, name in (("grpc", "gRPC"), ("http", "HTTP")):
        other = Receiver(tmp_path / transport)
        setattr(other, transport, getattr(receiver, transport))
        assert f"cannot listen on {getattr(receiver, transport)} for {name}" in refused_start(other)


@pytest.mark.parametrize("harm", ["delete", "replace", "append"])
def test_a_journal_changed_under_the_writer_stops_acknowledgements(receiver, harm):
    receiver.export(request(action("act_1")))
    receiver.settle()
    [segment] = receiver.data.glob("journal/*.jsonl")
    saved = shutil.copy(segment, receiver.data.parent)
    first_line = segment.read_bytes().partition(b"\n")[0] + b"\n"
    if harm == "append":
        with segment.open("ab") as file:
            file.write(first_line)
    else:
        segment.unlink()
    if harm == "replace":
        segment.write_bytes(first_line)

    assert receiver.post(request(span())).status == 503
    assert receiver.post(request(action("act_2"))).status == 503
    if harm != "append":  # Stray bytes past the checkpoint are set aside; lost records need an operator.
        eventually(lambda: "recovery failed" in receiver.log.read_text())
        assert receiver.request("GET", "/readyz").status == 503
        shutil.copy(saved, segment)
    eventually(lambda: receiver.post(request(action("act_2", id=2))).status == 200)
    assert receiver.run("verify").exit_code == 0


def test_idle_and_stalled_connections_do_not_starve_others(receiver):
    clients, release = [], threading.Event()
    for address, opening in ((receiver.grpc, b""), (receiver.http, b"POST /v1/tr")):
        host, port = address.split(":")
        for _ in range(100):
            clients.append(socket.create_connection((host, port)))
            clients[-1].sendall(opening)
    for _ in range(100):
        clients.append(socket.create_connection((host, port)))
        clients[-1].sendall(b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n")
        clients[-1].sendall(b"Content-Length: 99\r\n\r\n{")

    def never_sends():
        release.wait()
        yield from ()

    with grpc.insecure_channel(receiver.grpc) as channel:
        # More than there are threads, and too few for any to be refused as overload.
        stalled = [channel.stream_unary(EXPORT).future(never_sends()) for _ in range(MAX_OPEN_EXPORTS - 1)]
        try:
            assert receiver.post(request(span())).status == 200
            # The deadline passes before an upload would be ended for its age alone.
            assert channel.unary_unary(EXPORT)(request(span()), timeout=UPLOAD_SECONDS - 5) == b""
            assert eventually(lambda: {call.code() for call in stalled if call.done()}) == {grpc.StatusCode.CANCELLED}
        finally:
            release.set()
            for client in clients:
                client.close()


def test_overload_is_refused_in_a_way_that_senders_retry(receiver):
    bodies = [
        request(*(span(attributes={"text": f"{n} {i} " + "word " * 4000}) for i in range(400))) for n in range(16)
    ]

    def send(body):
        refusals = 0
        while True:
            try:
                receiver.export(body)
                return refusals
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.UNAVAILABLE
                refusals += 1
                time.sleep(0.2)

    with ThreadPoolExecutor(len(bodies)) as pool:
        assert sum(pool.map(send, bodies)) > 0
    receiver.settle()
    assert receiver.sql("select count(*) n from spans") == [{"n": 16 * 400}]


def test_readers_beside_ingest_and_compaction_see_no_error_double_or_alarm(receiver, tmp_path):
    stop, sent = threading.Event(), []

    def keep_sending():
        while not stop.is_set() and len(sent) < 20_000:
            receiver.export(request(action(f"act_{len(sent)}"), span()))
            sent.append(1)
            time.sleep(0.01)

    def read_and_see_a_merged_file():
        [seen] = receiver.sql("select count(*) n, count(distinct span_id) ids from spans")
        assert seen["n"] == seen["ids"]
        verdict = receiver.run("verify", "--lake")
        assert verdict.exit_code == 0, verdict.output
        return b'"level":1' in (receiver.data / "lake/manifest.json").read_bytes()

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(keep_sending)
        try:
            eventually(read_and_see_a_merged_file, 90)
            acknowledged = len(sent)
            assert receiver.run("backup", tmp_path / "restored" / "data").exit_code == 0
        finally:
            stop.set()
        sending.result()

    with Receiver(tmp_path / "restored") as restored:
        [copied] = restored.sql("select count(*) n, count(distinct span_id) ids from spans")
        [actions] = restored.sql("select count(*) n from records where kind = 'action'")
        assert copied["n"] == copied["ids"] == 2 * actions["n"] >= 2 * acknowledged
        restored.export(request(action("act_after")))
        assert restored.run("verify", "--lake").exit_code == 0


@pytest.mark.peers
def test_service_resumes_when_a_really_full_disk_has_room(tmp_path):
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        for margin in (2, 0):  # With no margin, the writes themselves fail.
            with Receiver(tmp_path / str(margin), f"[receiver]\nmin_free_mib = {margin}") as receiver:
                receiver.export(request(action("act_before")))
                ballast = tmp_path / "ballast"
                ballast.write_bytes(bytes(shutil.disk_usage(tmp_path).free - 8192))
                body = request(*(action(f"act_{n}") for n in range(100)))
                assert receiver.post(body).status == 503
                ballast.unlink()
                eventually(lambda receiver=receiver, body=body: receiver.post(body).status == 200)
            assert receiver.sql("select count(*) n from records where kind = 'action'") == [{"n": 101}]
            assert receiver.run("verify", "--lake").exit_code == 0
    finally:
        subprocess.run(["umount", tmp_path], check=True)


WITH_HANGUP = "import os, signal, sys; signal.signal(signal.SIGHUP, signal.{}); os.execv(sys.argv[1], sys.argv[1:])"


def test_a_hangup_drains_the_receiver_unless_it_runs_under_nohup(tmp_path):
    receiver = Receiver(tmp_path)
    receiver.prefix = [sys.executable, "-c", WITH_HANGUP.format("SIG_DFL")]
    with receiver:
        receiver.export(request(span()))
        receiver.process.send_signal(signal.SIGHUP)
        assert receiver.process.wait(60) == 0
    assert len(receiver.sql("from spans")) == 1

    receiver.prefix = [sys.executable, "-c", WITH_HANGUP.format("SIG_IGN")]
    with receiver:
        receiver.process.send_signal(signal.SIGHUP)
        receiver.export(request(span()))
        receiver.settle()
        assert receiver.process.poll() is None
