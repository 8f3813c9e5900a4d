"""The floor of every table: a classifier that sees no context."""

import flax.linen as nn
from jaxtyping import Array, Bool, Float

from bieru_jax.models.base import ChatState, ContextModel
from bieru_jax.models.layers import Dropout, Linear, Mask, Speakers, Turns


class UtteranceClassifier(ContextModel):
    """Labels each turn from its own vector alone, so it is always causal.

    Attributes:
        width: of a ReLU layer before the head. By default there is none, and the model is linear.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((2, 5, 8)), jnp.ones((2, 5), bool)
        >>> logits, _ = UtteranceClassifier(6).init_with_output(jax.random.key(0), features, mask)
        >>> logits.shape
        (2, 5, 6)
    """

    width: int | None = None

    @property
    def is_causal(self) -> bool:
        return True

    @property
    def packing_gap(self) -> int:
        return 0

    @nn.compact
    def _hidden(self, x: Float[Array, "... inputs"]) -> Float[Array, "... width"]:
        return x if self.width is None else nn.relu(Linear(self.width, name="dense")(x))

    def emotion(self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout) -> Turns:
        return drop(self._hidden(x))

    def state_sizes(self, feature_width: int) -> tuple[int, int]:
        return 0, 0

    def step_emotion(
        self, state: ChatState, x: Float[Array, "batch width"], new_speaker: Bool[Array, "batch"]
    ) -> tuple[ChatState, Float[Array, "batch emotion"]]:
        return state, self._hidden(x)
