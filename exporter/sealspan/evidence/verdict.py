"""What a verification found. It claims only what was checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sealspan.errors import CheckFailedError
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
        if self.failure:
            yield "problem", str(self.failure)
        yield "result", "FAILED" if self.failure else "verified"
