"""DialogueGCN (Ghosal et al. 2019). Its graph is a band, so it is computed in blocks of turns."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped

from bieru_jax.models.base import ContextModel
from bieru_jax.models.cells import BiLSTM
from bieru_jax.models.layers import (
    DialogueAttention,
    Dropout,
    Linear,
    Mask,
    Speakers,
    Turns,
    dialogue_starts,
    masked_softmax,
)

RELATIONS = 4  # (same or other speaker) × (past or future); a turn's own edge counts as past


def _blocks(
    x: Shaped[Array, "turns batch *rest"], size: int
) -> Shaped[Array, "batch blocks size *rest"]:
    x = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1)).swapaxes(0, 1)
    return x.reshape(len(x), -1, size, *x.shape[2:])


def _with_neighbours(
    blocks: Shaped[Array, "batch blocks size *rest"],
) -> Shaped[Array, "batch blocks 3*size *rest"]:
    """Each block between the one before and the one after it."""
    padded = jnp.pad(blocks, [(0, 0), (1, 1)] + [(0, 0)] * (blocks.ndim - 2))
    return jnp.concatenate([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], 2)


class DialogueGCN(ContextModel):
    """A bidirectional LSTM, two graph layers over nearby turns, attention and a ReLU layer.

    Attributes:
        width: of the LSTM, the graph layers and the ReLU layer.
        window: how many turns away, on each side, an edge can reach.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((1, 4, 8)), jnp.ones((1, 4), bool)
        >>> speakers = jnp.array([[0, 1, 1, 2]])
        >>> model = DialogueGCN(6, width=16)
        >>> variables = jax.jit(model.init)(jax.random.key(0), features, mask, speakers)
        >>> jax.jit(model.apply)(variables, features, mask, speakers).shape
        (1, 4, 6)
    """

    width: int = 100
    window: int = 10

    uses_speakers = True
    needs_speakers = True

    @property
    def attends(self) -> bool:
        return True

    @property
    def packing_gap(self) -> int:
        return 1

    def _graph(self, g: Turns, mask: Mask, speakers: Speakers) -> Turns:
        """Both graph layers, with i a turn, j one within its window, and r their relation:

            a_ij = softmax_j(g_i W · g_j)
            h_i = relu(Σ_j a_ij g_j W_r + g_i W_0)
            h'_i = relu(Σ_j a_ij h_j W' + h_i W'_0)

        A block is `window` turns long, so its edges reach only the blocks beside it.
        """
        size, turns = self.window, len(g)
        g, speakers = _blocks(g, size), _blocks(speakers, size)
        near_g = _with_neighbours(g)
        offset = (np.arange(3 * size) - size - np.arange(size)[:, None])[None, None]
        dialogue = _blocks(1 + dialogue_starts(mask), size)  # zero is for the blocks' own padding
        same_dialogue = dialogue[..., None] == _with_neighbours(dialogue)[:, :, None]
        edges = same_dialogue & (abs(offset) <= size)
        query = Linear(g.shape[-1], use_bias=False, name="edge")(g)
        weights = masked_softmax(jnp.einsum("bniw,bnjw->bnij", query, near_g), edges)

        other = speakers[..., None] != _with_neighbours(speakers)[:, :, None]
        future = offset > 0
        relation = (2 * other + future)[..., None, :]
        one_hot = relation == np.arange(RELATIONS).reshape(1, 1, 1, -1, 1)
        by_relation = weights[..., None, :] * one_hot
        gathered = jnp.einsum("bnirj,bnjw->bnirw", by_relation, near_g).reshape(*g.shape[:3], -1)
        h = Linear(self.width, use_bias=False, name="relations")(gathered)
        h = nn.relu(h + Linear(self.width, name="first_self")(g))

        around = Linear(self.width, use_bias=False, name="second")(weights @ _with_neighbours(h))
        h = nn.relu(around + Linear(self.width, name="second_self")(h))
        return h.reshape(len(h), -1, self.width)[:, :turns].swapaxes(0, 1)

    @nn.compact
    def emotion(self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout) -> Turns:
        assert speakers is not None
        g = drop(BiLSTM(self.width, name="sequence")(x, mask))
        x = jnp.concatenate([g, self._graph(g, mask, speakers)], -1)
        x = DialogueAttention(name="attention")(x, mask)
        return drop(nn.relu(Linear(self.width, name="dense")(x)))
