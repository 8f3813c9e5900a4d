"""The cross-validation behind each default. No test split is read for any of it."""

import json
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import tyro

from bieru_jax.cli.process import prepare
from bieru_jax.config.options import TrainOptions
from bieru_jax.config.presets import MINILM
from bieru_jax.errors import BieruError
from bieru_jax.runs.cache import Cache
from bieru_jax.runs.run import Run
from bieru_jax.runtime.heap import keep_freed_memory
from bieru_jax.training.encoding import starting_encoder
from bieru_jax.training.folds import cross_validate
from bieru_jax.training.workspace import Workspace
from experiments.tables import markdown, save_json


@dataclass(frozen=True)
class Trial:
    """The command's options, and changes to the recipe that no option makes."""

    options: dict[str, Any]
    recipe: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)


BALANCED, FAST = {"preset": "balanced"}, {"preset": "fast"}
ACCURATE = {"preset": "accurate"}
MPNET = "sentence-transformers/all-mpnet-base-v2"
MODERNBERT = "answerdotai/ModernBERT-base"
BY_SESSION = {"dataset": "iemocap", "folds": 4, "group_column": "session"}
Table = Literal["long", "short", "base-long", "base-short"]
DATA: dict[Table, dict[str, Any]] = {
    "long": BY_SESSION,
    "short": {"dataset": "meld", "folds": 3},
    "base-long": BY_SESSION,
    # Fewer folds and epochs, as one epoch of a base-size encoder takes minutes on a CPU.
    "base-short": {"dataset": "meld", "folds": 2, "encoder_epochs": 2},
}
TRIALS: dict[Table, dict[str, Trial]] = {
    "long": {
        "`balanced`": Trial(BALANCED),
        "`balanced`, choosing from the 4th epoch": Trial(BALANCED, context={"earliest": 4}),
        "`balanced`, all seeds validating on one tenth": Trial(BALANCED, {"seed_folds": 0}),
        "`balanced`, with neither": Trial(BALANCED, {"seed_folds": 0}, {"earliest": 4}),
        "MiniLM-L6, frozen": Trial({"encoder": MINILM}),
        "`fast`": Trial(FAST),
    },
    "short": {
        "`balanced`": Trial(BALANCED),
        "`fast`": Trial(FAST),
        "`fast`, at a rate of 0.0004": Trial(FAST | {"encoder_learning_rate": 4e-4}),
        "`fast`, for one epoch": Trial(FAST | {"encoder_epochs": 1}),
        "`fast`, equal class weights": Trial(FAST | {"class_weights": "equal"}),
        "`fast`, frozen": Trial(FAST | {"finetune": "none", "seeds": 1}),
    },
    "base-long": {
        "`accurate`": Trial(ACCURATE),
        "MPNet-base, frozen": Trial({"encoder": MPNET}),
    },
    "base-short": {
        "`accurate`": Trial(ACCURATE),
        "`accurate`, an ensemble of five seeds": Trial(ACCURATE | {"seeds": 5}),
        "`accurate`, with no context model": Trial(
            ACCURATE | {"model": "utterance", "finetune": "passages"}
        ),
        "ModernBERT-base on passages": Trial({"encoder": MODERNBERT}),
    },
}


def cross_validated(options: dict[str, Any], trial: Trial) -> dict[str, Any]:
    run = Run.plan(TrainOptions(**options | trial.options))
    recipe = replace(run.recipe, context=replace(run.recipe.context, **trial.context))
    recipe, data = replace(recipe, **trial.recipe), run.dataset
    lengths = np.concatenate([data.train.lengths, data.validation.lengths])
    return cross_validate(
        recipe,
        data.train,
        data.validation,
        options["folds"],
        workspace=Workspace(cache=Cache(), training_lengths=lengths, labelling_lengths=lengths),
        encoder=starting_encoder(recipe, data.train, None),
    ).to_json()


def _row(name: str, result: dict[str, Any]) -> list[str]:
    spread, pooled = result["over_folds"]["weighted_f1"], result["pooled"]
    return [
        name,
        f"{100 * spread['mean']:.1f} ± {100 * spread['std']:.1f}",
        f"{100 * pooled['weighted_f1']:.1f}",
        f"{100 * pooled['macro_f1']:.1f}",
    ]


def main(
    table: tuple[Table, ...] = get_args(Table),
    only: str = "",
    quick: bool = False,
    out: Path = Path("runs/defaults"),
) -> None:
    """Cross-validate each default beside its alternatives. The same command goes on where it was.

    Args:
        table: Long dialogues are IEMOCAP's, by recording session, and short ones MELD's. The
            base tables try encoders of base size on each, for the `accurate` preset.
        only: A regular expression for the rows to make.
        quick: Check the machinery on the bundled sample. Its figures mean nothing.
        out: Where each row's scores go.
    """
    prepare()
    keep_freed_memory(True)
    for name in table:
        data, rows = DATA[name], []
        if quick:
            data = {"dataset": "sample", "folds": 2, "epochs": 1, "seeds": 1}
        for title, trial in TRIALS[name].items():
            if not re.search(only, title):
                continue
            stem = re.sub(r"\W+", "-", f"{data['dataset']} {name} {title}").strip("-")
            path = out / f"{stem}.json"
            if not path.exists():
                save_json(path, cross_validated(data, trial))
            rows.append(_row(title, json.loads(path.read_text())))
        header = ["Recipe", "Weighted F1 by fold", "Pooled", "Pooled macro F1"]
        print(f"## {name}\n\n{markdown(header, rows)}", flush=True)


if __name__ == "__main__":
    try:
        tyro.cli(main, config=(tyro.conf.FlagCreatePairsOff,))
    except BieruError as error:
        sys.exit(f"defaults: {error}")
