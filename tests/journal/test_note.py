import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from sealspan.errors import CheckFailedError
from sealspan.journal.note import (
    MAX_SIGNATURES,
    BadKeyError,
    BadSignatureError,
    MalformedNoteError,
    Note,
    Signer,
    UnknownSignerError,
    Verifier,
)
from tests.support.tools import vectors

# Fixed keys, because signatures end up in test ids.
SIGNER, OTHER = (Signer("log.example/a", Ed25519PrivateKey.from_private_bytes(bytes([n] * 32))) for n in (1, 2))
SIGNED = str(Note.sign("first\n\nthird, süß\n", SIGNER))
LINE = SIGNED.rpartition("\n\n")[2]


def vector(name):
    return (vectors("signed-note") / name).read_bytes().decode()


@pytest.mark.parametrize("name", ["c2sp-example", "neumann"])
def test_published_notes_verify_and_are_written_back_unchanged(name):
    note, key = Note.parse(vector(f"{name}.note")), Verifier.parse(vector(f"{name}.vkey"))
    note.verify(key)
    assert (str(note), str(key)) == (vector(f"{name}.note"), vector(f"{name}.vkey").strip())


def test_signing_reproduces_the_published_note():
    signer = Signer.parse(vector("neumann.skey"))
    assert str(Note.sign(Note.parse(vector("neumann.note")).text, signer)) == vector("neumann.note")
    assert signer.private_text() == vector("neumann.skey").strip()


def test_the_text_ends_at_the_last_empty_line():
    assert Note.parse(SIGNED).text == "first\n\nthird, süß\n"


def test_every_changed_character_is_noticed():
    for position, character in enumerate(SIGNED):
        for other in {"", chr(ord(character) ^ 1), character * 2, character.swapcase()} - {character}:
            with pytest.raises(CheckFailedError):
                Note.parse(SIGNED[:position] + other + SIGNED[position + 1 :]).verify(SIGNER.verifier)


def test_unknown_signatures_are_skipped_but_never_enough():
    Note.sign("text\n", *[OTHER] * 20, SIGNER).verify(SIGNER.verifier)
    with pytest.raises(UnknownSignerError):
        Note.sign("text\n", OTHER).verify(SIGNER.verifier)


def test_a_bad_signature_by_the_trusted_key_spoils_a_good_one():
    elsewhere = Note.sign("other text\n", SIGNER).signatures[0]
    with pytest.raises(BadSignatureError):
        Note.parse(SIGNED + str(elsewhere)).verify(SIGNER.verifier)


@pytest.mark.parametrize(
    "signed",
    [
        "",
        "text\n",
        "text\n\n",
        SIGNED[:-1],
        SIGNED + "\n",
        SIGNED.replace("\n", "\r\n"),
        SIGNED.replace("—", "-"),
        "tab\t\n\n" + LINE,
        "text\n\n— name AAAAAA==\n",
        "text\n\n— name ünicode\n",
        "text\n\n— name \ud800\n",
        "\ud800\n\n" + LINE,
        "text\n\n" + LINE * (MAX_SIGNATURES + 1),
    ],
    ids=lambda signed: ascii(signed[:24]),
)
def test_malformed_notes_are_refused(signed):
    with pytest.raises(MalformedNoteError):
        Note.parse(signed)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "not a key"),
        (str(SIGNER.verifier)[:-4], "not an Ed25519 key"),
        ("x" + str(SIGNER.verifier), "id does not match"),
        (SIGNER.private_text(), "this is a private key"),
    ],
    ids=["empty", "cut", "renamed", "private"],
)
def test_bad_keys_are_refused_without_being_quoted(text, complaint):
    with pytest.raises(BadKeyError, match=complaint) as raised:
        Verifier.parse(text)
    assert not text or text[-20:] not in str(raised.value)
