"""DialogueRNN (Majumder et al. 2019): a global, a party and an emotion GRU, in each direction."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bieru_jax.models.base import ContextModel
from bieru_jax.models.cells import GRU, both_ways, gru, recurrent_weight, shut_gru
from bieru_jax.models.layers import (
    DialogueAttention,
    Dropout,
    Linear,
    Mask,
    Order,
    Speakers,
    Turns,
    dialogue_starts,
    masked_softmax,
)
from bieru_jax.models.recurrence import Arrays, Cell, recur


def _own_last_turn(speakers: Speakers, starts: Order) -> Int[Array, "turns batch"]:
    """For each turn, 1 + the index of its speaker's previous turn, or 0 if there is none.

    A speaker's state is whatever that turn left, so no table of speakers is needed.
    """
    turn = jnp.arange(len(speakers))
    same_speaker = speakers[:, None] == speakers[None]
    earlier = (turn[:, None] > turn[None])[..., None]
    last = jnp.where(same_speaker & earlier, turn[None, :, None] + 1, 0).max(1)
    return jnp.where(last > starts, last, 0)


def _recall(
    state: Arrays, past: Arrays, query: Float[Array, "batch party"], place: Arrays
) -> Arrays:
    """The last g, the speaker's own q, and c = Σ_j softmax_j(W u · g_j) g_j over earlier turns."""
    g, _ = state
    all_g, all_q = past
    turn, start, own_last = place
    rows = jnp.arange(len(own_last))
    q = all_q.at[rows, own_last].get(mode="promise_in_bounds", unique_indices=True)

    index = jnp.arange(all_g.shape[1])[None]
    earlier = (index > start[:, None]) & (index <= turn)  # index t holds the state before turn t
    weights = masked_softmax(jnp.einsum("btw,bw->bt", all_g, query), earlier)
    c = jnp.einsum("bt,btw->bw", weights, all_g)
    return g, q, q, c


def _update(state: Arrays, operands: Arrays, products: Arrays, x: Arrays, place: Arrays) -> Arrays:
    """g' = GRU(g, u ⊕ q) and q' = GRU(q, u ⊕ c)."""
    g, q = state[0], operands[1]
    g_from_g, g_from_q, q_from_q, q_from_c = products
    g_from_u, q_from_u = x
    return gru(g, g_from_g, g_from_u + g_from_q), gru(q, q_from_q, q_from_u + q_from_c)


_CELL = Cell(_recall, _update, recalls=True)


class _Direction(nn.Module):
    party: int
    width: int

    @nn.compact
    def __call__(self, x: Turns, mask: Mask, speakers: Speakers) -> Turns:
        inputs = (
            shut_gru(Linear(3 * self.party, name="global_input")(x), mask),
            Linear(3 * self.party, name="party_input")(x),
        )
        queries = Linear(self.party, use_bias=False, name="query")(x)
        names = ("global_recurrent", "global_from_party", "party_recurrent", "party_from_context")
        weights = tuple(recurrent_weight(self, name, self.party, 3) for name in names)
        zero = jnp.zeros_like(queries[0])
        starts = dialogue_starts(mask)
        places = (jnp.arange(len(x)), starts, _own_last_turn(speakers, starts))
        _, q = recur(_CELL, weights, (zero, zero), inputs, queries, places)
        return GRU(self.width, name="emotion")(q, mask)  # e' = GRU(e, q')


class DialogueRNN(ContextModel):
    """Three GRUs in each direction, attention over the dialogue, and a ReLU layer.

    Attributes:
        party: the width of the global state g and of each speaker's q; 1.5 × `width` by default.
        width: of the emotion state e. The ReLU layer is twice as wide.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((1, 4, 8)), jnp.ones((1, 4), bool)
        >>> speakers = jnp.array([[0, 1, 1, 2]])
        >>> model = DialogueRNN(6, width=16)
        >>> variables = jax.jit(model.init)(jax.random.key(0), features, mask, speakers)
        >>> jax.jit(model.apply)(variables, features, mask, speakers).shape
        (1, 4, 6)
    """

    party: int | None = None
    width: int = 100

    uses_speakers = True
    needs_speakers = True

    @property
    def attends(self) -> bool:
        return True

    @property
    def packing_gap(self) -> int:
        return 1

    @nn.compact
    def emotion(self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout) -> Turns:
        assert speakers is not None
        party = self.party or 3 * self.width // 2
        forward = _Direction(party, self.width, name="forward")
        backward = _Direction(party, self.width, name="backward")
        e = drop(both_ways(forward, backward, x, mask, speakers))
        attended = DialogueAttention(name="attention")(e, mask)
        return drop(nn.relu(Linear(2 * self.width, name="dense")(attended)))
