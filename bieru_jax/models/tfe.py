"""The two-channel feature extractor: e_t = LSTM(p_t) ⊕ CNN(p_t) (eqs. 4-6)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from bieru_jax.models.cells import LSTM
from bieru_jax.models.layers import product, uniform
from bieru_jax.models.recurrence import Arrays

KERNEL, STRIDE, PADDING = 5, 2, 4


def _as_banded_matrix(kernel: Array, width: int) -> Array:
    """One filter sliding along the feature axis is a small product, far quicker than a conv."""
    outputs = (width + 2 * PADDING - KERNEL) // STRIDE + 1
    tap = jnp.arange(width)[:, None] + PADDING - STRIDE * jnp.arange(outputs)[None]
    taps = (tap.reshape(1, -1) == jnp.arange(KERNEL)[:, None]).astype(jnp.float32)
    return (kernel @ taps).reshape(width, outputs)


class TFE(nn.Module):
    width: int

    @nn.compact
    def __call__(self, p: Array, state: Arrays | None = None) -> tuple[Arrays, Array]:
        state, hidden = LSTM(self.width, name="lstm")(p, state)
        kernel = self.param("cnn_kernel", uniform(KERNEL**-0.5), (KERNEL,))
        bias = self.param("cnn_bias", nn.initializers.zeros, 1)
        local = product(p, _as_banded_matrix(kernel, p.shape[-1])) + bias[0]
        return state, jnp.concatenate([hidden, local], -1)
