"""The two-channel feature extractor: e_t = LSTM(p_t) ⊕ CNN(p_t) (eqs. 4-6)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from bieru_jax.models.blocks import in_blocks
from bieru_jax.models.cells import LSTM, LSTMState
from bieru_jax.models.layers import Mask, Turns, product, uniform

KERNEL, STRIDE, PADDING = 5, 2, 4


class TFE(nn.Module):
    """An LSTM along the turns, beside one convolutional filter along each turn's features.

    Attributes:
        width: the LSTM's.
    """

    width: int

    def __call__(
        self,
        p: Turns,
        mask: Mask | None = None,
        state: LSTMState | None = None,
        restarts: Mask | None = None,
    ) -> tuple[LSTMState, Turns]:
        """The LSTM's last state, and each turn's e. `LSTM` explains the arguments."""
        if state is None:
            state = LSTMState.zeros(p, self.width)
        return in_blocks(self, TFE._extract, state, p, mask, restarts)

    @nn.compact
    def _extract(
        self, state: LSTMState, p: Turns, mask: Mask | None, restarts: Mask | None
    ) -> tuple[LSTMState, Turns]:
        state, hidden = LSTM(self.width, name="lstm")(p, mask, state, restarts)  # eq. 4
        kernel = self.param("cnn_kernel", uniform(KERNEL**-0.5), (KERNEL,))
        bias = self.param("cnn_bias", nn.initializers.zeros, 1)
        local = product(p, _as_banded_matrix(kernel, p.shape[-1])) + bias[0]  # eq. 5
        return state, jnp.concatenate([hidden, local], -1)  # eq. 6


def _as_banded_matrix(kernel: Float[Array, "taps"], width: int) -> Float[Array, "width outputs"]:
    """The convolution y[j] = Σ_i kernel[i] x[STRIDE j + i - PADDING], as a matrix.

    One filter sliding along the feature axis is a small product, far quicker than a conv.
    """
    outputs = (width + 2 * PADDING - KERNEL) // STRIDE + 1
    tap = jnp.arange(width)[:, None] + PADDING - STRIDE * jnp.arange(outputs)[None]
    one_hot = (tap.reshape(1, -1) == jnp.arange(KERNEL)[:, None]).astype(jnp.float32)
    return (kernel @ one_hot).reshape(width, outputs)
