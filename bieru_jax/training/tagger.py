"""From utterance vectors to logits: the part of a model that training and prediction share."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bieru_jax.config import limits
from bieru_jax.config.recipes import Recipe
from bieru_jax.data.batching import Batch, gather, labelling_grids, labelling_shapes
from bieru_jax.data.conversations import Conversations
from bieru_jax.encoders.seov import SEOV
from bieru_jax.errors import BieruError
from bieru_jax.models import MODELS
from bieru_jax.models.base import ChatState
from bieru_jax.models.layers import Dropout
from bieru_jax.runtime.devices import Layout, in_flight
from bieru_jax.runtime.progress import log

Params = dict[str, Any]  # a Flax module's nested arrays
Shapes = list[tuple[int, int]]  # rows and turns


class Weights(NamedTuple):
    context: Params | None = None
    seov: Params | None = None
    scaling: Params | None = None  # each input's "shift" and "gain"


class Tagged(NamedTuple):
    logits: np.ndarray  # [turns, outputs]
    emotion: np.ndarray | None  # [turns, width]: what the head read, if that was asked for


@dataclass(frozen=True)
class Tagger:
    """SEOV, scaling and a context model, as one function. The model may be any Flax module with
    the context models' signature."""

    model: nn.Module
    input_dropout: float = 0.0

    @classmethod
    def of(cls, recipe: Recipe) -> "Tagger":
        options = dict(recipe.model_options, num_outputs=recipe.target.num_outputs)
        if recipe.module is None or "dropout" in {field.name for field in fields(recipe.module)}:
            options["dropout"] = recipe.context.dropout
        model = (recipe.module or MODELS[recipe.model])(**options)
        return cls(model, recipe.context.input_dropout)

    @property
    def _built_in(self) -> bool:
        return type(self.model).__module__.startswith("bieru_jax.")

    @property
    def uses_speakers(self) -> bool:
        """A user's own model is given them whenever the data has any."""
        return not self._built_in or self.model.uses_speakers

    @property
    def packing_gap(self) -> int | None:
        """A user's own model gets a row for each dialogue, even if its base class could share."""
        return self.model.packing_gap if self._built_in else None

    @property
    def is_causal(self) -> bool:
        return getattr(self.model, "is_causal", False)

    def inputs(self, weights: Weights, x: Array | np.ndarray) -> Array | np.ndarray:
        """What the context model reads."""
        if weights.seov is not None:
            width, outputs = weights.seov["head"]["kernel"].shape
            oriented: Any = SEOV(outputs).apply({"params": weights.seov}, x[..., :width])
            x = jnp.concatenate([oriented, x[..., width:]], -1)  # a user's features follow q ⊕ q*
        if weights.scaling is not None:
            x = (x - weights.scaling["shift"]) * weights.scaling["gain"]
        return x

    def apply(
        self, weights: Weights, batch: Batch, rngs: dict[str, Array] | None = None
    ) -> tuple[Array, Array | None]:
        """The logits, and any emotion features that the model sows. With `rngs`, as in training."""
        drop = Dropout(self.input_dropout if rngs else 0, (rngs or {}).__getitem__)
        x = drop(jnp.asarray(self.inputs(weights, batch.features)))
        logits, sown = self.model.apply(
            {"params": weights.context or {}},
            x,
            batch.mask,
            batch.speakers,
            train=bool(rngs),
            rngs=rngs,
            mutable="intermediates",
        )
        return logits, sown.get("intermediates", {}).get("emotion", [None])[0]

    def step(
        self, weights: Weights, state: ChatState, x: Array, new_speaker: Array
    ) -> tuple[ChatState, Array]:
        """One turn of each of some live chats."""
        x = jnp.asarray(self.inputs(weights, x))
        variables = {"params": weights.context or {}}
        state, logits = self.model.apply(variables, state, x, new_speaker, method="step")
        return state, jnp.asarray(logits)

    def check(self, data: Conversations) -> None:
        """Refuse what this model cannot label, before any work is spent on it."""
        name, longest = type(self.model).__name__, int(data.lengths.argmax())
        if getattr(self.model, "needs_speakers", False) and not data.has_speakers:
            raise BieruError(
                f"This {name} needs to know who speaks, and the data has no speakers. Add a "
                "speaker column, name it with --speaker-column, or use --model bieru-lc."
            )
        if getattr(self.model, "uses_speakers", False) and not data.has_speakers:
            log.info("The data names no speakers, so two are taken to alternate.")
        if getattr(self.model, "attends", False) and data.lengths[longest] > limits.ATTENTION_TURNS:
            raise BieruError(
                f"Dialogue {data.ids[longest]!r} has {data.lengths[longest]:,} turns, and {name} "
                f"attends over at most {limits.ATTENTION_TURNS:,}. Split it, or use a BiERU."
            )

    def speakers(self, data: Conversations) -> np.ndarray | None:
        return data.speaker_codes if self.uses_speakers and data.has_speakers else None

    def tag(
        self,
        weights: Weights,
        data: Conversations,
        layout: Layout,
        shapes: Shapes | None = None,
        emotion: bool = False,
    ) -> Tagged:
        """Run over conversations that have their vectors."""
        inputs, speakers = data.inputs, self.speakers(data)
        program = tagging_program(self, layout, emotion)
        shapes = shapes or shapes_for(data.lengths, layout)
        grids = list(labelling_grids(data.starts, data.lengths, shapes))

        def run(grid: np.ndarray) -> list[Array]:
            return program(weights, layout.split(gather(grid, inputs, speakers)))

        results: list[np.ndarray] = []
        for grid, parts in in_flight(run, grids, layout if len(grids) > 2 else None):
            if not results:
                results = [np.empty((len(inputs), part.shape[-1]), np.float32) for part in parts]
            real = grid >= 0
            for result, part in zip(results, parts, strict=True):
                result[grid[real]] = part[real]
        return Tagged(results[0], results[1] if len(results) > 1 else None)


@cache
def tagging_program(tagger: Tagger, layout: Layout, emotion: bool) -> Any:
    def tag(weights: Weights, batch: Batch) -> list[Array]:
        logits, features = tagger.apply(weights, batch)
        return [logits, features] if emotion and features is not None else [logits]

    return layout.jit(tag)


def shapes_for(lengths: np.ndarray, layout: Layout, shape_cost: int = 1) -> Shapes:
    budget = len(layout) * (256 if layout.on_cpu else 16_384)
    return labelling_shapes(lengths, budget, len(layout), shape_cost)
