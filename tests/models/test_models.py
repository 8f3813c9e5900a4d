import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bieru_jax.models import MODELS, UtteranceClassifier
from tests.models import oracles
from tests.models.cases import CASES, TURNS, batch, built, random_like


@pytest.fixture(autouse=True)
def strict_ranks():
    with jax.numpy_rank_promotion("raise"):
        yield


def expected(model, variables, features, mask, speakers):
    out = np.zeros((*mask.shape, model.num_outputs))
    for i, n in enumerate(mask.sum(1)):
        turns = features[i, :n].astype(np.float64)
        out[i, :n] = oracles.outputs(model, variables["params"], turns, speakers[i, :n])
    return out


@pytest.mark.parametrize(
    ("name", "lengths"),  # one dialogue's gradient takes another kind of product
    [*((name, [TURNS, 1, 4]) for name in CASES), ("global", [7]), ("dialogue-rnn", [7])],
)
def test_gradients_match_the_oracle_and_reach_every_parameter(name, lengths):
    model, variables, _ = built(name)
    features, mask, speakers = batch(lengths)
    weights = np.random.default_rng(2).normal(size=(*mask.shape, model.num_outputs))
    loss = lambda v, x: (model.apply(v, x, mask, speakers) * weights).sum()  # noqa: E731
    gradients = jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1)))(variables, features))

    leaves, tree = jax.tree.flatten((variables, features.astype(np.float64)))
    for i, gradient in enumerate(gradients):
        direction = random_like(leaves[i], i)

        def moved(step, i=i, direction=direction):
            v, x = tree.unflatten([*leaves[:i], leaves[i] + step * direction, *leaves[i + 1 :]])
            return (expected(model, v, x, mask, speakers) * weights).sum()

        slope = (moved(1e-6) - moved(-1e-6)) / 2e-6
        assert np.abs(gradient).max() > 0
        assert (gradient * direction).sum() == pytest.approx(slope, rel=2e-3, abs=2e-4)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=12)
@given(lengths=st.lists(st.integers(0, TURNS), min_size=3, max_size=3), seed=st.integers(0, 99))
def test_each_dialogue_in_a_padded_batch_matches_the_oracle_run_on_it_alone(name, lengths, seed):
    model, variables, apply = built(name)
    features, mask, speakers = batch(lengths, seed)
    actual, real = np.asarray(apply(variables, features, mask, speakers)), mask.any(1)
    wanted = expected(model, variables, features[real], mask[real], speakers[real])
    np.testing.assert_allclose(actual[real], wanted, rtol=2e-4, atol=1e-4)
    assert not actual[~mask].any()
    np.testing.assert_array_equal(apply(variables, features, mask, 700 - 31 * speakers), actual)


def packed(arrays, lengths, gap):
    """Each array's dialogues end to end in one row, with `gap` turns of its padding between."""
    row = np.concatenate([np.full(n + gap, i) for i, n in enumerate(lengths)])
    turn = np.concatenate([np.arange(n + gap) for n in lengths])
    spare = len(lengths) * (TURNS + gap) - len(row)
    row, turn = np.pad(row, (0, spare)), np.pad(turn, (0, spare), constant_values=-1)
    return [np.asarray(array)[row, turn][None] for array in arrays]


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=8)
@given(lengths=st.lists(st.integers(1, TURNS), min_size=3, max_size=3), seed=st.integers(0, 99))
def test_dialogues_that_share_a_row_match_the_oracle_and_do_not_touch(name, lengths, seed):
    model, variables, apply = built(name)
    inputs = batch(lengths, seed, TURNS + 4)
    wanted = expected(model, variables, *inputs)
    features, mask, speakers, wanted = packed([*inputs, wanted], lengths, model.packing_gap)
    actual = np.asarray(apply(variables, features, mask, speakers))
    np.testing.assert_allclose(actual, wanted, rtol=2e-4, atol=1e-4)

    middle = lengths[0] + model.packing_gap + np.arange(lengths[1])
    features[0, middle] *= -100
    changed = np.asarray(apply(variables, features, mask, speakers))
    np.testing.assert_array_equal(np.delete(changed, middle, 1), np.delete(actual, middle, 1))


@pytest.mark.parametrize(
    "name", ["local", "global-regression", "two-pass", "dialogue-rnn", "dialogue-gcn"]
)
def test_sharing_a_row_changes_no_gradient(name):
    model, variables, _ = built(name)
    lengths = [TURNS, 1, 4]
    inputs = batch(lengths, turns=TURNS + 4)
    gradient = jax.jit(jax.grad(lambda v, *inputs: (model.apply(v, *inputs) ** 2).sum()))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3),
        gradient(variables, *packed(inputs, lengths, model.packing_gap)),
        gradient(variables, *inputs),
    )


@pytest.mark.parametrize("name", ["local", "global", "bc-lstm-att", "dialogue-rnn", "dialogue-gcn"])
def test_a_lone_unpadded_turn_gives_what_it_gives_in_a_batch(name):
    _, variables, apply = built(name)
    inputs = batch([1, TURNS, 4])
    alone = apply(variables, *(a[:1, :1] for a in inputs))
    np.testing.assert_allclose(alone[0, 0], apply(variables, *inputs)[0, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "width", "classes", "count"),
    [
        ("bieru-lc", 100, 6, 522_336),
        ("bieru-gc", 100, 6, 522_336),
        ("bieru-lc", 600, 7, 582_741),
        ("dialogue-rnn", 100, 6, 986_406 - 2_400),  # the reference's GRUs have two biases each
    ],
)
def test_parameter_counts(name, width, classes, count):
    inputs = jnp.zeros((1, 2, width)), jnp.ones((1, 2)), jnp.zeros((1, 2), int)
    shapes = jax.eval_shape(MODELS[name](classes).init, jax.random.key(0), *inputs)
    assert sum(a.size for a in jax.tree.leaves(shapes)) == count


def test_global_relu_stays_finite_over_ten_thousand_turns():
    _, variables, apply = built("global-regression")
    variables = jax.tree.map(lambda a: 3 * np.abs(a), variables)
    features, mask, _ = batch([10_000], turns=10_000)
    assert np.isfinite(apply(variables, np.abs(features), mask)).all()


@pytest.mark.parametrize("name", ["dialogue-rnn", "dialogue-gcn"])
def test_twelve_speakers_and_two_thousand_turns(name):
    model, variables, apply = built(name)
    inputs = batch([2000], turns=2000)
    np.testing.assert_allclose(
        apply(variables, *inputs), expected(model, variables, *inputs), atol=1e-3
    )
    with pytest.raises(ValueError, match="needs speakers"):
        model.apply(variables, *inputs[:2])


def test_dropout_keeps_its_rate_and_ignores_padding():
    model = UtteranceClassifier(1, dropout=0.8)
    variables = {"params": {"head": {"kernel": jnp.ones((100, 1)), "bias": jnp.zeros(1)}}}

    def dropped(rows, turns, seed):
        inputs = jnp.ones((rows, turns, 100)), jnp.ones((rows, turns))
        rngs = {"dropout": jax.random.key(seed)}
        sown = model.apply(variables, *inputs, train=True, rngs=rngs, mutable="intermediates")[1]
        return np.asarray(sown["intermediates"]["emotion"][0])

    values = dropped(20, 50, 0)
    assert (values == 0).mean() == pytest.approx(0.8, abs=0.005)
    assert values.mean() == pytest.approx(1, abs=0.03)
    for other in (dropped(20, 50, 1), *(np.roll(values, 1, axis) for axis in range(3))):
        assert abs(np.corrcoef(values.ravel(), other.ravel())[0, 1]) < 0.015
    np.testing.assert_array_equal(dropped(3, 7, 0), values[:3, :7])


def test_models_work_under_vmap_and_grad():
    model, variables, _ = built("global")
    features, mask, _ = batch([TURNS, 1, 4])
    gradient = jax.grad(lambda v, x, m: model.apply(v, x, m).sum())
    each = jax.jit(jax.vmap(gradient, (None, 0, 0)))(variables, features[:, None], mask[:, None])
    whole = jax.jit(gradient)(variables, features, mask)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a.sum(0), b, atol=1e-4), each, whole)


@pytest.mark.parametrize("name", MODELS)
def test_width_sets_every_hidden_size(name):
    inputs = jnp.zeros((1, 2, 3)), jnp.ones((1, 2)), jnp.zeros((1, 2), int)
    shapes = jax.eval_shape(MODELS[name](2, width=4).init, jax.random.key(0), *inputs)
    sizes = {size for weight in jax.tree.leaves(shapes) for size in weight.shape}
    assert 4 in sizes
    assert max(sizes) <= 40  # the GNTB's factors, at rank 10
