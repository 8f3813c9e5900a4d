"""Every model's parameter count, beside the BiERU paper's figures."""

from functools import partial
from pathlib import Path

import jax
import numpy as np
import tyro
from matplotlib.figure import Figure

from bieru_jax.models import MODELS
from experiments.tables import markdown, save_figure, save_json

DATASETS = {"IEMOCAP": (100, 6), "MELD": (600, 7), "AVEC": (100, 1)}  # feature width, outputs
PAPER = {"bieru-lc": "about 0.5M; 0.6M", "dialogue-rnn": "about 1M; 2.9M"}


def main(out: Path = Path("runs/benchmarks")) -> None:
    """Count parameters at the widths of the published features.

    Args:
        out: Where parameters.json and parameters.png go.
    """
    models = MODELS | {"bieru-lc, full rank": partial(MODELS["bieru-lc"], rank=None)}
    counts: dict[str, dict[str, int]] = {name: {} for name in models}
    for name, model in models.items():
        for dataset, (width, outputs) in DATASETS.items():
            inputs = np.zeros((1, 2, width), np.float32), np.ones((1, 2)), np.zeros((1, 2), int)
            shapes = jax.eval_shape(model(outputs).init, jax.random.key(0), *inputs)
            counts[name][dataset] = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    rows = [
        (name, *(f"{n:,}" for n in row.values()), PAPER.get(name, ""))
        for name, row in counts.items()
    ]
    print(markdown(["Model", *DATASETS, "Paper (IEMOCAP; MELD)"], rows))
    save_json(out / "parameters.json", counts)

    figure = Figure((7, 4), layout="constrained")
    axes, places = figure.add_subplot(), np.arange(len(counts))
    for i, dataset in enumerate(DATASETS):
        axes.barh(
            places + 0.27 * (i - 1),
            [row[dataset] / 1e6 for row in counts.values()],
            0.27,
            label=dataset,
        )
    axes.set(yticks=places, yticklabels=list(counts), xlabel="Million parameters")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    save_figure(out / "parameters.png", figure)


if __name__ == "__main__":
    tyro.cli(main)
