"""Outcomes and withdrawals that could not be delivered wait on disk, for this process or a later one."""

import contextlib
import hashlib
import logging
import os
import threading
import time
from pathlib import Path

from google.protobuf.message import DecodeError

from sealspan import disk, durable
from sealspan import executor_pb2 as pb
from sealspan.action_key import ActionKey
from sealspan.boundary.channel import Channel
from sealspan.boundary.errors import ReceiverAccessError, ReceiverRejectedError, ReceiverUnavailableError

log = logging.getLogger("sealspan.boundary")

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 15.0


def default_spool() -> Path:
    if folder := os.environ.get("SEALSPAN_SPOOL"):
        return Path(folder)
    # Path.home() would raise in a container whose user has no home.
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "sealspan", "spool")


class Spool:
    """One file an outcome, in one folder a receiver. Delivery can be repeated, so processes may share it freely."""

    def __init__(self, root: Path, channel: Channel, timeout: float) -> None:
        self._channel, self._timeout = channel, timeout
        self._folder = root.absolute() / hashlib.sha256(str(channel.endpoint).encode()).hexdigest()[:16]
        self._courier: threading.Thread | None = None
        self._closed = False
        if self._waiting():
            self._start_courier()

    def deliver(self, outcome: pb.FinishRequest) -> None:
        """Never raises: by now the caller's result matters more than our trouble in reporting it."""
        try:
            self._channel.call("Finish", outcome, pb.FinishReply, self._timeout)
        except (ReceiverUnavailableError, ReceiverAccessError) as error:
            log.warning("an outcome waits in %s: %s", self._folder, error)
            self._keep(outcome, self._path(outcome.attempt_id), "its action will read as possibly sent")
        except ReceiverRejectedError as error:
            log.error("an outcome was not recorded: %s", error)

    def keep_withdrawal(self, withdrawal: pb.FinishRequest) -> None:
        self._keep(withdrawal, self._path(ActionKey(withdrawal.action_key).action_id), "its request stays open")

    def deliver_withdrawal(self, action_key: bytes) -> None:
        """An action's next attempt calls this first, or the withdrawal would close the request that it waits on."""
        with contextlib.suppress(OSError):  # Nearly always, there is none.
            self._deliver_file(self._path(ActionKey(action_key).action_id))

    def flush(self) -> int:
        """Try once to deliver what waits, and return how many outcomes still do."""
        for path in self._waiting():
            try:
                self._deliver_file(path)
            except FileNotFoundError:
                continue  # Another process delivered it.
            except ReceiverUnavailableError, ReceiverAccessError, OSError:
                break
        return len(self._waiting())

    def close(self) -> None:
        self._closed = True
        self.flush()

    def _deliver_file(self, path: Path) -> None:
        try:
            self._channel.call("Finish", pb.FinishRequest.FromString(path.read_bytes()), pb.FinishReply, self._timeout)
        except ReceiverAccessError:
            raise
        except (ReceiverRejectedError, DecodeError) as error:
            log.error("the outcome in %s was not recorded: %s", path.replace(path.with_suffix(".rejected")), error)
        else:
            path.unlink()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.outcome"

    def _keep(self, outcome: pb.FinishRequest, path: Path, if_lost: str) -> None:
        try:
            durable.make_directory(self._folder)
            durable.write_atomically(path, outcome.SerializeToString(), private=True)
        except OSError as error:
            log.error("an outcome is lost, so %s. Set SEALSPAN_SPOOL: %s", if_lost, error)
        else:
            self._start_courier()

    def _waiting(self) -> list[Path]:
        try:
            return disk.matching(self._folder, "*.outcome")
        except OSError:
            return []

    def _start_courier(self) -> None:
        # Two threads racing here start two couriers, which is harmless. A lock would not survive a fork.
        if self._courier is None or not self._courier.is_alive():
            self._courier = threading.Thread(target=self._keep_trying, name="sealspan-spool", daemon=True)
            self._courier.start()

    def _keep_trying(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self._closed and self.flush():
            time.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
        self._courier = None
        if not self._closed and self._waiting():  # Kept after the last flush, while this thread still looked alive.
            self._start_courier()
