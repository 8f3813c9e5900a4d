import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bieru_jax.encoders import packing


@given(
    st.lists(st.integers(1, 20) | st.integers(1, 512), min_size=1, max_size=80),
    st.integers(1, 4),
    st.booleans(),
)
def test_every_utterance_is_packed_once_and_whole(lengths, devices, training):
    tokens = packing.Tokens(
        1 + np.arange(sum(lengths)), np.array(lengths), np.zeros(len(lengths), bool)
    )
    if training:
        plan = tokens.training_plan(np.random.default_rng(0), ~tokens.cut, 256, devices)
    else:
        plan = tokens.encoding_plan(1024, devices, one_shape=len(lengths) % 3 == 0)
    seen = []
    for (ids, positions, slots, _), utterances in tokens.batches(plan):
        assert len(ids) % devices == 0 and not ids[slots < 0].any()
        for row, slot in np.argwhere(utterances >= 0):
            seen.append(utterances[row, slot])
            count = np.arange(lengths[seen[-1]])
            np.testing.assert_array_equal(
                ids[row, slots[row] == slot], 1 + tokens.starts[seen[-1]] + count
            )
            np.testing.assert_array_equal(positions[row, slots[row] == slot], count)
    assert sorted(seen) == list(range(len(lengths)))


def test_little_of_a_large_input_is_padding():
    lengths = np.random.default_rng(0).integers(4, 40, 3000)
    plan = packing.plan_encoding(lengths, 1024, 1)
    assert sum(rows * width for _, rows, width in plan) < 1.03 * lengths.sum()


def test_a_few_long_utterances_cost_a_large_input_one_more_shape():
    lengths = np.r_[np.random.default_rng(0).integers(4, 40, 20_000), [100] * 60, [200] * 5]
    shapes = {batch[1:] for batch in packing.plan_encoding(lengths, 1024, 1)}
    assert shapes == {(16, 64), (4, 256)}


def test_long_utterances_share_wider_rows():
    lengths = np.random.default_rng(0).integers(66, 100, 300)
    tokens = packing.Tokens(np.zeros(lengths.sum()), lengths, lengths < 0)
    training = tokens.training_plan(np.random.default_rng(0), ~tokens.cut, 512, 1)
    for plan in (tokens.encoding_plan(1024, 1), training):
        assert sum(rows * width for _, rows, width in plan) < 1.2 * lengths.sum()
