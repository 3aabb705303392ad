"""Asks a witness to cosign a checkpoint (c2sp.org/tlog-witness), and an authority to stamp one."""

import re
from collections.abc import Callable, Sequence
from http import HTTPStatus

import requests

from sealspan.errors import SealspanError, UnavailableError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import Note, Verifier, encode_base64
from sealspan.journal.witness.cosignature import cosigned_at

MAX_REPLY_BYTES = 64 << 10
_TRIES = 3
_SIZE = re.compile(rb"[0-9]{1,19}\n?")


class ConflictError(SealspanError):
    """Someone outside holds a checkpoint that this journal does not extend."""


class BehindError(ConflictError):
    def __init__(self, seen: int, held: int) -> None:
        super().__init__(f"it has seen {seen} records, and this journal holds only {held}")


class ForkedError(ConflictError):
    def __init__(self, seen: int) -> None:
        super().__init__(f"the {seen} records that it has seen are not this journal's first {seen}")


def request_body(old_size: int, proof: Sequence[bytes], checkpoint: Checkpoint) -> bytes:
    return "\n".join([f"old {old_size}", *map(encode_base64, proof), "", str(checkpoint)]).encode()


class WitnessClient:
    def __init__(self, url: str, key: Verifier, timeout: float) -> None:
        self._url = url.rstrip("/").removesuffix("/add-checkpoint") + "/add-checkpoint"
        self._key, self._timeout = key, timeout
        self._their_size = 0
        """A guess, which the witness corrects."""

    def cosign(self, checkpoint: Checkpoint, proof_from: Callable[[int], Sequence[bytes]]) -> Note:
        """Return the checkpoint with the witness's cosignature, which has been verified."""
        for _ in range(_TRIES):
            old_size = self._their_size if self._their_size <= checkpoint.size else 0
            self._their_size = 0  # Whatever goes wrong from here on, the next request asks afresh.
            status, reply = post(self._url, request_body(old_size, proof_from(old_size), checkpoint), self._timeout)
            if status == HTTPStatus.OK:
                self._their_size = checkpoint.size
                return self._with_cosignature(checkpoint.note, reply)
            if status != HTTPStatus.CONFLICT or not _SIZE.fullmatch(reply) or int(reply) == old_size:
                raise _refusal(status, old_size, checkpoint)
            if int(reply) > checkpoint.size:
                raise BehindError(int(reply), checkpoint.size)
            self._their_size = int(reply)
        raise UnavailableError("the size that it holds keeps changing: is a copy of this store running elsewhere?")

    def _with_cosignature(self, note: Note, reply: bytes) -> Note:
        answered = Note.parse(f"{note.text}\n{reply.decode(errors='replace')}")
        theirs = [s for s in answered.signatures if (s.name, s.key_id) == (self._key.name, self._key.key_id)]
        cosigned = Note(note.text, (*note.signatures, *theirs[:1]))
        if not cosigned_at(cosigned, self._key):
            raise SealspanError("it cosigned with another key than the configured one")
        return cosigned


def _refusal(status: int, old_size: int, checkpoint: Checkpoint) -> SealspanError:
    # Version 1.0.0 of the protocol answers 409 to the same size with another root; later ones answer 422.
    same_size_refused = status == HTTPStatus.CONFLICT and old_size == checkpoint.size
    if old_size and (status == HTTPStatus.UNPROCESSABLE_ENTITY or same_size_refused):
        return ForkedError(old_size)
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return SealspanError(
            f"it answered {status}, as if it did not know this origin or key: check the URL, "
            "and give its operator the key that `sealspan keys public --current` prints"
        )
    return UnavailableError(f"it answered {status}")


def post(url: str, body: bytes, timeout: float, content_type: str = "text/plain; charset=utf-8") -> tuple[int, bytes]:
    """The status and body of the answer. Errors quote neither the URL, which may hold a password, nor the answer."""
    headers = {"Content-Type": content_type}
    try:
        with requests.post(url, body, headers=headers, timeout=timeout, allow_redirects=False, stream=True) as response:
            reply = b""
            for chunk in response.iter_content(MAX_REPLY_BYTES):
                if len(reply := reply + chunk) > MAX_REPLY_BYTES:
                    raise UnavailableError(f"its answer is larger than {MAX_REPLY_BYTES >> 10} KiB")
            return response.status_code, reply
    except requests.Timeout:
        raise UnavailableError(f"it did not answer within {timeout:g} s") from None
    except requests.exceptions.SSLError:
        raise UnavailableError(
            "TLS failed: if its certificate is from a private authority, set REQUESTS_CA_BUNDLE"
        ) from None
    except requests.RequestException as error:
        raise UnavailableError(f"it cannot be reached ({type(error).__name__})") from None
