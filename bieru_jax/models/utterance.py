"""The floor of every table: a classifier that sees no context."""

from jax import Array

from bieru_jax.models.base import ContextModel
from bieru_jax.models.layers import Dropout


class UtteranceClassifier(ContextModel):
    def emotion(self, x: Array, mask: Array, speakers: Array | None, drop: Dropout) -> Array:
        return drop(x)
