"""bc-LSTM (Poria et al. 2017), which the BiERU paper calls c-LSTM."""

import flax.linen as nn
from jax import Array

from bieru_jax.models.base import ContextModel
from bieru_jax.models.cells import BiLSTM
from bieru_jax.models.layers import DialogueAttention, Dropout, Linear


class BcLSTM(ContextModel):
    """A two-layer bidirectional LSTM, optional attention over the dialogue, and a ReLU layer."""

    hidden: int = 100
    attention: bool = False

    @property
    def attends(self) -> bool:
        return self.attention

    @nn.compact
    def emotion(self, x: Array, mask: Array, speakers: Array | None, drop: Dropout) -> Array:
        x = drop(BiLSTM(self.hidden, name="lower")(x, mask))
        x = BiLSTM(self.hidden, name="upper")(x, mask)
        if self.attention:
            x = DialogueAttention(name="attention")(x, mask)
        return drop(nn.relu(Linear(self.hidden, name="dense")(x)))
