"""Our own model: BiERU's feature extractor over each speaker's turns, then over the dialogue."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from bieru_jax.models.base import ContextModel
from bieru_jax.models.bieru import ERU
from bieru_jax.models.layers import Dropout, Linear, permute


def _by_speaker(speakers: Array, mask: Array) -> Array:
    """The order that groups turns by speaker, with speakers as they first appear, padding last."""
    turns, rows = len(speakers), jnp.arange(speakers.shape[1])[None]
    grouped = jnp.argsort(speakers, 0, stable=True)
    names = speakers[grouped, rows]
    opens = jnp.pad(names[1:] != names[:-1], ((1, 0), (0, 0)), constant_values=True)
    first_turn = grouped[lax.cummax(jnp.where(opens, jnp.arange(turns)[:, None], 0)), rows]
    keys = jnp.where(mask, first_turn[jnp.argsort(grouped, 0), rows], turns)
    return jnp.argsort(keys, 0, stable=True)


class TwoPass(ContextModel):
    """A speaker's emotion outlasts the other side's turns, so the first pass skips those.

    The head reads both passes and the utterance's own vector. Without `speakers`, two are taken
    to alternate.
    """

    width: int = 100

    uses_speakers = True

    def _pass(self, name: str, x: Array, mask: Array, speakers: Array, drop: Dropout) -> Array:
        changes = (speakers[1:] != speakers[:-1]) & mask[1:]
        edges = jnp.stack([jnp.pad(changes, (ends, (0, 0))) for ends in ((1, 0), (0, 1))], -1)
        x += Linear(self.width, use_bias=False, name=f"{name}_changes")(edges.astype(x.dtype))
        eru = ERU(hidden=self.width, use_gntb=False, name=name)
        return eru.tied(x, mask, drop)

    @nn.compact
    def emotion(self, x: Array, mask: Array, speakers: Array | None, drop: Dropout) -> Array:
        if speakers is None:
            speakers = jnp.broadcast_to(jnp.arange(len(x))[:, None] % 2, mask.shape)
        turns, order = Linear(self.width, name="projection")(x), _by_speaker(speakers, mask)
        back = jnp.argsort(order, 0)
        own = self._pass(
            "own", permute(turns, order, back), mask, permute(speakers, order, back), drop
        )
        own = permute(own, back, order)
        turns += Linear(self.width, name="from_own")(own)
        return jnp.concatenate([own, self._pass("all", turns, mask, speakers, drop), x], -1)
