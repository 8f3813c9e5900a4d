from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bieru_jax.data import batching
from bieru_jax.data.training_batches import MOST_TURNS, TrainingBatches

lengths = st.lists(st.integers(1, 30) | st.integers(1, 20_000), min_size=1, max_size=40).map(
    np.array
)


def check_cover(grids, sizes, gap=None):
    """Each dialogue comes once, whole and in order: alone in its row, or `gap` from the next."""
    starts, seen = np.cumsum(sizes) - sizes, []
    for row in (row for grid in grids for row in grid):
        at = 0
        while at < len(row) and row[at] >= 0:
            dialogue = int(np.searchsorted(starts, row[at]))
            end = at + sizes[dialogue]
            np.testing.assert_array_equal(row[at:end], starts[dialogue] + np.arange(end - at))
            seen.append(dialogue)
            at = len(row) if gap is None else end + gap
            assert (row[end:at] == -1).all()
        assert (row[at:] == -1).all()
    assert sorted(seen) == list(range(len(sizes)))


def plan_for(sizes, *arguments, **options):
    return TrainingBatches(np.cumsum(sizes) - sizes, sizes, *arguments, **options)


gaps = st.none() | st.integers(0, 3)


@given(lengths, st.integers(1, 64), st.integers(1, 4), gaps)
def test_training_batches_cover_the_data_in_the_announced_shapes(sizes, batch_size, devices, gap):
    plan = plan_for(sizes, batch_size, devices, gap=gap)
    grids = plan.epoch(np.random.default_rng(0))
    check_cover(grids, sizes, gap if batch_size > 1 else None)
    assert {grid.shape for grid in grids} <= set(plan.shapes())
    alone = plan_for(sizes, batch_size, gap=gap).epoch(np.random.default_rng(0))
    for grid, single in zip(grids, alone, strict=True):
        assert len(grid) % devices == 0 and len(single) <= batch_size
        assert single.size <= max(2 * MOST_TURNS, single.shape[1]) and single.max() >= 0
        np.testing.assert_array_equal(grid[: len(single)], single)


@given(lengths, lengths, st.integers(1, 64), gaps)
def test_a_part_of_the_data_uses_the_shapes_of_the_whole(part, rest, batch_size, gap):
    whole = np.concatenate([part, rest])
    grids = plan_for(part, batch_size, like=whole, gap=gap).epoch(np.random.default_rng(0))
    check_cover(grids, part, gap)
    assert {grid.shape for grid in grids} <= set(plan_for(whole, batch_size, gap=gap).shapes())


@pytest.mark.parametrize("batch_size", [4, 10, 30, 100])
def test_packing_gives_one_full_shape_and_the_steps_that_were_asked_for(batch_size):
    sizes = np.random.default_rng(0).integers(1, 40, 600)
    plan = plan_for(sizes, batch_size, gap=1)
    first, second = (plan.epoch(np.random.default_rng(seed)) for seed in (0, 1))
    assert len(plan.shapes()) == 1
    assert len(first) == pytest.approx(len(sizes) / batch_size, rel=0.02)
    assert sum(grid.size for grid in first) < 1.15 * sizes.sum()
    assert not {grid.tobytes() for grid in first} & {grid.tobytes() for grid in second}


def test_one_long_dialogue_does_not_lengthen_the_packed_rows():
    assert plan_for(np.array([5000] + [10] * 3000), 30, gap=1).shapes() == [(30, 10), (1, 5000)]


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
