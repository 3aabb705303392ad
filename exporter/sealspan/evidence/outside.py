"""What witnesses and timestamp authorities have signed about a journal: gathering it, and checking it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from sealspan.errors import CheckFailedError
from sealspan.evidence.verdict import Verdict
from sealspan.journal import merkle
from sealspan.journal.audit import RewrittenError
from sealspan.journal.chain import DamageError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.housekeeping import History
from sealspan.journal.note import UnknownSignerError, Verifier
from sealspan.journal.reader import JournalReader, PrunedError
from sealspan.journal.witness.cosignature import cosigned_at
from sealspan.journal.witness.files import Trouble, WitnessedFiles, read_checkpoint, read_trouble
from sealspan.journal.witness.policy import Quorum, Reach
from sealspan.layout import Layout

if TYPE_CHECKING:
    from sealspan.journal.witness.timestamp import Authorities

_PROOFS_PER_READER = 256  # A reader keeps the leaves that it has loaded, and a year gives thousands of timestamps.


@dataclass(frozen=True)
class OutsideTrust:
    """Whose word the person verifying takes."""

    quorum: Quorum | None = None
    since: datetime | None = None
    """Older cosignatures do not count."""
    authorities: Authorities | None = None
    logs: Sequence[Verifier] = ()
    """If any, the journal must have one of these keys."""


class Attestation(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A checkpoint with a cosignature or a timestamp. Nothing in it is trusted until it is checked."""

    checkpoint: str
    proof: list[bytes]
    """The consistency proof between this checkpoint and the one being verified, from the smaller to the larger."""
    timestamp: bytes | None = None


Tied = Sequence[tuple[Checkpoint, bytes | None]]
"""Checkpoints known to be of the history being verified, each with its timestamp."""


def gather(layout: Layout, head: Checkpoint, covering: int | None = None) -> list[Attestation]:
    """Each witness's newest cosignature, and every timestamp, or only the first and the last over record `covering`."""
    files = WitnessedFiles(layout.witnessed)
    tokens = files.token_paths()
    if covering is not None:
        # The first proves the most. The last is from the authority in use, whose certificate a verifier can get.
        tokens = sorted({*[path for path in tokens if int(path.stem) > covering][:1], *tokens[-1:]})
    found: list[tuple[Checkpoint, bytes | None]] = [(read_checkpoint(path), None) for path in files.cosigned_paths()]
    found += [(read_checkpoint(path.with_suffix(".checkpoint")), path.read_bytes()) for path in tokens]
    attestations = []
    for number, (checkpoint, token) in enumerate(found):
        # Opened after the files were read: beside a live writer they may cover more than `head`, but not than this.
        if not number % _PROOFS_PER_READER:
            journal = JournalReader(layout.journal)
        if checkpoint.size > journal.size:
            reason = f"it is missing: outsiders have signed for {checkpoint.size} records, so the journal was cut short"
            raise DamageError(journal.size, reason)
        try:
            proof = journal.prove_consistency(*sorted((checkpoint.size, head.size)))
        except PrunedError:
            continue
        attestations.append(Attestation(str(checkpoint), proof, token))
    return attestations


def check_store_outside(
    layout: Layout, head: Checkpoint, history: History, trust: OutsideTrust, verdict: Verdict
) -> None:
    """`check_outside` on a store's own material, and what its writer has noted about outages."""
    troubles: list[Trouble] = list(filter(None, map(read_trouble, WitnessedFiles(layout.witnessed).trouble_paths())))
    if troubles:
        verdict.details["publishing"] = "; ".join(
            f"{trouble.destination} {'in conflict' if trouble.conflict else 'failing'} since {trouble.since}"
            for trouble in troubles
        )
    # Without an authority to check them against, the newest timestamp stands for all.
    check_outside(gather(layout, head, None if trust.authorities else head.size), head, history, trust, verdict)
    if trust.quorum and (conflict := next((trouble for trouble in troubles if trouble.conflict), None)):
        raise CheckFailedError(f"the writer has noted a conflict with {conflict.destination}: {conflict.cause}")


def check_outside(
    attestations: Sequence[Attestation], head: Checkpoint, history: History, trust: OutsideTrust, verdict: Verdict
) -> dict[str, int]:
    """Add the verdict's lines on outsiders, or raise. Pure. `head` and `history` must already be verified.

    Return how many records each kind of outsider that was asked for has signed.
    """
    signed = {}
    if trust.logs and not any(key in trust.logs for _, key in history.keys):
        raise UnknownSignerError("none of this journal's keys is a log in the witness policy")
    tied = [(_tie(attestation, head, history), attestation.timestamp) for attestation in attestations]
    if trust.quorum:
        signed["witnesses"] = _check_witnesses(tied, head, trust.quorum, trust.since, verdict)
    elif any(len(checkpoint.note.signatures) > 1 for checkpoint, _ in tied):
        verdict.details["witnesses"] = "not checked: there are cosignatures, so give the keys with --witness"
    if trust.authorities:
        signed["timestamps"] = _check_timestamps(tied, head, trust.authorities, verdict)
    elif any(token is not None for _, token in tied):
        verdict.details["timestamps"] = "not checked: there are some, so name the authority with --timestamp-cert"
    return signed


def _tie(attestation: Attestation, head: Checkpoint, history: History) -> Checkpoint:
    checkpoint = Checkpoint.parse(attestation.checkpoint)
    # Past `head` the key may be one that `history` has not met. The proof alone then ties the two.
    if (
        checkpoint.size <= head.size
        or checkpoint.origin != head.origin
        or any(checkpoint.note.signatures_by(history.key))
    ):
        history.check_signature(checkpoint)
    older, newer = sorted((checkpoint, head), key=lambda each: each.size)
    try:
        merkle.check_consistency(older.size, older.root, newer.size, newer.root, attestation.proof)
    except merkle.BadProofError:
        raise RewrittenError(
            f"the checkpoint of {checkpoint.size} records that outsiders signed is not of this history"
        ) from None
    return checkpoint


def _check_witnesses(tied: Tied, head: Checkpoint, quorum: Quorum, since: datetime | None, verdict: Verdict) -> int:
    verdict.details["witnesses"] = "quorum not met"
    cosigned: dict[Verifier, Reach] = {}
    for number, witness in enumerate(quorum.witnesses(), 1):
        line = "has cosigned nothing of this history"
        if reach := max(_reaches(tied, head, witness), default=None):
            line = f"up to record {reach.size - 1}, at {_shown(reach.time)}"
            if since and reach.time < since:
                line += ", which is too old to count"
            else:
                cosigned[witness] = reach
        verdict.details[f"witness_{number}"] = f"{witness.name}, {line}"
    if not (reach := quorum.reach(cosigned)):
        raise CheckFailedError("too few of the witnesses have cosigned this history to meet the quorum")
    verdict.details["witnesses"] = f"quorum met up to record {reach.size - 1}, as of {_shown(reach.time)}" + (
        f"; the {head.size - reach.size} newer records rest on the writer's key alone" if reach.size < head.size else ""
    )
    if verdict.completeness.startswith("not checked: without --checkpoint"):
        verdict.completeness = (
            f"checked against witnesses, up to record {reach.size - 1}: "
            f"removal of records written after {_shown(reach.time)} does not show"
        )
    return reach.size


def _reaches(tied: Tied, head: Checkpoint, witness: Verifier) -> Iterator[Reach]:
    for checkpoint, _ in tied:
        if time := cosigned_at(checkpoint.note, witness):
            yield Reach(min(checkpoint.size, head.size), time)


def _check_timestamps(tied: Tied, head: Checkpoint, authorities: Authorities, verdict: Verdict) -> int:
    from sealspan.journal.witness.timestamp import ForeignAuthorityError  # Needs an extra.

    verdict.details["timestamps"] = "not valid"
    stamps, foreign = [], 0
    for checkpoint, token in tied:
        try:
            if token is not None:
                time = authorities.stamped_at(token, str(checkpoint).encode())
                stamps.append(Reach(min(checkpoint.size, head.size), time))
        except ForeignAuthorityError:
            foreign += 1
    if not stamps:
        raise CheckFailedError(
            "no timestamp is from the pinned authority" + (f": {foreign} are from another" if foreign else "")
        )
    ends = sorted({min(stamps), max(stamps)})
    verdict.details["timestamps"] = (
        f"{len(stamps)} valid; "
        + ", ".join(f"up to record {stamp.size - 1} existed by {_shown(stamp.time)}" for stamp in ends)
        + (f"; {foreign} from other authorities do not count" if foreign else "")
    )
    return max(stamps).size


def _shown(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"
