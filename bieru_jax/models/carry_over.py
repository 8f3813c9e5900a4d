"""The ready model's context: emotion carries over from one turn to the next."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from bieru_jax.models.base import ChatState
from bieru_jax.models.layers import Dropout, Linear, Mask, Speakers, Turns
from bieru_jax.models.utterance import UtteranceClassifier


class CarryOver(UtteranceClassifier):
    """A classifier that also reads what each of the last few turns would be labelled alone.

    It is always causal, and has no recurrence, so it costs next to nothing.

    Attributes:
        turns: how many earlier turns it reads.
        answers: how many scores it keeps of each. The default is `num_outputs`; setting it lets a
            trained model take on other labels.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((2, 5, 8)), jnp.ones((2, 5), bool)
        >>> logits, _ = CarryOver(6).init_with_output(jax.random.key(0), features, mask)
        >>> logits.shape
        (2, 5, 6)
    """

    turns: int = 2
    answers: int | None = None

    @property
    def packing_gap(self) -> int:
        return self.turns

    @property
    def _answers(self) -> int:
        return self.answers or self.num_outputs

    @nn.compact
    def _alone(self, x: Float[Array, "... width"]) -> Float[Array, "... outputs"]:
        """Each class's probability, or the rating."""
        scores = Linear(self._answers, name="alone")(x)
        return scores if self._answers == 1 else nn.softmax(scores)

    def emotion(self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout) -> Turns:
        x = drop(self._hidden(x))
        alone = jnp.where(mask[..., None], self._alone(x), 0)
        padded = jnp.pad(alone, ((self.turns, 0), (0, 0), (0, 0)))
        earlier = [padded[start : start + len(x)] for start in range(self.turns)]
        return jnp.concatenate([x, *earlier], -1)

    def state_sizes(self, feature_width: int) -> tuple[int, int]:
        """The dialogue's row is the last turns' answers, oldest first."""
        return self.turns * self._answers, 0

    def step_emotion(
        self, state: ChatState, x: Float[Array, "batch width"], new_speaker: Bool[Array, "batch"]
    ) -> tuple[ChatState, Float[Array, "batch emotion"]]:
        x = self._hidden(x)
        dialogue = jnp.concatenate([state.dialogue[:, self._answers :], self._alone(x)], -1)
        return ChatState(dialogue, state.speaker), jnp.concatenate([x, state.dialogue], -1)
