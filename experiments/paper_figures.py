"""The BiERU paper's Figures 5 and 6, from finished runs on one data set."""

from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from bieru_jax.evaluation.figures import COLOURS, draw_pca
from bieru_jax.evaluation.labelled import Labelled
from bieru_jax.runs import RunFolder

SHOWN_TURNS = 12


def answers(run: Path) -> Labelled:
    labelled = RunFolder(run).test_turns()
    assert labelled
    return labelled


def one_conversation(runs: dict[str, Path]) -> Figure:
    """The test turns in a row with the most changes of true label: no model picks its own."""
    models = {name: answers(run) for name, run in runs.items()}
    first = next(iter(models.values()))
    data, labels = first.conversations, first.labels
    assert labels and data.targets is not None and data.texts and data.speakers
    targets = data.targets
    windows = [
        np.arange(start + i, start + min(length, i + SHOWN_TURNS))
        for start, length in zip(data.starts, data.lengths, strict=True)
        for i in range(max(1, length - SHOWN_TURNS + 1))
    ]
    turns = max(windows, key=lambda window: np.count_nonzero(np.diff(targets[window])))
    columns = {name: each.outputs[turns].argmax(1) for name, each in models.items()}
    grid = np.stack([*columns.values(), targets[turns].astype(int)], 1)

    figure = Figure((11, 4.5), layout="constrained")
    axes = figure.add_subplot()
    axes.imshow(grid, ListedColormap(COLOURS), vmin=0, vmax=len(COLOURS), alpha=0.35, aspect="auto")
    for (row, column), label in np.ndenumerate(grid):
        weight = "bold" if label == grid[row, -1] else "normal"
        axes.text(column, row, labels[label], ha="center", va="center", weight=weight)
    said = [shorten(f"{data.speakers[turn]}: {data.texts[turn]}", 60) for turn in turns]
    axes.set_yticks(range(len(turns)), said, parse_math=False)
    axes.set_xticks(range(grid.shape[1]), [*columns, "true"])
    axes.xaxis.tick_top()
    return figure


def emotion_features(runs: dict[str, Path]) -> Figure:
    """Three principal components of what each model's head reads, coloured by the true label."""
    figure = Figure((12, 4.6), layout="constrained")
    for place, (name, run) in enumerate(runs.items(), 1):
        labelled, axes = answers(run), figure.add_subplot(1, len(runs), place, projection="3d")
        assert labelled.emotion_features is not None and labelled.conversations.targets is not None
        draw_pca(axes, labelled.emotion_features, labelled.conversations.targets, labelled.labels)
        axes.set_title(name)
    return figure
