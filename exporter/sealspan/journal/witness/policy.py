"""Which witnesses are trusted, and how many of them must agree (c2sp.org/tlog-policy). Pure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sealspan.errors import SealspanError
from sealspan.journal.note import Verifier
from sealspan.journal.witness.cosignature import witness_key

MAX_POLICY_LINES = 200


class PolicyError(SealspanError):
    pass


class Reach(NamedTuple):
    """How much of a history has been cosigned, and when."""

    size: int
    time: datetime


@dataclass(frozen=True)
class Quorum:
    needed: int
    members: Sequence[Verifier | Quorum]

    def __post_init__(self) -> None:
        if not 1 <= self.needed <= len(self.members):
            raise PolicyError(f"a quorum of {self.needed} cannot be drawn from {len(self.members)} witnesses or groups")
        # A cosignature does not cover its key's name, so one key under two names would count twice.
        public_keys = [witness_key(witness).public_key for witness in self.witnesses()]
        if len(set(public_keys)) < len(public_keys):
            raise PolicyError("the same witness key is given twice")

    def witnesses(self) -> Iterator[Verifier]:
        for member in self.members:
            yield from member.witnesses() if isinstance(member, Quorum) else [member]

    def reach(self, cosigned: Mapping[Verifier, Reach]) -> Reach | None:
        """The size that enough members have each reached, and the oldest of the cosignatures that it rests on."""
        reaches = (m.reach(cosigned) if isinstance(m, Quorum) else cosigned.get(m) for m in self.members)
        best = sorted(filter(None, reaches), reverse=True)[: self.needed]
        if len(best) < self.needed:
            return None
        return Reach(best[-1].size, min(reach.time for reach in best))


class Policy(NamedTuple):
    logs: list[Verifier]
    quorum: Quorum | None


def parse_policy(text: str) -> Policy:
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, words) for number, words in lines if words and not words[0].startswith("#")]
    if len(lines) > MAX_POLICY_LINES:
        raise PolicyError(f"a policy has at most {MAX_POLICY_LINES} lines besides comments")
    logs: list[Verifier] = []
    named: dict[str, Verifier | Quorum] = {}
    quorums: list[Quorum | None] = []
    for number, words in lines:
        try:
            match words:
                case ["log", key] | ["log", key, _]:
                    logs.append(Verifier.parse(key))
                case ["witness" | "group", name, *_] if name in named or name == "none":
                    raise PolicyError(f"the name {name!r} is taken")
                case ["witness", name, key] | ["witness", name, key, _]:
                    named[name] = witness_key(Verifier.parse(key))
                case ["group", name, needed, *members]:
                    named[name] = Quorum(_threshold(needed, len(members)), [_defined(m, named) for m in members])
                case ["quorum", name]:
                    quorums.append(None if name == "none" else Quorum(1, [_defined(name, named)]))
                case _:
                    raise PolicyError("write `log KEY`, `witness NAME KEY`, `group NAME N MEMBER...` or `quorum NAME`")
        except SealspanError as error:
            raise PolicyError(f"line {number}: {error}") from None
    if len(quorums) != 1:
        raise PolicyError("a policy has exactly one quorum line")
    return Policy(logs, quorums[0])


def _threshold(word: str, members: int) -> int:
    if word.isascii() and word.isdigit() and len(word) < 10:
        return int(word)
    if word not in ("any", "all"):
        raise PolicyError("a group's threshold is a number, `any` or `all`")
    return 1 if word == "any" else members


def _defined(name: str, named: Mapping[str, Verifier | Quorum]) -> Verifier | Quorum:
    if name not in named:
        raise PolicyError(f"{name!r} is not defined on an earlier line")
    return named[name]
