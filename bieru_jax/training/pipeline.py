"""A whole run, from the user's options to a finished folder."""

from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bieru_jax.data.conversations import Dataset
from bieru_jax.data.sources import load_source
from bieru_jax.devices import Layout, share
from bieru_jax.encoders.text_encoder import TextEncoder
from bieru_jax.labeller import Labeller, Weights
from bieru_jax.options import TrainOptions
from bieru_jax.progress import log
from bieru_jax.recipes import Recipe, choose_recipe
from bieru_jax.runs import RunFolder
from bieru_jax.training import results
from bieru_jax.training.context import ContextStage
from bieru_jax.training.encoding import (
    data_fingerprint,
    encoded_dataset,
    input_weights,
    starting_encoder,
    trained_encoder,
)
from bieru_jax.training.joint import JointStage
from bieru_jax.training.loop import DivergedError, Fit, Keeper, fit
from bieru_jax.training.seeds import each_seed, layouts_for
from bieru_jax.training.task import Task
from bieru_jax.trees import Stored


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    metrics: dict[str, Any]  # what its metrics.json holds


def _folder(options: TrainOptions, dataset: Dataset, recipe: Recipe) -> Path:
    """`--out`, or the first free name under runs/; when resuming, the last taken one."""
    if options.out:
        return Path(options.out)
    base, number = f"runs/{Path(dataset.name).stem}-{recipe.name}", 1

    def named(number: int) -> Path:
        return Path(base if number == 1 else f"{base}-{number}")

    while named(number + options.resume).exists():
        number += 1
    return named(number)


def _settings(
    options: TrainOptions, dataset: Dataset, recipe: Recipe, encoder: TextEncoder | None
) -> dict[str, Any]:
    if Path(recipe.encoder).is_dir():  # a run holds no path of the machine that made it
        recipe = replace(recipe, encoder=Path(recipe.encoder).resolve().name)
    features = dataset.train.features
    from_file = encoder and (recipe.encoder != "textcnn" or options.embeddings)
    return {
        "dataset": dataset.name,
        "attr": dataset.attr,
        "labels": dataset.labels,
        "feature_width": None if encoder or features is None else features.shape[1],
        "seeds": list(range(options.seed, options.seed + options.seeds)),
        "recipe": asdict(recipe),
        "data fingerprint": data_fingerprint(dataset.train, dataset.validation, dataset.test),
        "encoder fingerprint": encoder.fingerprint if encoder and from_file else None,
    }


class _Run:
    """The stages of one run. Each finished one is stored, and found again on resuming."""

    def __init__(self, folder: RunFolder, dataset: Dataset, recipe: Recipe, keeper: Keeper) -> None:
        self.folder, self.recipe, self.keeper = folder, recipe, keeper
        self.labeller, self.task = Labeller.of(recipe, dataset.labels), Task.of(dataset, recipe)
        self.encoder: TextEncoder | None = None
        self.seov: Any = None
        self.metrics: dict[str, Any] = {}
        self.stages: dict[Layout, ContextStage] = {}

    def encode(self, start: TextEncoder) -> None:
        stored = share(lambda: self.folder.find("encoder"))
        if stored is None:
            stored = trained_encoder(start, self.task, self.recipe, self.keeper)
            share(partial(self.folder.save, "encoder", stored))
        share(partial(self.folder.drop_checkpoints, "encoder"))
        self.encoder, self.seov = (
            TextEncoder.restore(stored, start.layout),
            stored.arrays.get("seov"),
        )
        dataset, cut = encoded_dataset(self.encoder, self.task.dataset)
        self.encoder.report_cut(cut)
        self.task, self.metrics["cut_utterances"] = replace(self.task, dataset=dataset), cut
        if "history" in stored.notes:
            self.metrics["encoder_history"] = stored.notes["history"]

    def _member(
        self, stage: ContextStage, weights: Weights, notes: dict[str, Any], tuned: Any = None
    ) -> Stored:
        """One seed as it is stored, with its raw outputs on validation and test."""
        splits = {"validation": self.task.dataset.validation, "test": self.task.dataset.test}
        arrays: dict[str, Any] = {"weights": weights}
        if tuned is not None and self.encoder:
            arrays["encoder"] = tuned
            encoder = replace(self.encoder.with_params(tuned), layout=stage.layout)
            splits = {
                name: replace(data, features=encoder.encode(data.texts or [])[0])
                for name, data in splits.items()
            }
        placed = stage.layout.replicate(weights)
        arrays["validation"] = stage.label(placed, splits["validation"])[0]
        arrays["test"], emotion = stage.label(placed, splits["test"])
        arrays["emotion"] = emotion.clip(-6e4, 6e4).astype(np.float16)
        return Stored(
            arrays, notes | {"readout": asdict(self.task.calibrated(arrays["validation"]))}
        )

    def _train_seed(self, seed: int, layout: Layout) -> Stored:
        stage, notes = self.stages[layout], dict[str, Any](seed=seed)

        def attempt(stage: Any, name: str) -> Fit | None:
            try:
                return fit(stage, seed, name, self.keeper)
            except DivergedError as error:
                notes["diverged"] = str(error)
                if error.fit is None and "history" not in notes:
                    raise
                return error.fit

        result = attempt(stage, f"seed-{seed}")
        assert result
        weights = {**stage.fixed, "context": result.params}
        notes |= {"history": result.history, "best_epoch": result.best_epoch}
        if self.recipe.finetune == "joint" and self.encoder and "diverged" not in notes:
            joint = JointStage(self.encoder, stage, weights, self.recipe.joint)
            if result := attempt(joint, f"seed-{seed}-joint"):
                notes |= {"joint_history": result.history, "best_epoch": result.best_epoch}
                return self._member(
                    stage, weights | result.params["labeller"], notes, result.params["encoder"]
                )
        return self._member(stage, weights, notes)

    def train(self, seeds: list[int]) -> list[Stored]:
        found = {seed: share(partial(self.folder.find, f"seed-{seed}")) for seed in seeds}
        members = {seed: member for seed, member in found.items() if member}
        if missing := [seed for seed in seeds if seed not in members]:
            fixed = input_weights(self.labeller, self.task, self.recipe, self.seov)
            layouts = layouts_for(self.recipe.context.batch_size, len(missing))
            if self.recipe.finetune == "joint":  # each seed would hold an encoder's memory
                layouts = [Layout.everywhere()]
            for layout in dict.fromkeys(layouts):
                self.stages[layout] = ContextStage(
                    self.labeller, fixed, self.task, self.recipe.context, layout
                )
                self.stages[layout].compile()
            with closing(
                each_seed(self._train_seed, missing, layouts, self.keeper.stop)
            ) as trained:
                for member in trained:
                    members[member.notes["seed"]] = member
                    share(partial(self.folder.save, f"seed-{member.notes['seed']}", member))
        return [members[seed] for seed in seeds]


def run_training(options: TrainOptions, source: Any = None) -> TrainedRun:
    """Train as `options` say, on `source` if that is given in place of `options.dataset`."""
    if options.out and not options.resume:
        share(RunFolder(options.out).check_free)
    dataset = load_source(options, source)
    recipe = choose_recipe(options, dataset)
    for split in (dataset.train, dataset.validation, dataset.test):
        Labeller.of(recipe, dataset.labels).check(split)
    encoder = starting_encoder(recipe, dataset, options.embeddings)
    settings = _settings(options, dataset, recipe, encoder)
    folder = RunFolder(share(lambda: _folder(options, dataset, recipe)))
    log.info(results.describe(dataset, recipe, jax.device_count()))

    with ExitStack() as held:
        share(lambda: held.enter_context(folder.claim(settings, options.resume)))
        run = _Run(folder, dataset, recipe, Keeper(folder, options.checkpoint_every))
        if encoder:
            run.encode(encoder)
            del encoder
        members = run.train(settings["seeds"])
        metrics = share(lambda: results.finish(folder, run.task, members, run.metrics))
    return TrainedRun(folder.path, metrics)


def train(dataset: Any = "sample", **options: Any) -> TrainedRun:
    """Train and score a model, as `bieru train` does.

    `dataset` is a benchmark's name, a file, a DataFrame or a list of rows. The options are the
    fields of `TrainOptions`: the command's own, with underscores.
    """
    return run_training(TrainOptions(**options), dataset)
