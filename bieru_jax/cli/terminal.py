"""Results on standard output."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from bieru_jax.evaluation.figures import SCORE_NAMES

if TYPE_CHECKING:
    from bieru_jax.training.pipeline import TrainedRun

_RATING_SCORES = ("pearson_r", "mae", "mse")
WIDEST = 90  # a longer cell pushes the rest of its own row along


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    # An utterance must not be able to move the cursor or recolour the terminal.
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _show_table(rows: Iterable[Iterable[Any]]) -> None:
    """Columns are sized on the first rows, so that a million can be printed as they come."""
    cells = ([_cell(value) for value in row] for row in rows)
    first = list(islice(cells, 1000))
    widths = [min(WIDEST, max(map(cell_len, column))) for column in zip(*first, strict=True)]
    encoding = sys.stdout.encoding
    for row in chain(first, cells):
        line = "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True))
        print(line.rstrip().encode(encoding, "replace").decode(encoding))


def show_rows(rows: Iterator[dict[str, Any]]) -> None:
    first = list(islice(rows, 1000))
    names = [name for name in dict.fromkeys(chain(*first)) if str(name).lower() != "features"]
    _show_table(chain([names], ([row.get(name) for name in names] for row in chain(first, rows))))


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3f}" if name in _RATING_SCORES else f"{100 * value:.2f}"


def show_scores(title: str, scores: dict[str, Any]) -> None:
    if classes := scores.get("per_class"):
        keys = ("precision", "recall", "f1")
        rows = [
            [label, *(_figure(k, row[k]) for k in keys), row["count"]]
            for label, row in classes.items()
        ]
        _show_table([["class", "precision", "recall", "F1", "count"], *rows])
        print()
    print(f"{title}, on {scores['count']:,} utterances:")
    lines = []
    for name, words in SCORE_NAMES.items():
        if name in scores:
            interval = " to ".join(
                _figure(name, v) for v in scores.get("intervals", {}).get(name, ())
            )
            lines.append(
                ["", words, _figure(name, scores[name]), interval and f"(95%: {interval})"]
            )
    _show_table(lines)


def show_run(run: "TrainedRun") -> None:
    metrics = run.metrics
    if "seeds" in metrics:
        spread = metrics["over_seeds"]["test"]
        names = [name for name in SCORE_NAMES if name in spread]
        rows = [
            [seed["seed"], seed["best_epoch"], *(_figure(n, seed["test"][n]) for n in names)]
            for seed in metrics["seeds"]
        ]
        means = [f"{_figure(n, spread[n]['mean'])} ± {_figure(n, spread[n]['std'])}" for n in names]
        _show_table(
            [["seed", "epoch", *map(SCORE_NAMES.get, names)], *rows, ["mean ± std", "", *means]]
        )
        print()
        show_scores(f"Test scores of the {len(rows)} seeds as an ensemble", metrics["test"])
    else:
        show_scores(f"Test scores of epoch {metrics['best_epoch']}", metrics["test"])
    print(f"\nThe context model has {metrics['parameters']:,} parameters. Saved in {run.folder}")
