import jax
import numpy as np
import pytest

from bieru_jax.encoders.packing import tokenize
from tests.encoders.checkpoints import SENTENCE, SETTINGS, random_encoder

TEXTS = ["", "so cross", SENTENCE, "it is not you"]


def packed(encoder, rows):
    return tokenize(encoder.tokenizer, TEXTS).pack(rows, len(rows), 64).packed


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_vector_depends_on_neither_its_place_in_a_row_nor_the_weights_order(kind):
    encoder = random_encoder(kind)
    alone = jax.jit(encoder.network.apply)(encoder.variables, packed(encoder, [[0], [1], [2], [3]]))
    np.testing.assert_allclose(encoder.encode(TEXTS).vectors, alone[:, 0], atol=1e-4)
    assert np.ptp(alone[:, 0], axis=0).max() > 0.01


@pytest.mark.parametrize("kind", ["mpnet", "modernbert"])
def test_every_parameter_is_trained(kind):
    encoder = random_encoder(kind)

    def loss(params):
        variables, rngs = encoder.frozen | {"params": params}, {"dropout": jax.random.key(0)}
        return encoder.network.apply(variables, packed(encoder, [[1, 2]]), 0.1, rngs=rngs).var()

    gradients = jax.jit(jax.grad(loss))(encoder.variables["params"])
    assert all(0 < abs(leaf).max() < np.inf for leaf in jax.tree.leaves(gradients))


@pytest.mark.parametrize(("kind", "drops"), [("mpnet", True), ("modernbert", False)])
def test_only_a_family_that_was_pretrained_with_dropout_gets_any(kind, drops):
    encoder = random_encoder(kind)
    apply = jax.jit(encoder.network.apply, static_argnums=2)
    inputs, rngs = (encoder.variables, packed(encoder, [[1, 2]])), {"dropout": jax.random.key(0)}
    assert np.allclose(apply(*inputs, 0.1, rngs=rngs), apply(*inputs, 0.0)) != drops
