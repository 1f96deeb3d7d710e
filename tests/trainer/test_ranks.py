"""How a step's work is shared among trainer ranks."""

from hypothesis import given
from hypothesis import strategies as st

from diagtree.trainer.packing import split_tree
from diagtree.trainer.ranks import balanced
from helpers import random_tree


@given(st.lists(st.integers(0, 999), min_size=1, max_size=12), st.integers(1, 5))
def test_ranks_get_each_piece_of_a_tree_once_and_differ_by_at_most_one(seeds, ranks):
    pieces = [piece for seed in seeds for piece in split_tree(random_tree(seed), 60)]
    shares = balanced(pieces, ranks)
    loads = [[piece.tokens for piece in share] for share in shares]
    heaviest = max(loads, key=sum)
    assert sorted(id(piece) for share in shares for piece in share) == sorted(map(id, pieces))
    assert sum(heaviest) - min(map(sum, loads)) <= min(heaviest)
