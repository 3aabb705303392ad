"""The members of a bundle, version 1."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated

import msgspec

from sealspan.evidence.bundle.archive import AlteredBundleError, Archive, NotABundleError
from sealspan.journal.approvals import Time
from sealspan.journal.seal import arrival, span_digests

BUNDLE_VERSION = 1
CONTENTS = "bundle.json"
MAX_JOURNALS = 256
MAX_SPAN_LINE_BYTES = 128 << 20
PROOF_LINE_BYTES = 65

ALWAYS_INCLUDED = frozenset({"origin", "key_rotation", "policy"})
"""The kinds of record that say who could sign and who could approve."""

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]


class _Strict(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Range(_Strict, frozen=True):
    """Every record from `first` up to `stop`, which are those that arrived from `since` up to `until`."""

    first: Count
    stop: Count
    since: Time | None = None
    until: Time | None = None

    @property
    def neighbours(self) -> tuple[int, int]:
        """The records whose arrival times show where the range ends. Their bodies are withheld."""
        return self.first - 1, self.stop


class JournalEntry(_Strict, frozen=True):
    origin: str
    range: Range | None = None


class Contents(_Strict, frozen=True):
    """The exporter's description. Nothing signs it: a verifier checks each range, and repeats the rest as claims."""

    version: int
    selection: str
    journals: Annotated[tuple[JournalEntry, ...], msgspec.Meta(min_length=1, max_length=MAX_JOURNALS)]
    notes: tuple[str, ...] = ()

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Versioned(msgspec.Struct):
    version: int


def read_contents(archive: Archive) -> Contents:
    content = archive.read(CONTENTS)
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) != BUNDLE_VERSION:
            raise NotABundleError(f"it has format version {version}, and this release reads version {BUNDLE_VERSION}")
        contents = msgspec.json.decode(content, type=Contents)
    except ValueError, RecursionError:
        raise AlteredBundleError(f"{CONTENTS} does not describe a bundle") from None
    if len({entry.origin for entry in contents.journals}) != len(contents.journals):
        raise AlteredBundleError(f"{CONTENTS} lists a journal twice")
    return contents


@dataclass(frozen=True)
class Folder:
    """The names of one journal's members."""

    number: int

    def __truediv__(self, member: str) -> str:
        return f"journal-{self.number}/{member}"


CHECKPOINT, RECORDS, RECORDS_PROOF = "checkpoint", "records.jsonl", "records.proof"
SPANS, SPANS_PROOF = "spans.jsonl", "spans.proof"
REQUIRED_MEMBERS = (CHECKPOINT, RECORDS, RECORDS_PROOF, SPANS, SPANS_PROOF)
START, ATTESTATIONS = "start", "attestations.json"
OPTIONAL_MEMBERS = (START, ATTESTATIONS)


class SpanLine(_Strict, frozen=True, gc=False):
    """One span under a seal's leaf: shown with what its digest is made from, or withheld, as the digest alone."""

    flush: Count
    leaf: Count
    received_micros: Count | None = None
    salt: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")] | None = None
    span: msgspec.Raw = msgspec.Raw()
    withheld: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")] | None = None

    def digest(self) -> bytes:
        if self.withheld:
            return bytes.fromhex(self.withheld)
        salt, content_digest = bytes.fromhex(self.salt or ""), sha256(self.span).digest()
        return span_digests([salt], [arrival(self.received_micros or 0)], [content_digest])[0]

    def encode(self) -> bytes:
        if self.withheld:
            return b'{"flush":%d,"leaf":%d,"withheld":"%b"}\n' % (self.flush, self.leaf, self.withheld.encode())
        fields = self.flush, self.leaf, self.received_micros or 0, (self.salt or "").encode(), bytes(self.span)
        return b'{"flush":%d,"leaf":%d,"received_micros":%d,"salt":"%b","span":%b}\n' % fields


_decode_span_line = msgspec.json.Decoder(SpanLine).decode


def parse_span_line(line: bytes) -> SpanLine:
    try:
        if (parsed := _decode_span_line(line)).encode() == line:
            return parsed
    except ValueError, RecursionError:
        pass
    raise AlteredBundleError(f"a line of {SPANS} is not laid out as a span")
