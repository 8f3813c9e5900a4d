"""Training time against BiERU's rank, the dialogues' length and the batch size."""

from pathlib import Path

import tyro
from matplotlib.figure import Figure

from benchmarks.measure import isolated
from bieru_jax.evaluation.figures import COLOURS
from experiments.tables import hardware, markdown, save_figure, save_json

TURNS = 1536
COMPARED = ("bieru-lc", "bieru-gc", "dialogue-rnn", "dialogue-gcn", "bc-lstm")
USUAL = {"rank": 10, "length": 48, "batch": 1}
SWEEPS = {"rank": (1, 10, 40), "length": (8, 48, 384), "batch": (1, 8, 32)}


def _microseconds(model: str, rank: int, length: int, batch: int) -> float:
    options = {"rank": rank} if "bieru" in model else {}
    lengths = [length] * (TURNS // length)
    result = isolated("ours.epoch", model=model, lengths=lengths, batch=batch, **options)
    return 1e6 * result["seconds"] / TURNS


def main(out: Path = Path("runs/benchmarks")) -> None:
    """Vary one thing at a time from rank 10, 48 turns and one dialogue a step.

    Args:
        out: Where scaling.json and scaling.png go.
    """
    figure, results = Figure((11, 3.4), layout="constrained"), {}
    usual = {model: _microseconds(model, **USUAL) for model in COMPARED}
    for axes, (varied, values) in zip(
        figure.subplots(1, 3, sharey=True), SWEEPS.items(), strict=True
    ):
        for colour, model in zip(
            COLOURS, COMPARED[:2] if varied == "rank" else COMPARED, strict=False
        ):
            times = [
                usual[model] if v == USUAL[varied] else _microseconds(model, **USUAL | {varied: v})
                for v in values
            ]
            axes.plot(values, times, "o-", c=colour, label=model)
            for value, time in zip(values, times, strict=True):
                results.setdefault(f"{varied} {value}", {})[model] = time
        axes.set(xlabel=varied.capitalize(), xscale="log", xticks=values, xticklabels=values)
    figure.axes[0].set(ylabel="Microseconds a turn", ylim=0)
    figure.axes[-1].legend(frameon=False)
    rows = [
        (name, *(f"{row[m]:.0f}" if m in row else "" for m in COMPARED))
        for name, row in results.items()
    ]
    print(f"{hardware()}\n\n{markdown(['Microseconds a turn', *COMPARED], rows)}")
    save_json(out / "scaling.json", {"hardware": hardware(), "microseconds_per_turn": results})
    save_figure(out / "scaling.png", figure)


if __name__ == "__main__":
    tyro.cli(main)
