"""bc-LSTM (Poria et al. 2017), which the BiERU paper calls c-LSTM."""

import flax.linen as nn

from bieru_jax.models.base import ContextModel
from bieru_jax.models.cells import BiLSTM
from bieru_jax.models.layers import DialogueAttention, Dropout, Linear, Mask, Speakers, Turns


class BcLSTM(ContextModel):
    """A two-layer bidirectional LSTM, optional attention over the dialogue, and a ReLU layer.

    Attributes:
        width: of each LSTM and of the ReLU layer.
        attention: whether each turn attends over its dialogue, which makes it c-LSTM+Att.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((1, 4, 8)), jnp.ones((1, 4), bool)
        >>> model = BcLSTM(6, width=16)
        >>> variables = jax.jit(model.init)(jax.random.key(0), features, mask)
        >>> jax.jit(model.apply)(variables, features, mask).shape
        (1, 4, 6)
    """

    width: int = 100
    attention: bool = False

    @property
    def attends(self) -> bool:
        return self.attention

    @property
    def packing_gap(self) -> int:
        return 1

    @nn.compact
    def emotion(self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout) -> Turns:
        x = drop(BiLSTM(self.width, name="lower")(x, mask))
        x = BiLSTM(self.width, name="upper")(x, mask)
        if self.attention:
            x = DialogueAttention(name="attention")(x, mask)
        return drop(nn.relu(Linear(self.width, name="dense")(x)))
