"""What a verification found. It claims only what was checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sealspan.errors import CheckFailedError
from sealspan.journal.approvals import ApprovalChecker
from sealspan.journal.chain import DamageError

NOT_CHECKED = "not checked"


@dataclass
class Verdict:
    records_checked: int = 0
    first_sequence: int | None = None
    last_sequence: int | None = None
    chain: str = NOT_CHECKED
    signature: str = NOT_CHECKED
    key: str = NOT_CHECKED
    completeness: str = NOT_CHECKED
    details: dict[str, str] = field(default_factory=dict)
    """Further lines, in the order that they are printed."""
    failure: CheckFailedError | None = None
    undecided: str | None = None
    """Why a check that the caller asked for could not be made, though nothing failed."""
    parts: list[Verdict] = field(default_factory=list)
    """One for each journal, where there are several."""

    @classmethod
    def of_parts(cls, parts: list[Verdict]) -> Verdict:
        if len(parts) == 1:
            return parts[0]

        def worst(name: str) -> str:
            return next((value for part in parts if (value := getattr(part, name)) != "valid"), "valid")

        by_journal = f"see each of the {len(parts)} journals"
        return cls(
            records_checked=sum(part.records_checked for part in parts),
            chain=worst("chain"),
            signature=worst("signature"),
            key=by_journal,
            completeness=by_journal,
            failure=next((part.failure for part in parts if part.failure), None),
            undecided=next((part.undecided for part in parts if part.undecided), None),
            parts=parts,
        )

    @property
    def result(self) -> str:
        return "FAILED" if self.failure else "INCONCLUSIVE" if self.undecided else "verified"

    def note_approvals(self, approvals: ApprovalChecker) -> None:
        if approvals.decisions_verified or approvals.unchecked:
            counts = f"{approvals.decisions_verified} signed decisions valid, {approvals.sends_matched} sends matched"
            if approvals.unchecked:
                counts += f", {len(approvals.unchecked)} unchecked: they cite records that are erased or absent"
            self.details["approvals"] = counts

    def fields(self) -> Iterator[tuple[str, str | int | None]]:
        for name in ("records_checked", "first_sequence", "last_sequence", "chain", "signature"):
            yield name, getattr(self, name)
        if isinstance(self.failure, DamageError):
            yield "first_bad_sequence", self.failure.seq
            if self.failure.expected_previous:
                yield "expected_previous_hash", self.failure.expected_previous
                yield "observed_previous_hash", self.failure.observed_previous
        yield "key", self.key
        yield "completeness", self.completeness
        yield from self.details.items()
        if problem := self.failure or self.undecided:
            yield "problem", str(problem)
        yield "result", self.result
