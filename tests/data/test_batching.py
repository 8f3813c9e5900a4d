from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bieru_jax.data import batching

lengths = st.lists(st.integers(1, 30) | st.integers(1, 20_000), min_size=1, max_size=40).map(
    np.array
)


def check_cover(grids, sizes):
    """Each dialogue is one row, once, whole and in order, with padding after it."""
    starts, seen = np.cumsum(sizes) - sizes, []
    for row in (row for grid in grids for row in grid if row.max() >= 0):
        dialogue = int(np.searchsorted(starts, row[0]))
        np.testing.assert_array_equal(
            row[: sizes[dialogue]], starts[dialogue] + np.arange(sizes[dialogue])
        )
        assert (row[sizes[dialogue] :] == -1).all()
        seen.append(dialogue)
    assert sorted(seen) == list(range(len(sizes)))


@given(lengths, st.integers(1, 64), st.integers(1, 4))
def test_training_batches_cover_the_data_in_the_announced_shapes(sizes, batch_size, devices):
    starts = np.cumsum(sizes) - sizes
    plan = batching.TrainingBatches(starts, sizes, batch_size, devices)
    grids = plan.epoch(np.random.default_rng(0))
    check_cover(grids, sizes)
    assert {grid.shape for grid in grids} <= set(plan.shapes())
    alone = batching.TrainingBatches(starts, sizes, batch_size).epoch(np.random.default_rng(0))
    for grid, single in zip(grids, alone, strict=True):
        assert len(grid) % devices == 0 and len(single) <= batch_size
        assert single.size <= max(batching.MOST_TURNS, single.shape[1])
        np.testing.assert_array_equal(grid[: len(single)], single)


@given(lengths, st.integers(1, 4))
def test_labelling_grids_cover_the_data(sizes, devices):
    shapes = batching.labelling_shapes(sizes, 1024, devices)
    check_cover(batching.labelling_grids(np.cumsum(sizes) - sizes, sizes, shapes), sizes)
    assert all(rows % devices == 0 for rows, _ in shapes)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8).map(np.array), st.integers(0, 80))
def test_padded_lengths_are_the_cheapest(sizes, shape_cost):
    def cost(turns):
        return np.array(turns)[np.searchsorted(turns, sizes)].sum() + shape_cost * len(turns)

    *shorter, longest = np.unique(sizes)
    choices = [(*c, longest) for n in range(len(shorter) + 1) for c in combinations(shorter, n)]
    assert cost(batching.padded_lengths(sizes, shape_cost)) == min(map(cost, choices))


def test_one_long_dialogue_does_not_pad_the_short_ones():
    sizes = np.array([100_000] + [10] * 5000)
    grids = batching.labelling_grids(
        np.cumsum(sizes) - sizes, sizes, batching.labelling_shapes(sizes, 1024, 1)
    )
    assert sum(grid.size for grid in grids) < 2 * sizes.sum()
