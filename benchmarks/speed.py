"""Time bieru-jax and its peers in turn, and print every speed target with the ratio reached."""

import math
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import tyro

from benchmarks import workloads
from benchmarks.measure import BIERU, Result, command, isolated, worker
from benchmarks.workloads import BASE, CHAT, MINILM
from bieru_jax.data.tables import write_table
from experiments.tables import markdown, save_json


class Row(NamedTuple):
    work: str
    peer: str
    target: float | None
    ours: Result
    theirs: Result

    def cells(self) -> list[str]:
        def time(seconds: float) -> str:
            return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"

        ratio = self.theirs["seconds"] / self.ours["seconds"]
        verdict = (
            f"{self.target:g}×, {'met' if ratio >= self.target else 'missed'}"
            if self.target
            else ""
        )
        return [
            self.work,
            time(self.ours["seconds"]),
            f"{time(self.theirs['seconds'])} ({self.peer})",
            f"{math.floor(100 * ratio) / 100:.2f}×",
            verdict,
            f"{self.ours['compile']:.1f} s" if "compile" in self.ours else "included",
            f"{self.ours['peak_mb']:,.0f} / {self.theirs['peak_mb']:,.0f}",
        ]


HEADER = ["Work", "bieru-jax", "Peer", "Ratio", "Target", "Compile", "Peak MB, ours / peer"]


class Suite:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.machine = scratch, isolated("ours.hardware")
        self.bfloat16, self.on_cpu = self.machine["bfloat16"], self.machine["platform"] == "cpu"

    def _target(self, on_cpu: float, bieru: bool = False) -> float:
        return on_cpu if self.on_cpu else 5 if bieru else 2

    def _epoch(
        self,
        work: str,
        target: float | None,
        model: str = "bieru-lc",
        lengths: Any = "iemocap",
        **shape: int,
    ) -> Row:
        sides = (
            isolated(side, model=model, lengths=lengths, **shape)
            for side in ("ours.epoch", "peers.context.epoch")
        )
        return Row(work, "PyTorch", target and self._target(target, "bieru" in model), *sides)

    def epochs(self) -> Iterator[Row]:
        yield self._epoch("BiERU-lc epoch, IEMOCAP, 1 dialogue a step", 2.5)
        yield self._epoch("BiERU-gc epoch, the same", 5, "bieru-gc")

    def baselines(self) -> Iterator[Row]:
        for model in ("bc-lstm", "dialogue-rnn", "dialogue-gcn"):
            for batch in (1, 30):
                yield self._epoch(f"{model} epoch, IEMOCAP, {batch} a step", 2, model, batch=batch)

    def shapes(self) -> Iterator[Row]:
        """Inputs that BiERU-lc was not tuned on."""
        yield self._epoch("BiERU-lc epoch, MELD, 1 a step", None, lengths="meld")
        yield self._epoch(
            "BiERU-lc epoch, 1,200 of DailyDialog, 64 a step", None, lengths="dailydialog", batch=64
        )
        yield self._epoch("BiERU-lc epoch, 1 to 1,000 turns, 1 a step", None, lengths="uneven")
        yield self._epoch(
            "BiERU-lc epoch, 1,024-wide vectors, 50 classes", None, width=1024, classes=50
        )
        yield self._epoch("BiERU-lc epoch, regression, 8 a step", None, classes=1, batch=8)

    def inference(self) -> Iterator[Row]:
        for work, ours, lengths in (
            ("`jit(model.apply)`, 32 × 48 turns", "bare_apply", [48] * 32),
            ("Labelling IEMOCAP's vectors", "inference", "iemocap"),
            ("Labelling MELD's vectors", "inference", "meld"),
            ("`jit(model.apply)`, 3 turns", "bare_apply", [3]),
        ):
            sides = (
                isolated(side, lengths=lengths)
                for side in (f"ours.{ours}", "peers.context.inference")
            )
            yield Row(work, "PyTorch", self._target(2, bieru=True), *sides)

    def commands(self) -> Iterator[Row]:
        lengths = workloads.write_features(self.scratch / "data")
        train = [*BIERU, "train", "--dataset", "iemocap", "--encoder", "published", "--epochs", 20]
        peer = worker("peers.context.epochs", count=20, model="bieru-lc", lengths=lengths)
        for seeds, target in ((1, 1), (5, 2.5)):
            places = ["--data-dir", self.scratch / "data", "--out", self.scratch / f"seeds-{seeds}"]
            ours, peers = (
                command([*train, *places, "--seeds", seeds]),
                [command(peer) for _ in range(seeds)],
            )
            theirs = peers[0] | {"seconds": sum(process["seconds"] for process in peers)}
            work = f"`bieru train`, {seeds} × 20 epochs, empty compile cache"
            yield Row(work, "PyTorch, a process a seed", self._target(target), ours, theirs)

    def encoders(self) -> Iterator[Row]:
        for name, short, counts in (
            (MINILM, "MiniLM-L6", (1000, 128)),
            (BASE, "BERT-base", (192, 24)),
        ):
            for long, count in enumerate(counts):
                text = {"name": name, "count": count, "long": bool(long)}
                work = f"{short}, {count:,} {('short', 'long')[long]} utterances"
                ours = isolated("ours.encode", **text)
                theirs = isolated("peers.encoders.encode", bfloat16=self.bfloat16, **text)
                yield Row(f"Encoding: {work}", "PyTorch", 2, ours, theirs)
                yield Row(
                    "The same", "ONNX Runtime", None, ours, isolated("peers.encoders.onnx", **text)
                )

    def fine_tuning(self) -> Iterator[Row]:
        for name, short, counts in (
            (MINILM, "MiniLM-L6", (480, 72)),
            (BASE, "BERT-base", (96, 13)),
        ):
            for long, count in enumerate(counts):
                text = {"name": name, "count": count, "long": bool(long)}
                ours = isolated("ours.fine_tune", **text)
                same = {"bfloat16": self.bfloat16, "tokens_per_step": ours["tokens_per_step"]}
                work = f"Fine-tuning: {short}, {count} {('short', 'long')[long]} utterances"
                yield Row(
                    work, "PyTorch", 2, ours, isolated("peers.encoders.fine_tune", **text, **same)
                )

    def _trained(self, name: str, *options: Any) -> Path:
        """A run with the default encoder and model, barely trained: speed does not depend on it."""
        sample = Path(workloads.__file__).parent.parent / "examples" / "chats.csv"
        short = ["--finetune", "none", "--epochs", 1, "--out", self.scratch / name]
        command([*BIERU, "train", "--dataset", sample, *short, *options], self.scratch / "cache")
        return self.scratch / name

    @cached_property
    def default_run(self) -> Path:
        return self._trained("default")

    def predicting(self) -> Iterator[Row]:
        file, cache = self.scratch / "turns.jsonl", self.scratch / "cache"
        write_table(file, workloads.distinct_rows(20_000))
        ours = command(
            [*BIERU, "predict", self.default_run, file, "--out", self.scratch / "out.csv"], cache
        )
        theirs = isolated("peers.encoders.onnx", name=MINILM, file=file)
        target = self._target(1.5 if self.bfloat16 else 1)
        yield Row(
            "`bieru predict`, 20,000 utterances",
            "ONNX Runtime, encoder alone",
            target,
            ours,
            theirs,
        )

    def latency(self) -> Iterator[Row]:
        texts, peer = workloads.utterances(200), "PyTorch, encoder alone"
        calls = partial(isolated, "peers.encoders.one_call", bfloat16=self.bfloat16)
        ours = isolated("ours.live_turn", run=self._trained("causal", "--causal"), texts=texts)
        yield Row(
            "A live turn, text to label", peer, 2, ours, calls(texts=[[text] for text in texts])
        )
        chat = [[row["text"] for row in CHAT]]
        ours = isolated("ours.predict", run=self.default_run, rows=CHAT)
        yield Row("`Predictor.predict`, a 3-turn chat", peer, None, ours, calls(texts=chat))

        file = self.scratch / "chat.jsonl"
        write_table(file, CHAT)
        ours = [
            command([*BIERU, "predict", self.default_run, file], self.scratch / "cache")
            for _ in range(2)
        ][1]
        theirs = command(worker("peers.encoders.once", texts=chat[0]))
        yield Row("`bieru predict`, a 3-turn chat, start to exit", peer, None, ours, theirs)


GROUPS: dict[str, Callable[[Suite], Iterator[Row]]] = {
    name: getattr(Suite, name)
    for name in [
        "epochs",
        "commands",
        "inference",
        "baselines",
        "encoders",
        "fine_tuning",
        "predicting",
        "latency",
        "shapes",
    ]
}


def main(only: tuple[str, ...] = tuple(GROUPS), out: Path = Path("runs/benchmarks")) -> None:
    """Time bieru-jax and its peers in turn, on whichever device is found.

    Args:
        only: The groups of rows to time.
        out: Where speed.json goes.
    """
    if unknown := set(only) - set(GROUPS):
        raise SystemExit(f"Unknown groups {sorted(unknown)}. Choose from: {', '.join(GROUPS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        suite, rows = Suite(Path(scratch)), []
        print(f"{suite.machine['hardware']}\n\n{markdown(HEADER, [])}", end="", flush=True)
        for group in only:
            for row in GROUPS[group](suite):
                print(f"| {' | '.join(row.cells())} |", flush=True)
                rows.append(row._asdict())
                save_json(out / "speed.json", suite.machine | {"rows": rows})


if __name__ == "__main__":
    tyro.cli(main)
