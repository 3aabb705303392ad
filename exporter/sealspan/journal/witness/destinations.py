"""The places that checkpoints are published to. Each keeps, in the store, a copy of what it took."""

from abc import ABC, abstractmethod
from http import HTTPStatus
from pathlib import Path

from sealspan import disk
from sealspan.errors import SealspanError, UnavailableError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import Verifier
from sealspan.journal.reader import PrunedError
from sealspan.journal.witness.client import WitnessClient, post
from sealspan.journal.witness.files import WitnessedFiles, keep, read_checkpoint
from sealspan.journal.witness.tree import Tree


class Destination(ABC):
    def __init__(self, files: WitnessedFiles, destination_id: str, name: str) -> None:
        self.name = name
        self.copy_path, self.trouble_path = files.checkpoint_path(destination_id), files.trouble_path(destination_id)

    def publish(self, tree: Tree) -> None:
        """Raises `ConflictError` if the destination holds what the tree does not extend."""
        keep(self.copy_path, self._deliver(tree).encode())

    @abstractmethod
    def _deliver(self, tree: Tree) -> str:
        """Return the checkpoint as the destination now has it."""


class Directory(Destination):
    def __init__(self, files: WitnessedFiles, path: Path) -> None:
        super().__init__(files, "directory", "directory")
        self._path, self._note_path = path / "checkpoint", files.directory_note_path
        self._note = bytes(path.absolute())

    def compare(self, tree: Tree) -> Checkpoint | None:
        """The checkpoint that it holds, which the tree extends."""
        try:
            held = read_checkpoint(self._path)
        except FileNotFoundError:
            if self._was_used():  # Writing now could put a forked history on the disk under a missing mount.
                raise UnavailableError(
                    f"{self._path} was published and is gone: is it mounted? "
                    f"If it is lost for good, delete {self._note_path}"
                ) from None
            return None
        tree.check_extends(held)
        return held

    def _deliver(self, tree: Tree) -> str:
        self.compare(tree)
        keep(self._path, str(tree.checkpoint).encode())
        if not self._was_used():
            keep(self._note_path, self._note)
        return str(tree.checkpoint)

    def _was_used(self) -> bool:
        return disk.exists(self._note_path) and self._note_path.read_bytes() == self._note


class Witness(Destination):
    def __init__(self, files: WitnessedFiles, url: str, key: Verifier, timeout: float) -> None:
        super().__init__(files, f"witness-{key.key_id.hex()}", f"{key.name}+{key.key_id.hex()}")
        self._client = WitnessClient(url, key, timeout)

    def compare(self, tree: Tree) -> Checkpoint:
        """The protocol's only way to ask a witness what it holds is to offer it a checkpoint."""
        if tree.checkpoint.size:
            self.publish(tree)
        else:
            self._deliver(tree)  # There is no store yet to keep a copy in.
        return tree.checkpoint

    def _deliver(self, tree: Tree) -> str:
        try:
            return str(self._client.cosign(tree.checkpoint, tree.proof_from))
        except PrunedError:
            raise SealspanError(
                "the last checkpoint that it saw ends among records that have been pruned, so no proof can reach it"
            ) from None


class Timestamps(Destination):
    def __init__(self, files: WitnessedFiles, url: str, certificate: Path, timeout: float) -> None:
        from sealspan.journal.witness.timestamp import Authorities  # Needs an extra.

        super().__init__(files, "timestamps", "timestamps")
        self._files, self._url, self._timeout = files, url, timeout
        self._authority = Authorities.load(certificate)

    def _deliver(self, tree: Tree) -> str:
        from sealspan.journal.witness.timestamp import timestamp_request

        token_path, message = self._files.token_path(tree.checkpoint.size), str(tree.checkpoint).encode()
        if not disk.exists(token_path):  # A later timestamp of the same checkpoint would prove less.
            request, nonce = timestamp_request(message)
            status, reply = post(self._url, request, self._timeout, "application/timestamp-query")
            if status != HTTPStatus.OK:
                raise UnavailableError(f"it answered {status}")
            self._authority.stamped_at(reply, message, nonce)
            keep(token_path.with_suffix(".checkpoint"), message)
            keep(token_path, reply)
        return str(tree.checkpoint)
