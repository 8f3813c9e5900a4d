"""Training a context model on stored utterance vectors."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bieru_jax.config.recipes import Schedule
from bieru_jax.data.batching import Batch, gather
from bieru_jax.data.conversations import Conversations
from bieru_jax.data.training_batches import TrainingBatches
from bieru_jax.evaluation.metrics import Scores
from bieru_jax.runtime.devices import Layout, compile_together, initial_weights, initialiser
from bieru_jax.training.optimisers import (
    Constants,
    Hyperparameters,
    Loss,
    State,
    adam,
    dropout_rngs,
    first_state,
    update,
    zeros_like,
)
from bieru_jax.training.tagger import Params, Shapes, Tagger, Weights, shapes_for, tagging_program
from bieru_jax.training.task import Task
from bieru_jax.training.workspace import Workspace


def dialogue_loss(
    tagger: Tagger, loss: Loss, weights: Weights, batch: Batch, hyper: Hyperparameters, step: Array
) -> tuple[Array, tuple[Array, Array]]:
    """The mean loss of a batch's labelled turns, and the two sums that it is the ratio of."""
    logits, _ = tagger.apply(weights, batch, dropout_rngs(hyper, step))
    total, weight = loss(logits, jnp.asarray(batch.targets), hyper.loss_weights)
    return total / jnp.where(weight > 0, weight, 1), (total, weight)


@cache
def context_step(tagger: Tagger, loss: Loss, layout: Layout) -> Any:
    def step(state: State, constants: Constants, batch: Batch) -> State:
        hyper = constants.hyperparameters

        def objective(params: Params) -> tuple[Array, tuple[Array, Array]]:
            weights = constants.fixed._replace(context=params)
            return dialogue_loss(tagger, loss, weights, batch, hyper, state.step)

        gradients, sums = jax.grad(objective, has_aux=True)(state.params)
        if constants.anchor is not None:  # Adam's λθ becomes λ(θ − anchor)
            gradients = optax.tree.add_scale(gradients, -hyper.decay, constants.anchor)
        return update(state, gradients, sums, adam, hyper)

    return layout.jit(step, donate_argnums=0)


def scoring_shapes(lengths: np.ndarray, layout: Layout) -> Shapes:
    """Few shapes, as scoring is a small part of a run and a compilation is not."""
    return shapes_for(lengths, layout, shape_cost=32)


class ContextStage:
    """The task's conversations have their vectors. `fixed` weights are not trained.

    `warm_start` turns a seed's random weights into the ones that it starts from. L2 then pulls
    toward those, so that a few labels correct a trained model and do not erase it.
    """

    kind = "context"

    def __init__(
        self,
        tagger: Tagger,
        fixed: Weights,
        task: Task,
        schedule: Schedule,
        layout: Layout,
        workspace: Workspace,
        warm_start: Callable[[int, Params], Params] | None = None,
    ) -> None:
        self.tagger, self.fixed, self.task = tagger, fixed, task
        self.schedule, self.layout = schedule, layout
        self.watched, self.warm_start = workspace.watched, warm_start
        self.columns = task.train.inputs, tagger.speakers(task.train), task.wanted
        usable = task.train.labelled_dialogues
        self.plan = TrainingBatches(
            task.train.starts[usable],
            task.train.lengths[usable],
            schedule.batch_size,
            devices=len(layout),
            like=workspace.training_lengths,
            gap=tagger.packing_gap,
        )
        lengths = workspace.labelling_lengths
        self.shapes = scoring_shapes(
            task.validation.lengths if lengths is None else lengths, layout
        )
        self.program = context_step(tagger, task.target.loss, layout)

    def blank(self, shape: tuple[int, int]) -> Batch:
        return gather(np.zeros(shape, int), *self.columns)

    def _example(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        features, mask, speakers, _ = self.blank((1, 1))
        width = jax.eval_shape(self.tagger.inputs, self.fixed, features).shape[-1]
        return np.zeros((1, 1, width), np.float32), mask, speakers

    def _start_from(self, params: Params, seed: int) -> tuple[State, Constants]:
        steps = len(self.batches(np.random.default_rng(0)))
        hyper = Hyperparameters.of(self.schedule, self.task.target, seed, steps)
        constants = Constants(hyper, self.fixed, anchor=params if self.warm_start else None)
        return first_state(params, adam, hyper), constants

    def start(self, seed: int) -> tuple[State, Constants]:
        params = initial_weights(self.tagger.model, seed, *self._example())["params"]
        return self._start_from(self.warm_start(seed, params) if self.warm_start else params, seed)

    def _programs(self) -> Iterator[tuple[Any, tuple[Any, ...]]]:
        init = initialiser(self.tagger.model)
        arguments = np.zeros(2, np.uint32), *self._example()
        yield init, arguments
        params = zeros_like(init.eval_shape(*arguments))["params"]
        state, constants = self.layout.replicate(self._start_from(params, 0))
        for shape in self.plan.shapes():
            yield self.program, (state, constants, self.layout.split(self.blank(shape)))
        weights = constants.fixed._replace(context=state.params)
        for shape in self.shapes:
            batch = self.layout.split(self.blank(shape)._replace(targets=None))
            yield tagging_program(self.tagger, self.layout, True), (weights, batch)

    def compile(self) -> None:
        """Compile every shape side by side, once for all the seeds that use this layout."""
        compile_together(self._programs())

    def batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        return self.plan.epoch(rng)

    def step(self, state: State, constants: Constants, batch: np.ndarray) -> State:
        return self.program(state, constants, self.layout.split(gather(batch, *self.columns)))

    def logits(self, weights: Weights, data: Conversations) -> np.ndarray:
        # With the emotion features, so that scoring the test split needs no other program.
        return self.tagger.tag(weights, data, self.layout, self.shapes, emotion=True).logits

    def validate(self, params: Params, constants: Constants) -> Scores:
        weights = constants.fixed._replace(context=params)
        scores = self.task.validate(self.logits(weights, self.task.validation))
        if self.watched is not None:
            logits = self.logits(weights, self.watched)
            scores["watched"] = self.task.target.validate(logits, self.watched.true)
        return scores
