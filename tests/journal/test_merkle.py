import json
from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealspan.journal import merkle
from sealspan.journal.merkle import BLOCK_SIZE, BadProofError, Frontier
from tests.support.tools import vectors

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(3 * BLOCK_SIZE)]
SUBTREE = merkle.subtrees_of(LEAVES)
SMALL_SIZES = range(1, 34)


def by_definition(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = max(2**power for power in range(len(leaves).bit_length()) if 2**power < len(leaves))
    return sha256(b"\x01" + by_definition(leaves[:split]) + by_definition(leaves[split:])).digest()


def flipped(node):
    return bytes([node[0] ^ 1]) + node[1:]


def spoilt(proof):
    for position, node in enumerate(proof):
        for replacement in ([flipped(node)], [], [node, node], [node[:-1]]):
            yield [*proof[:position], *replacement, *proof[position + 1 :]]
    yield [*proof, LEAVES[0]]


def passes(check, *arguments):
    try:
        check(*arguments)
    except BadProofError:
        return False
    return True


def load(name):
    return json.loads((vectors("merkle") / name).read_bytes())


def test_roots_match_the_vectors():
    tree = load("tree8.json")
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in tree["leaves_hex"]]
    assert [merkle.root_of(leaves[:size]).hex() for size in range(9)] == tree["root_hex_by_size"]


def test_inclusion_vectors():
    cases = load("inclusion.json")
    for case in cases:
        proof = [b64decode(node) for node in case["proof"] or ()]
        leaf, root = b64decode(case["leafHash"] or ""), b64decode(case["root"] or "")
        valid = passes(merkle.check_inclusion, leaf, case["leafIdx"], case["treeSize"], proof, root)
        assert valid != case["wantErr"], case["case"]
    assert len(cases) == 98


def test_consistency_vectors():
    cases = load("consistency.json")
    for case in cases:
        proof = [b64decode(node) for node in case["proof"] or ()]
        old_root, root = b64decode(case["root1"] or ""), b64decode(case["root2"] or "")
        # The witness protocol lets every tree extend the empty one, which these vectors do not.
        from_empty = (case["size1"], old_root, proof) == (0, merkle.EMPTY_ROOT, []) and case["size2"] > 0
        valid = passes(merkle.check_consistency, case["size1"], old_root, case["size2"], root, proof)
        assert valid == (from_empty or not case["wantErr"]), case["case"]
    assert len(cases) == 98


@pytest.mark.parametrize("size", SMALL_SIZES)
def test_each_inclusion_proof_passes_and_no_change_to_it_does(size):
    root = by_definition(LEAVES[:size])
    for index, leaf in enumerate(LEAVES[:size]):
        proof = merkle.prove_inclusion(index, size, SUBTREE)
        merkle.check_inclusion(leaf, index, size, proof, root)
        wrong = [(leaf, index, size, other, root) for other in spoilt(proof)]
        wrong += [(leaf, other, size, proof, root) for other in range(-1, size + 1) if other != index]
        wrong += [(flipped(leaf), index, size, proof, root), (leaf, index, size, proof, flipped(root))]
        assert not any(passes(merkle.check_inclusion, *arguments) for arguments in wrong)


@pytest.mark.parametrize("size", SMALL_SIZES)
def test_each_consistency_proof_passes_and_no_change_to_it_does(size):
    root = by_definition(LEAVES[:size])
    for old_size in range(1, size + 1):
        old_root, proof = by_definition(LEAVES[:old_size]), merkle.prove_consistency(old_size, size, SUBTREE)
        merkle.check_consistency(old_size, old_root, size, root, proof)
        wrong = [(old_size, old_root, size, root, other) for other in spoilt(proof)]
        wrong += [(other, old_root, size, root, proof) for other in range(size + 2) if other != old_size]
        wrong += [(old_size, flipped(old_root), size, root, proof), (old_size, old_root, size, flipped(root), proof)]
        assert not any(passes(merkle.check_consistency, *arguments) for arguments in wrong)


@given(st.lists(st.integers(0, len(LEAVES)), min_size=1, max_size=6))
def test_a_frontier_gives_the_same_roots_however_the_leaves_arrive(stops):
    frontier, blocks = Frontier(), []
    for stop in sorted(stops):
        blocks += frontier.extend(LEAVES[frontier.size : stop])
        assert frontier.root() == (SUBTREE(0, stop) if stop else merkle.EMPTY_ROOT)
    assert blocks == [SUBTREE(n * BLOCK_SIZE, (n + 1) * BLOCK_SIZE) for n in range(frontier.size // BLOCK_SIZE)]


def test_a_frontier_needs_one_peak_for_each_complete_subtree():
    with pytest.raises(BadProofError, match="2 complete subtrees"):
        Frontier(3, LEAVES[:1])
