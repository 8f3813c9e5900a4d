"""Our own model: BiERU's feature extractor over each speaker's turns, then over the dialogue."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from bieru_jax.models.base import ChatState, ContextModel
from bieru_jax.models.bieru import ERU
from bieru_jax.models.cells import LSTMState
from bieru_jax.models.layers import (
    Dropout,
    Linear,
    Mask,
    Order,
    Speakers,
    Turns,
    dialogue_starts,
    permute,
)
from bieru_jax.models.tfe import TFE


class TwoPass(ContextModel):
    """A speaker's emotion outlasts the other side's turns, so the first pass skips those.

    The head reads both passes and the utterance's own vector. Without `speakers`, two are taken
    to alternate.

    Attributes:
        width: of the projected utterance and of both LSTMs.
        causal: run forward only, with a state for each speaker, so that `step` can label live.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> features, mask = jnp.ones((1, 4, 8)), jnp.ones((1, 4), bool)
        >>> speakers = jnp.array([[0, 1, 1, 2]])
        >>> model = TwoPass(num_outputs=6)
        >>> variables = jax.jit(model.init)(jax.random.key(0), features, mask, speakers)
        >>> jax.jit(model.apply)(variables, features, mask, speakers).shape
        (1, 4, 6)
    """

    width: int = 100
    causal: bool = False

    uses_speakers = True

    @property
    def is_causal(self) -> bool:
        return self.causal

    @property
    def packing_gap(self) -> int:
        return 1

    def setup(self) -> None:
        self.projection = Linear(self.width)
        self.from_own = Linear(self.width)
        if self.causal:
            self.change = Linear(self.width, use_bias=False)
            self.own_tfe = TFE(self.width)
            self.all_tfe = TFE(self.width)
        else:
            self.own_changes = Linear(self.width, use_bias=False)
            self.all_changes = Linear(self.width, use_bias=False)
            self.own = ERU(hidden=self.width, use_gntb=False)
            self.all = ERU(hidden=self.width, use_gntb=False)

    def emotion(
        self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout
    ) -> tuple[Turns, ...]:
        if speakers is None:
            speakers = jnp.broadcast_to(jnp.arange(len(x))[:, None] % 2, mask.shape)
        passes = self._forward_passes if self.causal else self._bidirectional_passes
        own, everyone = passes(x, mask, speakers, drop)
        return own, everyone, x

    def _bidirectional_passes(
        self, x: Turns, mask: Mask, speakers: Speakers, drop: Dropout
    ) -> tuple[Turns, Turns]:
        turns = self.projection(x)
        order, inverse = _by_speaker(speakers, mask)
        grouped = permute(turns, order, inverse)
        grouped += self.own_changes(_edges(permute(speakers, order, inverse), mask))
        own = permute(self.own.tied(grouped, mask, drop), inverse, order)

        turns += self.from_own(own)
        turns += self.all_changes(_edges(speakers, mask))
        return own, self.all.tied(turns, mask, drop)

    def _forward_passes(
        self, x: Turns, mask: Mask, speakers: Speakers, drop: Dropout
    ) -> tuple[Turns, Turns]:
        turns = self._embed(x, _changes(speakers, mask))
        # Grouped by speaker and restarted at each group, one LSTM is a state for each speaker.
        order, inverse = _by_speaker(speakers, mask)
        restarts = _changes(permute(speakers, order, inverse), mask)
        _, own = self.own_tfe(permute(turns, order, inverse), mask, restarts=restarts)
        own = drop(permute(own, inverse, order))

        _, everyone = self.all_tfe(turns + self.from_own(own), mask)
        return own, drop(everyone)

    def _embed(self, x: Turns, new_speaker: Mask) -> Turns:
        return self.projection(x) + self.change(new_speaker[..., None].astype(jnp.float32))

    def state_sizes(self, feature_width: int) -> tuple[int, int]:
        """The dialogue's row is a flag that the chat has begun, h and c. A speaker's is h and c."""
        return 1 + 2 * self.width, 2 * self.width

    def step_emotion(
        self, state: ChatState, x: Float[Array, "batch width"], new_speaker: Bool[Array, "batch"]
    ) -> tuple[ChatState, Float[Array, "batch emotion"]]:
        started, *all_state = jnp.split(state.dialogue, [1, 1 + self.width], -1)
        own_state = jnp.split(state.speaker, 2, -1)

        turn = self._embed(x[None], (new_speaker & (started[:, 0] > 0))[None])
        next_own, own = self.own_tfe(turn, state=LSTMState(*own_state))
        next_all, everyone = self.all_tfe(turn + self.from_own(own), state=LSTMState(*all_state))

        dialogue = jnp.concatenate([jnp.ones_like(started), *next_all], -1)
        emotion = jnp.concatenate([own[0], everyone[0], x], -1)
        return ChatState(dialogue, jnp.concatenate(next_own, -1)), emotion


def _changes(speakers: Speakers, mask: Mask) -> Mask:
    """Whether someone else had the turn before."""
    return jnp.pad((speakers[1:] != speakers[:-1]) & mask[1:] & mask[:-1], ((1, 0), (0, 0)))


def _edges(speakers: Speakers, mask: Mask) -> Float[Array, "turns batch 2"]:
    """Whether someone else had the turn before, and whether someone else has the next."""
    before = _changes(speakers, mask)
    after = jnp.pad(before[1:], ((0, 1), (0, 0)))
    return jnp.stack([before, after], -1).astype(jnp.float32)


def _by_speaker(speakers: Speakers, mask: Mask) -> tuple[Order, Order]:
    """The order that groups each dialogue's turns by speaker, and its inverse.

    Speakers come as they first appear, so their numbers do not matter. Masked turns stay put.
    """
    turn, starts = lax.broadcasted_iota(jnp.int32, mask.shape, 0), dialogue_starts(mask)
    # Sorted stably by number, each speaker's group opens with that speaker's first turn.
    _, numbers, grouped = lax.sort((starts, speakers, turn), 0, num_keys=2)
    opens_group = _changes(numbers, mask) | (turn == starts)
    first_turn = jnp.take_along_axis(grouped, lax.cummax(jnp.where(opens_group, turn, 0)), 0)

    _, order = lax.sort((first_turn, grouped), 0, num_keys=1)
    return order, jnp.argsort(order, 0)
