"""SEOVER's sentence-level emotion orientation vector (its eqs. 2 and 3)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from bieru_jax.models.layers import Linear


class SEOV(nn.Module):
    """q [..., width] to q ⊕ q*, where q* is class probabilities, or the one predicted rating."""

    num_outputs: int

    def setup(self) -> None:
        self.head = Linear(self.num_outputs)

    def scores(self, q: Array) -> Array:
        """Eq. 2, which is what training on single utterances supervises."""
        return self.head(q)

    def __call__(self, q: Array) -> Array:
        scores = self.scores(q)
        return jnp.concatenate([q, scores if self.num_outputs == 1 else nn.softmax(scores)], -1)
