"""What every context model has in common: its signature, its head and its live state."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from bieru_jax.models.layers import Dropout, Linear, Mask, Speakers, Turns


class ChatState(NamedTuple):
    """All that a causal model remembers of some chats, as float32 rows of a fixed size.

    Attributes:
        dialogue: what it knows of each chat. Zeros before the chat's first turn.
        speaker: what it knows of whoever speaks this turn. The caller keeps one row for each
            speaker of a chat, and passes zeros at that speaker's first turn.
    """

    dialogue: Float[Array | np.ndarray, "batch d"]
    speaker: Float[Array | np.ndarray, "batch s"]


class ContextModel(nn.Module):
    """Maps a dialogue's utterance vectors to logits, or to one rating when `num_outputs` is 1.

    To write your own, subclass this and define `emotion`. The base class checks the shapes,
    zeroes the padding, supplies the dropout and adds the linear head. To label live chats too,
    define `is_causal`, `state_sizes` and `step_emotion`. `check_model` tests the result.

    Attributes:
        num_outputs: the number of classes, or 1 to regress.
        dropout: the rate at which `drop` zeroes values in training.
        uses_speakers: a class attribute that says whether `emotion` reads `speakers`.
        needs_speakers: a class attribute that says whether it cannot do without them.

    Example:
        >>> import flax.linen as nn, jax, jax.numpy as jnp
        >>> class Recurrent(ContextModel):
        ...     width: int = 32
        ...
        ...     @nn.compact
        ...     def emotion(self, x, mask, speakers, drop):
        ...         return drop(nn.RNN(nn.GRUCell(self.width), time_major=True)(x))
        >>> features, mask = jnp.ones((2, 5, 8)), jnp.ones((2, 5), bool)
        >>> model = Recurrent(num_outputs=6)
        >>> variables = jax.jit(model.init)(jax.random.key(0), features, mask)
        >>> jax.jit(model.apply)(variables, features, mask).shape
        (2, 5, 6)
    """

    num_outputs: int
    dropout: float = 0.5

    uses_speakers: ClassVar[bool] = False
    needs_speakers: ClassVar[bool] = False

    @property
    def attends(self) -> bool:
        """Whether each turn attends over its whole dialogue, at a cost quadratic in the length."""
        return False

    @property
    def is_causal(self) -> bool:
        """Whether no turn sees a later one, so that `step` can label each turn as it comes."""
        return False

    @property
    def packing_gap(self) -> int | None:
        """How many masked turns keep two dialogues in one row apart; None if a row holds one."""
        return None

    def emotion(
        self, x: Turns, mask: Mask, speakers: Speakers | None, drop: Dropout
    ) -> Turns | tuple[Turns, ...]:
        """The emotion features that the head reads. Turns are the first axis of every array.

        Args:
            x: the utterance vectors, [turns, batch, width], with zeros as padding.
            mask: [turns, batch], true on real turns.
            speakers: [turns, batch], or None if the data names none.
            drop: applies dropout to an array in training, and does nothing otherwise.

        Returns:
            [turns, batch, any width], or several such arrays for the head to read side by side.
        """
        raise NotImplementedError(f"{type(self).__name__} must define emotion().")

    def state_sizes(self, feature_width: int) -> tuple[int, int]:
        """A causal model's widths of `ChatState.dialogue` and `ChatState.speaker`."""
        raise NotImplementedError(f"{type(self).__name__} is causal, so it needs state_sizes().")

    def step_emotion(
        self, state: ChatState, x: Float[Array, "batch width"], new_speaker: Bool[Array, "batch"]
    ) -> tuple[ChatState, Float[Array, "batch emotion"]]:
        """A causal model's next state, and what `emotion` would give for this turn."""
        raise NotImplementedError(f"{type(self).__name__} is causal, so it needs step_emotion().")

    def __call__(
        self,
        features: Float[Array, "batch turns width"],
        mask: Bool[Array, "batch turns"],
        speakers: Int[Array, "batch turns"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "batch turns outputs"]:
        """Label whole dialogues.

        Args:
            features: each turn's utterance vector.
            mask: true on real turns, with padding at the end. A model with a `packing_gap` also
                takes several dialogues in a row, with that many masked turns between them.
            speakers: integers that are only compared for equality.
            train: whether to apply dropout, which needs a "dropout" key.

        Returns:
            The logits, with zeros as padding. The head's input is sown as "emotion".
        """
        if features.ndim != 3 or mask.shape != features.shape[:2]:
            raise ValueError(
                "Expected features [batch, turns, width] and mask [batch, turns], "
                f"but got {features.shape} and {mask.shape}."
            )
        if speakers is not None:
            speakers = jnp.asarray(speakers).T
        elif self.needs_speakers:
            raise ValueError(f"{type(self).__name__} needs speakers [batch, turns].")
        mask = jnp.asarray(mask, bool).T
        x = jnp.where(mask[..., None], features.swapaxes(0, 1), 0)
        drop = Dropout(self.dropout if train else 0, self.make_rng)
        emotion = self.emotion(x, mask, speakers, drop)
        parts = emotion if isinstance(emotion, tuple) else (emotion,)
        if any(part.shape[:-1] != mask.shape for part in parts):
            raise ValueError(
                f"{type(self).__name__}.emotion() must give [turns, batch, width] with turns and "
                f"batch {mask.shape}, but gave {', '.join(str(part.shape) for part in parts)}."
            )
        logits = self._head(*parts)
        if not self.is_initializing():
            self.sow("intermediates", "emotion", jnp.concatenate(parts, -1).swapaxes(0, 1))
        return jnp.where(mask[..., None], logits, 0).swapaxes(0, 1)

    @nn.nowrap
    def initial_state(self, batch: int, feature_width: int) -> ChatState:
        """The state of `batch` chats that have not begun. It needs no parameters."""
        self._require_causal()
        dialogue, speaker = self.state_sizes(feature_width)
        return ChatState(
            np.zeros((batch, dialogue), np.float32), np.zeros((batch, speaker), np.float32)
        )

    def step(
        self,
        state: ChatState,
        features: Float[Array, "batch width"],
        new_speaker: Bool[Array, "batch"],
    ) -> tuple[ChatState, Float[Array, "batch outputs"]]:
        """Label the next turn of each of several chats, which may be at different turns.

        Args:
            state: from `initial_state` or the last step, with the row of this turn's speaker.
            features: each turn's utterance vector.
            new_speaker: whether someone else had the turn before. A chat's first turn ignores it.

        Returns:
            The next state, and the logits that the whole dialogue would give for this turn.

        Example:
            >>> import jax, jax.numpy as jnp
            >>> from bieru_jax.models import TwoPass
            >>> model = TwoPass(6, causal=True)
            >>> turn, yes = jnp.ones((1, 8)), jnp.array([True])
            >>> variables = jax.jit(model.init)(jax.random.key(0), turn[None], yes[None])
            >>> step = jax.jit(lambda *inputs: model.apply(variables, *inputs, method="step"))
            >>> state, logits = step(model.initial_state(batch=1, feature_width=8), turn, yes)
            >>> logits.shape
            (1, 6)
        """
        self._require_causal()
        if features.ndim != 2 or new_speaker.shape != features.shape[:1]:
            raise ValueError(
                "Expected features [batch, width] and new_speaker [batch], "
                f"but got {features.shape} and {new_speaker.shape}."
            )
        expected = [(len(features), size) for size in self.state_sizes(features.shape[1])]
        shapes = [part.shape for part in state]
        if shapes != expected:
            raise ValueError(f"Expected a state of shapes {expected}, but got {shapes}.")
        state, emotion = self.step_emotion(state, features, jnp.asarray(new_speaker, bool))
        return state, self._head(emotion)

    @nn.compact
    def _head(self, *parts: Float[Array, "*rows _"]) -> Float[Array, "*rows outputs"]:
        """BiERU's eqs. 7 and 9, before the softmax. Compact, so that `setup` is a subclass's."""
        return Linear(self.num_outputs, name="head")(*parts)

    def _require_causal(self) -> None:
        if not self.is_causal:
            raise ValueError(
                f"This {type(self).__name__} is not causal: it cannot label a turn before the "
                "next one comes."
            )
