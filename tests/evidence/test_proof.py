from itertools import combinations

import pytest

from sealspan.evidence.bundle.proof import ProvenTree, check_used_up, gap_nodes, prove
from sealspan.journal.merkle import BadProofError, leaf_hash, root_of, subtrees_of

LEAVES = [leaf_hash(b"%d" % number) for number in range(1000)]


def rebuilt(size, placed, proof):
    lines = iter(proof)
    tree = ProvenTree(size, lines)
    for index, leaf in placed:
        tree.add(index, leaf)
    root = tree.finish()
    check_used_up(lines)
    return root


def test_the_documented_example():
    assert [*gap_nodes(0, 2), *gap_nodes(4, 7)] == [(0, 1), (4, 1), (6, 0)]


@pytest.mark.parametrize("size", range(1, 10))
def test_every_subset_of_a_small_tree(size):
    for chosen in (subset for count in range(size + 1) for subset in combinations(range(size), count)):
        proof = prove(chosen, size, subtrees_of(LEAVES))
        assert rebuilt(size, [(index, LEAVES[index]) for index in chosen], proof) == root_of(LEAVES[:size])


def test_a_long_run_needs_few_hashes():
    proof = list(prove(range(3, 900), 1000, subtrees_of(LEAVES)))
    assert len(proof) < 12
    assert rebuilt(1000, list(enumerate(LEAVES))[3:900], proof) == root_of(LEAVES)


def test_a_leaf_proves_at_its_own_place_alone():
    proof, accepted = list(prove([5], 13, subtrees_of(LEAVES))), []
    for index in range(15):
        try:
            accepted += [index] * (rebuilt(13, [(index, LEAVES[5])], proof) == root_of(LEAVES[:13]))
        except BadProofError:
            continue
    assert accepted == [5]
