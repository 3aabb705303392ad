"""Key files: one line of text each, the secret ones readable by their owner alone."""

import secrets
from collections.abc import Callable
from pathlib import Path

from sealspan import disk, durable
from sealspan.journal.note import BadKeyError, Signer, Verifier


def load_verifier(path: Path) -> Verifier:
    return _load(path, Verifier.parse)


def load_signer(path: Path) -> Signer:
    _check_private(path)
    return _load(path, Signer.parse)


def save_signer(path: Path, signer: Signer) -> None:
    _save_secret(path, signer.private_text())


def next_key_path(key_path: Path) -> Path:
    """Where a new key waits while its rotation record is being written."""
    return key_path.with_name(key_path.name + ".next")


def signer_for_new_journal(path: Path, origin: str | None) -> Signer:
    if not disk.exists(path):
        save_signer(path, Signer.generate(origin or f"sealspan/{secrets.token_hex(8)}"))
    signer = load_signer(path)
    if origin and signer.verifier.name != origin:
        raise BadKeyError(f"{path} is the key of {signer.verifier.name!r}, but the configured origin is {origin!r}")
    return signer


def signer_matching(path: Path, expected: Verifier) -> Signer:
    """Load the journal's current key, finishing a rotation that was cut short."""
    waiting = next_key_path(path)
    if disk.exists(waiting) and load_signer(waiting).verifier == expected:
        waiting.replace(path)
        durable.sync_directory(path.parent)
    if not disk.exists(path):
        raise BadKeyError(f"the journal's signing key is not at {path}: restore it, or set journal.key_file")
    if (signer := load_signer(path)).verifier != expected:
        raise BadKeyError(f"{path} is not this journal's signing key, which has the id {expected.key_id.hex()}")
    return signer


def digest_key_beside(key_path: Path) -> bytes:
    """The key for digests of redacted values. It outlives rotation, so that equal values keep equal digests."""
    path = key_path.with_name(f"{key_path.stem}.digest.key")
    if not disk.exists(path):
        _save_secret(path, secrets.token_hex(32))
    _check_private(path)
    return _load(path, _parse_digest_key)


def _parse_digest_key(text: str) -> bytes:
    try:
        if len(key := bytes.fromhex(text)) == 32:
            return key
    except ValueError:
        pass
    raise BadKeyError("a digest key is 64 hex digits")


def _save_secret(path: Path, line: str) -> None:
    durable.make_directory(path.parent)
    durable.write_atomically(path, f"{line}\n".encode(), private=True)


def _check_private(path: Path) -> None:
    if disk.is_dir(path):
        raise BadKeyError(f"{path} is a directory: name the key's file")
    if path.stat().st_mode & 0o007:
        raise BadKeyError(f"{path} is open to every user of this machine: run chmod 600 on it")


def _load[Key](path: Path, parse: Callable[[str], Key]) -> Key:
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise BadKeyError(f"{path} is not UTF-8 text") from None
    except BadKeyError as error:
        raise BadKeyError(f"{path}: {error}") from None
