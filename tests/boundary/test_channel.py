"""The executor's link to the receiver, when the host program, the network or the settings are awkward."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections import Counter

import pytest

from sealspan.boundary import (
    ApprovalPendingError,
    Executor,
    ReceiverRejectedError,
    ReceiverUnavailableError,
    action,
)
from sealspan.boundary.requests import recorded_session
from tests.boundary.support import PROGRAMS
from tests.support.receiver import eventually


@pytest.mark.parametrize("library", ["requests", "httpx", "httpx2"])
def test_a_forked_child_never_shares_a_connection_to_the_target(audit, site, library):
    command = [sys.executable, PROGRAMS / "forked_client.py", library, site.url()]
    subprocess.run(command, env=os.environ | audit.variables(), check=True, timeout=120)
    parent, child, child_again, parent_again = (seen["client_port"] for seen in site.received())
    assert parent == parent_again != child == child_again


def test_a_host_that_forks_keeps_recording(audit, site):
    # Python warns of any fork beside threads, which is what this host is for.
    command = [sys.executable, "-W", "ignore:This process", PROGRAMS / "forking_host.py", site.url()]
    result = subprocess.run(command, env=os.environ | audit.variables(), capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    ids = result.stdout.split()
    bodies = [record.body for record in audit.journal() if record.kind == "action" and record.body_json]
    records = [body for body in bodies if body["action"]["action_id"] in ids]
    assert Counter(body["outcome"]["state"] for body in records) == dict.fromkeys(
        ("planned", "sent", "completed"), len(ids)
    )
    assert len({body["actor"]["identity"] for body in records}) == 11
    assert len(site.received()) == len(ids)


@contextlib.contextmanager
def losing_replies(audit, should_lose):
    """A relay to the receiver that hangs up in place of passing on a reply. Yields its address."""
    host, _, port = audit.grpc.rpartition(":")

    def relay(source, sink, lose):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and not lose():
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept(listener, sockets):
        with contextlib.suppress(OSError):
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.create_connection((host, int(port))))
                threading.Thread(target=relay, args=(near, far, lambda: False), daemon=True).start()
                threading.Thread(target=relay, args=(far, near, should_lose), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as sockets:
        threading.Thread(target=accept, args=(listener, sockets), daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_lost_reply_doubles_no_record_and_spends_no_second_approval(audit, site, tmp_path):
    lost = []

    def lose_first_reply_after_each_record():
        state = audit.states(plan.action_id)[-1:]
        return state not in lost and not lost.append(state)

    with action(wait=0) as plan, losing_replies(audit, lose_first_reply_after_each_record) as address:
        executor = Executor(address, spool=tmp_path)
        session = recorded_session(executor, credential=site.credential("guarded"))
        with pytest.raises(ApprovalPendingError):
            session.post(site.url())
        audit.decide("approve", plan.action_id, attempts=1)
        assert session.post(site.url()).status_code == 200
        assert executor.flush() == 0

    assert lost == [[], ["planned"], ["sent"], ["completed"]]
    assert audit.states(plan.action_id) == ["planned", "sent", "completed"]
    assert len(audit.bodies(plan.action_id, "approval_request")) == len(site.received()) == 1


def test_leave_that_never_arrived_is_later_recorded_as_not_sent(audit, site, tmp_path):
    cut = True
    with (
        action() as plan,
        losing_replies(audit, lambda: cut and audit.states(plan.action_id)) as address,
        Executor(address, spool=tmp_path, timeout=1) as executor,
    ):
        with pytest.raises(ReceiverUnavailableError):
            recorded_session(executor).post(site.url())
        cut = False
        eventually(lambda: executor.flush() == 0)
    assert (audit.states(plan.action_id), site.received()) == (["planned", "sent", "not_sent"], [])


def test_a_receiver_that_never_answers_sends_nothing(site, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Executor(f"127.0.0.1:{silent.getsockname()[1]}", spool=tmp_path, timeout=0.1) as executor,
        pytest.raises(ReceiverUnavailableError, match="not sent"),
    ):
        recorded_session(executor).post(site.url())
    assert site.received() == []


def test_the_http_port_is_named_as_the_mistake(audit, site, tmp_path):
    with (
        Executor(audit.http, spool=tmp_path, timeout=0.5) as executor,
        pytest.raises(ReceiverUnavailableError, match="port or TLS settings"),
    ):
        recorded_session(executor).post(site.url())


def test_an_oversized_url_is_refused_before_it_is_sent(executor, site):
    with pytest.raises(ReceiverRejectedError, match="limit of 1 MiB"):
        recorded_session(executor).post(site.url("a" * (2 << 20)))
    assert site.received() == []
