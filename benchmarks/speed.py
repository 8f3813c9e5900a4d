"""Time bieru-jax and its peers in turn, and print the ratios."""

import sys
import tempfile
from pathlib import Path
from typing import get_args

import tyro

from benchmarks import same_model, text
from benchmarks.measure import isolated
from benchmarks.rows import HEADER, measured
from benchmarks.workloads import BASE, MINILM
from experiments.tables import markdown, save_json

TEXT_GROUPS = get_args(text.Group)
GROUPS = TEXT_GROUPS + get_args(same_model.Group) + get_args(same_model.Further)


def main(
    only: tuple[text.Group | same_model.Group | same_model.Further, ...] = GROUPS,
    containing: str = "",
    rounds: int = 3,
    at_once: int = 1,
    small: str = MINILM,
    base: str = BASE,
    out: Path = Path("runs/benchmarks"),
) -> None:
    """Time bieru-jax and its peers in turn, on whichever device is found.

    Args:
        only: The groups of rows to time.
        containing: Time only the rows whose work or peer has this text.
        rounds: How many times each side of a row is timed.
        at_once: How many processes may start and compile together. Each is still timed alone.
        small: Where MiniLM-L6 is: a Hugging Face id, or a folder.
        base: Where BERT-base is.
        out: Where speed.json goes, and the models that are trained on MELD.
    """
    machine, saved, errors = isolated("ours.hardware"), [], []
    peaks = machine["peak_flops"]
    rates = ", ".join(f"{flops / 1e9:,.0f} GFLOP/s in {kind}" for kind, flops in peaks.items())
    print(f"{machine['hardware']}; {rates}\n\n{markdown(HEADER, [])}", end="", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        texts = text.Text(Path(scratch), small, out.resolve() / "meld")
        models = same_model.SameModel(machine, Path(scratch), small, base)
        groups = (getattr(texts if name in TEXT_GROUPS else models, name) for name in only)
        rows = (row for group in groups for row in group() if containing in row.name)
        for row in measured(rows, at_once, rounds):
            print(row.line(peaks), flush=True)
            saved.append(row.saved())
            errors += [f"{row.name}:\n{error}" for error in row.errors]
            save_json(out / "speed.json", machine | {"rounds": rounds, "rows": saved})
    if errors:
        sys.exit("\n".join(errors))


if __name__ == "__main__":
    tyro.cli(main)
