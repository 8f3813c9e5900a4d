"""DialogueGCN (Ghosal et al. 2019). Its graph is a band, so it is computed in blocks of turns."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bieru_jax.models.base import ContextModel
from bieru_jax.models.cells import BiLSTM
from bieru_jax.models.layers import DialogueAttention, Dropout, Linear, masked_softmax

RELATIONS = 4  # (same or other speaker) × (past or future); a turn's own edge counts as past


def _blocks(x: Array, size: int) -> Array:
    """[turns, batch, ...] to [batch, blocks, size, ...]."""
    x = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1)).swapaxes(0, 1)
    return x.reshape(len(x), -1, size, *x.shape[2:])


def _with_neighbours(blocks: Array) -> Array:
    """Each block between the one before and the one after it: [batch, blocks, 3 × size, ...]."""
    padded = jnp.pad(blocks, [(0, 0), (1, 1)] + [(0, 0)] * (blocks.ndim - 2))
    return jnp.concatenate([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], 2)


class DialogueGCN(ContextModel):
    """Attributes: `window` is how many turns away, on each side, an edge can reach."""

    hidden: int = 100
    window: int = 10

    uses_speakers = True
    needs_speakers = True

    @property
    def attends(self) -> bool:
        return True

    def _graph(self, g: Array, mask: Array, speakers: Array) -> Array:
        size, turns = self.window, len(g)
        g, speakers = _blocks(g, size), _blocks(speakers, size)
        near_g = _with_neighbours(g)
        offset = (np.arange(3 * size) - size - np.arange(size)[:, None])[None, None]
        edges = _with_neighbours(_blocks(mask, size))[:, :, None] & (abs(offset) <= size)
        query = Linear(g.shape[-1], use_bias=False, name="edge")(g)
        weights = masked_softmax(jnp.einsum("bniw,bnjw->bnij", query, near_g), edges)

        other = speakers[..., None] != _with_neighbours(speakers)[:, :, None]
        relation = (2 * other + (offset > 0))[..., None, :]
        by_relation = weights[..., None, :] * (
            relation == np.arange(RELATIONS).reshape(1, 1, 1, -1, 1)
        )
        gathered = jnp.einsum("bnirj,bnjw->bnirw", by_relation, near_g).reshape(*g.shape[:3], -1)
        h = Linear(self.hidden, use_bias=False, name="relations")(gathered)
        h = nn.relu(h + Linear(self.hidden, name="first_self")(g))
        around = Linear(self.hidden, use_bias=False, name="second")(weights @ _with_neighbours(h))
        h = nn.relu(around + Linear(self.hidden, name="second_self")(h))
        return h.reshape(len(h), -1, self.hidden)[:, :turns].swapaxes(0, 1)

    @nn.compact
    def emotion(self, x: Array, mask: Array, speakers: Array | None, drop: Dropout) -> Array:
        assert speakers is not None
        g = drop(BiLSTM(self.hidden, name="sequence")(x, mask))
        x = jnp.concatenate([g, self._graph(g, mask, speakers)], -1)
        x = DialogueAttention(name="attention")(x, mask)
        return drop(nn.relu(Linear(self.hidden, name="dense")(x)))
