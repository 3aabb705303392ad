import pytest

from sealspan.journal import merkle
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.note import Signer
from sealspan.journal.witness.tree import Tree

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(5)]


def test_damage_on_our_own_disk_is_not_taken_for_a_fork():
    signer, sound = Signer.generate("log.example"), merkle.subtrees_of(LEAVES)
    head, earlier = (Checkpoint.sign(size, sound(0, size), signer) for size in (5, 3))
    Tree(head, sound).check_extends(earlier)
    with pytest.raises(merkle.BadProofError):
        Tree(head, merkle.subtrees_of(LEAVES[::-1])).check_extends(earlier)
