"""BiERU: an emotional recurrent unit (GNTB, then TFE) run over a dialogue in both directions."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from bieru_jax.models.base import ChatState, ContextModel
from bieru_jax.models.cells import LSTMState, both_ways
from bieru_jax.models.gntb import GNTB, Activation
from bieru_jax.models.layers import (
    ByTurn,
    Dropout,
    Linear,
    Mask,
    Speakers,
    Turns,
    identity,
    permute,
)
from bieru_jax.models.tfe import TFE


class ERUState(NamedTuple):
    """All that one direction remembers; its size does not depend on the turns behind it."""

    context: Float[Array, "batch context"]  # the last utterance (local) or the last p (global)
    lstm: LSTMState | None


def _interleave(forward: ByTurn, backward: ByTurn) -> Shaped[Array, "turns 2*batch *rest"]:
    """Each row of `forward` beside its reversal in `backward`, to keep both on one device."""
    both = jnp.stack([forward, backward[::-1]], 2)
    return both.reshape(len(both), -1, *both.shape[3:])


def _join(both: Float[Array, "turns 2*batch width"]) -> Turns:
    """Each turn's features from the two interleaved directions, side by side."""
    # One gather turns the backward rows round, and needs less memory than slices would.
    turn, row = jnp.indices(both.shape[:2])
    order = jnp.where(row % 2, len(both) - 1 - turn, turn)
    return permute(both, order, order).reshape(len(both), -1, 2 * both.shape[-1])


def _with_ends_repeated(turns: Turns, mask: Mask) -> Float[Array, "turns+2 batch width"]:
    """A dialogue's first and last turns are their own contexts. With each repeated in the masked
    place beside it, every turn's two neighbours are plain slices."""
    turns = jnp.pad(turns, ((2, 2), (0, 0), (0, 0)))
    real = jnp.pad(mask, ((2, 2), (0, 0)))[..., None]
    repeated = jnp.where(real[:-2], turns[:-2], turns[2:])
    return jnp.where(real[1:-1], turns[1:-1], repeated)


class ERU(nn.Module):
    """The emotional recurrent unit; `BiERU` explains the attributes."""

    context: Literal["local", "global"] = "local"
    width: int = 100
    slices: int = 100
    rank: int | None = 10
    hidden: int = 100
    activation: Activation = "sigmoid"
    use_gntb: bool = True
    use_tfe: bool = True

    def setup(self) -> None:
        context_width = self.width if self.context == "local" else self.slices
        self.gntb = GNTB(context_width, self.width, self.slices, self.rank, self.activation)
        self.tfe = TFE(self.hidden)

    def __call__(
        self,
        turns: Turns,
        mask: Mask,
        state: ERUState | None = None,
        drop: Callable[[Turns], Turns] = identity,
    ) -> tuple[ERUState, Turns]:
        """One direction: a state (None at the start) and some turns, to the next state and those
        turns' emotion features."""
        if state is None:
            zero = jnp.zeros_like(turns, shape=(turns.shape[1], self.slices))
            state = ERUState(turns[0] if self.context == "local" else zero, None)
        if not self.use_gntb:
            p, context = turns, state.context
        elif self.context == "local":
            previous = jnp.where(mask[:-1, :, None], turns[:-1], turns[1:])
            (p,) = self.gntb.local(turns, jnp.concatenate([state.context[None], previous]))
            context = turns[-1]
        else:
            p = self.gntb.recurrent(turns, mask, state.context)
            context = p[-1]
        lstm, emotion = self._extract(p, mask, state.lstm, drop)
        return ERUState(context, lstm), emotion

    def tied(self, turns: Turns, mask: Mask, drop: Dropout) -> Turns:
        """Both directions in one loop, as a batch twice the size, sharing the GNTB's products."""
        both_masks = _interleave(mask, mask)
        if not self.use_gntb:
            p = _interleave(turns, turns)
        elif self.context == "local":
            contexts = _with_ends_repeated(turns, mask)
            p = _interleave(*self.gntb.local(turns, contexts, offsets=(0, 2)))
        else:
            zero = jnp.zeros_like(turns, shape=(2 * turns.shape[1], self.slices))
            p = self.gntb.recurrent(turns, both_masks, zero, lambda x: _interleave(x, x))
        _, emotion = self._extract(p, both_masks, None, drop)
        return _join(emotion)

    def _extract(
        self, p: Turns, mask: Mask, lstm: LSTMState | None, drop: Callable[[Turns], Turns]
    ) -> tuple[LSTMState | None, Turns]:
        if self.use_gntb:
            p = drop(p)
        if not self.use_tfe:
            return None, p
        lstm, emotion = self.tfe(p, mask, lstm)
        return lstm, drop(emotion)


class BiERU(ContextModel):
    """The bidirectional emotional recurrent unit of Li, Shao, Ji and Cambria.

    Attributes:
        context: "local" composes a turn with its neighbour, "global" with all turns before it.
        width: d. Inputs of another width are mapped to it by a linear layer.
        slices: k, the width of p; `width` by default.
        rank: of each tensor slice. None is the full tensor, and 0 leaves the tensor out.
        hidden: the LSTM's width; `width` by default.
        tied: whether one set of weights serves both directions.
        causal: run forward only, so that no turn sees a later one and `step` can label live.
        use_gntb, use_tfe: the ablations of Table V.
        activation: f; by default sigmoid to classify and ReLU to regress.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((2, 5, 100)), jnp.ones((2, 5), bool)
        >>> model = BiERU(num_outputs=6, context="local")
        >>> variables = jax.jit(model.init)(jax.random.key(0), features, mask)
        >>> jax.jit(model.apply)(variables, features, mask).shape
        (2, 5, 6)
    """

    context: Literal["local", "global"] = "local"
    width: int = 100
    slices: int | None = None
    rank: int | None = 10
    hidden: int | None = None
    tied: bool = True
    causal: bool = False
    use_gntb: bool = True
    use_tfe: bool = True
    activation: Activation | None = None

    @property
    def is_causal(self) -> bool:
        return self.causal

    @property
    def packing_gap(self) -> int:
        return 2 if self.context == "local" else 1  # a place to repeat each end turn in

    def setup(self) -> None:
        if self.context not in ("local", "global"):
            raise ValueError(f'context must be "local" or "global", not {self.context!r}.')
        if self.activation not in (None, "sigmoid", "relu"):
            raise ValueError(f'activation must be "sigmoid" or "relu", not {self.activation!r}.')
        activation = self.activation or ("relu" if self.num_outputs == 1 else "sigmoid")
        sizes = (self.width, self.slices or self.width, self.rank, self.hidden or self.width)
        self.projection = Linear(self.width)
        self.eru = ERU(self.context, *sizes, activation, self.use_gntb, self.use_tfe)
        self.backward_eru = ERU(self.context, *sizes, activation, self.use_gntb, self.use_tfe)

    def _narrow(self, x: Turns) -> Turns:
        return x if x.shape[-1] == self.width else self.projection(x)

    def emotion(self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout) -> Turns:
        x = self._narrow(x)
        if self.causal:
            return self.eru(x, mask, None, drop)[1]
        if self.tied:
            return self.eru.tied(x, mask, drop)
        return both_ways(
            lambda x, mask: self.eru(x, mask, None, drop)[1],
            lambda x, mask: self.backward_eru(x, mask, None, drop)[1],
            x,
            mask,
        )

    @property
    def _context_width(self) -> int:
        return self.width if self.context == "local" else self.slices or self.width

    def state_sizes(self, feature_width: int) -> tuple[int, int]:
        """The dialogue's row is a flag that the chat has begun, the context, and the LSTM's h and
        c. Speakers have no state."""
        lstm = 2 * (self.hidden or self.width) if self.use_tfe else 0
        return 1 + self._context_width + lstm, 0

    def step_emotion(
        self, state: ChatState, x: Float[Array, "batch width"], new_speaker: Bool[Array, "batch"]
    ) -> tuple[ChatState, Float[Array, "batch emotion"]]:
        turn = self._narrow(x[None])
        started, context, lstm = jnp.split(state.dialogue, [1, 1 + self._context_width], -1)
        if self.context == "local":  # a chat's first turn is its own context
            context = jnp.where(started > 0, context, turn[0])
        before = ERUState(context, LSTMState(*jnp.split(lstm, 2, -1)))
        after, emotion = self.eru(turn, jnp.ones((1, len(x)), bool), before)
        dialogue = jnp.concatenate([jnp.ones_like(started), after.context, *(after.lstm or ())], -1)
        return ChatState(dialogue, state.speaker), emotion[0]
