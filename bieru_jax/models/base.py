"""What every context model has in common: its signature and its head."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from bieru_jax.models.layers import Dropout, Linear


class ContextModel(nn.Module):
    """Utterance vectors to logits, or to one rating when `num_outputs` is 1."""

    num_outputs: int
    dropout: float = 0.5

    uses_speakers: ClassVar[bool] = False
    needs_speakers: ClassVar[bool] = False

    @property
    def attends(self) -> bool:
        """Whether each turn attends over its whole dialogue, at a cost quadratic in the length."""
        return False

    def setup(self) -> None:
        self.head = Linear(self.num_outputs)  # BiERU's eqs. 7 and 9, before the softmax

    def emotion(self, x: Array, mask: Array, speakers: Array | None, drop: Dropout) -> Array:
        """The emotion features that the head reads. All arrays are [turns, batch, ...]."""
        raise NotImplementedError

    def __call__(
        self, features: Array, mask: Array, speakers: Array | None = None, *, train: bool = False
    ) -> Array:
        """Map `features` [batch, turns, width] to [batch, turns, num_outputs].

        `mask` [batch, turns] is true on real turns, with padding at the end only; padded outputs
        are zero. `speakers` [batch, turns] holds integers that are only compared for equality.
        `train=True` needs a "dropout" key. The head's input is sown as "emotion".
        """
        if features.ndim != 3 or mask.shape != features.shape[:2]:
            raise ValueError(
                "Expected features [batch, turns, width] and mask [batch, turns], "
                f"but got {features.shape} and {mask.shape}."
            )
        if self.needs_speakers and speakers is None:
            raise ValueError(f"{type(self).__name__} needs speakers [batch, turns].")
        mask = jnp.asarray(mask, bool).T
        x = jnp.where(mask[..., None], features.swapaxes(0, 1), 0)
        drop = Dropout(self.dropout if train else 0, self.make_rng)
        emotion = self.emotion(x, mask, None if speakers is None else jnp.asarray(speakers).T, drop)
        if not self.is_initializing():
            self.sow("intermediates", "emotion", emotion.swapaxes(0, 1))
        return jnp.where(mask[..., None], self.head(emotion), 0).swapaxes(0, 1)
