"""The second half of a fit: a context model for each seed, on the encoded conversations."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bieru_jax.config.presets import SEOV_ON_FROZEN
from bieru_jax.config.recipes import Recipe
from bieru_jax.data.splits import stratified_folds
from bieru_jax.models import UtteranceClassifier
from bieru_jax.runtime.devices import Layout
from bieru_jax.runtime.hosts import share
from bieru_jax.runtime.progress import log
from bieru_jax.runtime.trees import Stored
from bieru_jax.training.context import ContextStage
from bieru_jax.training.continuing import carried_over, continues_context
from bieru_jax.training.diverged import DivergedError
from bieru_jax.training.history import selection_score
from bieru_jax.training.joint import JointStage
from bieru_jax.training.loop import Progress, run_epochs
from bieru_jax.training.seeds import each_seed, layouts_for
from bieru_jax.training.tagger import Params, Tagger, Weights
from bieru_jax.training.task import Task
from bieru_jax.training.trained import Member, Trained, TrainedEncoder
from bieru_jax.training.workspace import Store, Workspace

INPUT_SPREAD = 0.5  # the standard deviation that each input is scaled to


def input_scaling(inputs: np.ndarray) -> Params:
    spread = inputs.std(0, dtype=np.float64)
    # The floor keeps a nearly constant input from being blown up into noise.
    floor = 0.1 * np.median(spread[spread > 0]) if spread.any() else 1
    gain = INPUT_SPREAD / np.maximum(spread, floor)
    shift = inputs.mean(0, dtype=np.float64)
    return {"shift": shift.astype(np.float32), "gain": gain.astype(np.float32)}


def _usable(progress: Progress) -> Progress:
    if progress.diverged and not progress.history:
        raise DivergedError(progress.diverged)
    return progress


@dataclass(frozen=True)
class MemberTraining:
    """The task's conversations have their vectors. Each finished member is stored."""

    recipe: Recipe
    task: Task
    shared: TrainedEncoder | None
    start: Trained | None
    workspace: Workspace

    @cached_property
    def _tagger(self) -> Tagger:
        return Tagger.of(self.recipe)

    @cached_property
    def _continued(self) -> Trained | None:
        return self.start if self.start and continues_context(self.start, self.recipe) else None

    @cached_property
    def _folds(self) -> list[Task]:
        pool = replace(self.task.train.joined(self.task.validation), groups=None)
        count = min(self.recipe.seed_folds, len(np.unique(pool.hashes[pool.labelled_dialogues])))
        if count < 2:
            return [self.task]
        folds = stratified_folds(pool, self.task.target, count)
        return [Task(self.task.target, pool.without(fold), pool.take(fold)) for fold in folds]

    def task_of(self, seed: int) -> Task:
        """It depends on the seed alone, so that a seed gives the same model in any company."""
        return self._folds[seed % len(self._folds)] if self.recipe.seed_folds else self.task

    def _seov(self) -> Params:
        if self.shared and self.shared.seov:
            return self.shared.seov
        # On frozen vectors, SEOV's layer is an utterance classifier's head.
        tagger = Tagger(UtteranceClassifier(self.task.target.num_outputs, SEOV_ON_FROZEN.dropout))
        layout = Layout.everywhere(self.recipe.float32)
        workspace = replace(self.workspace, store=Store(), watched=None)
        stage = ContextStage(tagger, Weights(), self.task, SEOV_ON_FROZEN, layout, workspace)
        stage.kind = "seov"
        return _usable(run_epochs(stage, self.recipe.encoder_seed, "seov", workspace)).params

    @cached_property
    def _fixed(self) -> Weights:
        """What stands between the vectors and the context model."""
        weights = Weights(seov=self._seov() if self.recipe.seov else None)
        if self._continued:  # its context model expects the scaling that it was trained with
            return weights._replace(scaling=self._continued.members[0].weights.scaling)
        if not self.recipe.standardise:
            return weights
        inputs = self._tagger.inputs(weights, self.task.train.inputs)
        return weights._replace(scaling=input_scaling(np.asarray(inputs)))

    def _warm_start(self, seed: int, params: Params) -> Params:
        assert self._continued
        members = self._continued.members
        old = members[seed % len(members)].weights.context or {}
        return carried_over(old, self._continued.target, params, self.task.target)

    def _stage(self, seed: int, layout: Layout) -> ContextStage:
        task, schedule = self.task_of(seed), self.recipe.context
        warm_start = self._warm_start if self._continued else None
        return ContextStage(
            self._tagger, self._fixed, task, schedule, layout, self.workspace, warm_start
        )

    def _jointly(self, member: Member, context: ContextStage) -> Member:
        """The member after joint training, if validation prefers that."""
        assert self.shared
        stage = JointStage(self.shared.encoder, context, member.weights, self.recipe.joint)
        progress = run_epochs(stage, member.seed, f"seed-{member.seed}-joint", self.workspace)
        member = replace(member, joint_history=progress.history, diverged=progress.diverged)
        if not progress.history:
            return member
        if selection_score(progress.best_scores) <= selection_score(member.validation):
            log.info(
                f"Keeping seed-{member.seed} from before joint training, as it validates better."
            )
            return member
        best = progress.params
        placed = stage.layout.replicate((best, stage.start(member.seed)[1]))
        return replace(
            member,
            weights=best.tagger._replace(scaling=member.weights.scaling),
            encoder=self.shared.encoder.with_params(best.encoder),
            best_epoch=progress.best_epoch,
            validation_logits=stage.validation_logits(*placed),
        )

    def _train(self, seed: int, layout: Layout) -> Stored:
        stage = self._stage(seed, layout)
        progress = _usable(run_epochs(stage, seed, f"seed-{seed}", self.workspace))
        weights, task = self._fixed._replace(context=progress.params), stage.task
        member = Member(
            seed=seed,
            weights=weights,
            target=task.target,
            history=progress.history,
            best_epoch=progress.best_epoch,
            validation_logits=stage.logits(layout.replicate(weights), task.validation),
            diverged=progress.diverged,
        )
        if self.recipe.finetune == "joint" and not progress.diverged:
            member = self._jointly(member, stage)
        assert member.validation_logits is not None
        calibrated = task.target.calibrated(member.validation_logits, task.validation.true)
        return replace(member, target=calibrated).stored()

    def members(self) -> tuple[Member, ...]:
        recipe, store = self.recipe, self.workspace.store
        if self.start and not self._continued:
            log.warning("The context model differs from the starting one, so it is trained afresh.")
        found = {seed: share(partial(store.find, f"seed-{seed}")) for seed in recipe.seeds}
        done = {seed: stored for seed, stored in found.items() if stored}
        if missing := [seed for seed in recipe.seeds if seed not in done]:
            everywhere = Layout.everywhere(recipe.float32)
            rows = self._stage(missing[0], everywhere).plan.rows
            layouts = layouts_for(rows, len(missing), everywhere)
            if recipe.finetune == "joint":  # each seed would hold an encoder's memory
                layouts = [everywhere]
            for layout in dict.fromkeys(layouts):
                self._stage(missing[0], layout).compile()
            trained = each_seed(self._train, missing, layouts, self.workspace.interrupted)
            with closing(trained):  # so that a failure here stops the other seeds' threads
                for stored in trained:
                    done[stored.notes["seed"]] = stored
                    share(partial(store.save, f"seed-{stored.notes['seed']}", stored))
        encoder = self.shared.encoder if self.shared else None
        return tuple(Member.restore(done[seed], self.task.target, encoder) for seed in recipe.seeds)
