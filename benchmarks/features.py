"""Time each feature that has no peer, through the command, Python and HTTP."""

import json
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.request import urlopen

import tyro

from benchmarks import exports, workloads
from benchmarks.measure import BIERU, ROOT, command, seconds
from benchmarks.serving import running
from bieru_jax import Predictor, compare, train
from bieru_jax.data.tables import read_table, write_table
from bieru_jax.runtime.heap import keep_freed_memory
from experiments.tables import hardware, markdown, save_json

Group = Literal["formats", "labelling", "training"]
FEW, MANY, VERY_MANY = 100, 5000, 50_000
HEADERS = {
    "formats": [
        "Format",
        f"Command, {FEW} turns",
        f"Python, {FEW} turns",
        f"Reading {VERY_MANY:,} turns",
    ],
    "labelling": ["Work", f"{FEW} turns", f"{MANY:,} turns"],
    "training": ["Work", "examples/chats.csv", "EmoryNLP"],
}
Line = tuple[Any, ...]  # what was timed, and its seconds in each column


class Features:
    """Each public method is a table. The commands share one compile cache."""

    def __init__(self, scratch: Path, rounds: int) -> None:
        self.scratch, self.rounds = scratch, rounds
        self.predictor = Predictor.load()
        self.rows = workloads.distinct_rows(VERY_MANY, ("emorynlp", "dailydialog"))

    def _bieru(self, *arguments: Any) -> None:
        command([*BIERU, *arguments], self.scratch / "cache")

    def _warm(self, work: Callable[..., Any], *arguments: Any) -> float:
        work(*arguments)
        return statistics.median(seconds(partial(work, *arguments)) for _ in range(self.rounds))

    def formats(self) -> Iterator[Line]:
        turns = exports.turns_of([row["text"] for row in self.rows])
        small = exports.write_all(self.scratch / "small", turns[:FEW])
        large = exports.write_all(self.scratch / "large", turns)
        for (name, few), (_, many) in zip(small, large, strict=True):
            yield (
                name,
                self._warm(self._bieru, "predict", few, "--out", self.scratch / "out.csv"),
                self._warm(self.predictor.predict, few),
                self._warm(read_table, many),
            )

    def labelling(self) -> Iterator[Line]:
        sizes = self.rows[:FEW], self.rows[:MANY]
        files = [self.scratch / f"{len(rows)}.csv" for rows in sizes]
        for file, rows in zip(files, sizes, strict=True):
            write_table(file, rows)
        for option, out in (
            ("--out", "labelled.csv"),
            ("--out", "labelled.xlsx"),
            ("--out", "page.html"),
            ("--summary", "summary.csv"),
        ):
            output = option, self.scratch / out
            times = [self._warm(self._bieru, "predict", file, *output) for file in files]
            yield f"`bieru predict {option} {out}`", *times
        for method in ("predict", "summarise", "embed"):
            times = [self._warm(getattr(self.predictor, method), rows) for rows in sizes]
            yield f"`Predictor.{method}`", *times
        with running([*BIERU, "serve", "--port", 0]) as server:

            def post(body: bytes) -> None:
                with urlopen(f"http://127.0.0.1:{server.port}/v1/label", body) as response:
                    response.read()

            bodies = [json.dumps({"turns": rows}).encode() for rows in sizes]
            yield "`POST /v1/label`", *(self._warm(post, body) for body in bodies)

    def _with_runs(self, data: Any, folder: Path) -> dict[str, float]:
        """Each once, in this order, so that the first compiles and the others find its programs."""
        first, again, folded = folder / "first", folder / "again", folder / "folded"
        trains = "train", "--dataset", data, "--out"
        steps: dict[str, Callable[[], Any]] = {
            "`bieru train`, empty cache": partial(self._bieru, *trains, first),
            "`bieru train --init RUN`": partial(self._bieru, *trains, again, "--init", first),
            "`bieru train --folds 3`": partial(self._bieru, *trains, folded, "--folds", 3),
            "`bieru compare`": partial(self._bieru, "compare", first, folded),
            "`bieru report`": partial(self._bieru, "report", first),
            "`bieru evaluate`": partial(self._bieru, "evaluate", first, "--dataset", data),
            "`train(init=RUN)`": partial(train, data, init=first, out=folder / "python"),
            "`compare`": partial(compare, first, folded),
        }
        return {work: seconds(step) for work, step in steps.items()}

    def training(self) -> Iterator[Line]:
        small = self._with_runs(ROOT / "examples" / "chats.csv", self.scratch / "chats")
        large = self._with_runs("emorynlp", self.scratch / "emorynlp")
        return ((work, small[work], large[work]) for work in small)


def main(
    only: tuple[Group, ...] = get_args(Group), rounds: int = 3, out: Path = Path("runs/benchmarks")
) -> None:
    """Time the readers, the ways to label, and what follows a training run.

    Args:
        only: The tables to make.
        rounds: How many times each is timed after its first call. Training is timed once.
        out: Where features.json goes.
    """
    keep_freed_memory()
    print(hardware(), flush=True)
    results: dict[str, Any] = {"hardware": hardware()}
    with tempfile.TemporaryDirectory() as scratch:
        features = Features(Path(scratch), rounds)
        for group in only:
            results[group] = list(getattr(features, group)())
            lines = [(work, *(f"{t:.3g} s" for t in times)) for work, *times in results[group]]
            print(f"\n{markdown(HEADERS[group], lines)}", flush=True)
            save_json(out / "features.json", results)


if __name__ == "__main__":
    tyro.cli(main)
