"""The rows that run the same model on both sides."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from benchmarks import workloads
from benchmarks.measure import BIERU, FRESH, Job, Result, isolated
from benchmarks.rows import Row, whole

# The most important first.
Group = Literal["epochs", "baselines", "inference", "encoders", "fine_tuning", "shapes", "commands"]
Further = Literal["families", "float32"]  # groups that the check of an accelerator leaves out
# How many short utterances, and how many long.
ENCODED = {"MiniLM-L6": (1000, 128), "BERT-base": (192, 24)}
FINE_TUNED = {"MiniLM-L6": (480, 72), "BERT-base": (96, 13)}


class SameModel:
    """Each public method is a group of rows. `small` and `base` are the encoders' checkpoints."""

    def __init__(self, machine: Result, scratch: Path, small: str, base: str) -> None:
        self.machine, self.scratch, self.small, self.base = machine, scratch, small, base
        self.on_cpu, self.on_gpu = machine["platform"] == "cpu", machine["platform"] == "gpu"
        self.torch = "PyTorch, CUDA graphs" if self.on_gpu else "PyTorch"

    def epoch(self, work: str, **changes: Any) -> Row:
        load = {"model": "bieru-lc", "lengths": "iemocap"} | changes
        return Row(work, self.torch, Job("ours.epoch", load), Job("peers.context.epoch", load))

    def epochs(self) -> Iterator[Row]:
        for kind in ("lc", "gc"):
            work = f"BiERU-{kind} epoch, IEMOCAP, 1 dialogue a step"
            yield (row := self.epoch(work, model=f"bieru-{kind}"))
            if self.on_gpu:
                eager = Job("peers.context.epoch", row.theirs.arguments | {"graphs": False})
                yield row._replace(peer="PyTorch", theirs=eager)

    def baselines(self) -> Iterator[Row]:
        for model in ("bc-lstm", "dialogue-rnn", "dialogue-gcn"):
            for batch in (1, 30):
                yield self.epoch(
                    f"{model} epoch, IEMOCAP, {batch} a step", model=model, batch=batch
                )

    def shapes(self) -> Iterator[Row]:
        """Inputs that BiERU-lc was not tuned on."""
        for work, changes in {
            "MELD, 1 a step": {"lengths": "meld"},
            "1,200 of DailyDialog, 64 a step": {"lengths": "dailydialog", "batch": 64},
            "1 to 1,000 turns, 1 a step": {"lengths": "uneven"},
            "1,024-wide vectors, 50 classes": {"width": 1024, "classes": 50},
            "regression, 8 a step": {"classes": 1, "batch": 8},
        }.items():
            yield self.epoch(f"BiERU-lc epoch, {work}", **changes)

    def inference(self) -> Iterator[Row]:
        for work, ours, lengths in (
            ("`jit(model.apply)`, 32 × 48 turns", "ours.bare_apply", [48] * 32),
            ("`jit(model.apply)`, 3 turns", "ours.bare_apply", [3]),
            ("Labelling IEMOCAP's vectors", "ours.inference", "iemocap"),
            ("Labelling MELD's vectors", "ours.inference", "meld"),
        ):
            sides = (Job(side, {"lengths": lengths}) for side in (ours, "peers.context.inference"))
            yield Row(work, self.torch, *sides)

    def commands(self) -> Iterator[Row]:
        load = {"model": "bieru-lc", "lengths": workloads.write_features(self.scratch / "data")}
        train = [*BIERU, "train", "--dataset", "iemocap", "--encoder", "published", "--epochs", 20]
        train += ["--data-dir", self.scratch / "data", "--out", f"{FRESH}/run"]

        def peer(seeds: int, processes: int) -> Job:
            counts = {"epochs": 20, "seeds": seeds, "processes": processes}
            return whole(*Job("peers.context.train", load | counts).command)

        work = "`bieru train`, 20 epochs, empty compile cache"
        yield Row(work, self.torch, whole(*train, "--seeds", 1), peer(1, 1))
        work, ours = "The same with five seeds", whole(*train, "--seeds", 5)
        yield Row(work, f"{self.torch}, one process", ours, peer(5, 1))
        if self.on_cpu:
            yield Row(work, "PyTorch, two at a time", ours, peer(5, 2))

    def _texts(self, counts: dict[str, tuple[int, int]]) -> Iterator[tuple[str, Any]]:
        """Each encoder on so many short utterances, and so many long; more on an accelerator."""
        for title, name in (("MiniLM-L6", self.small), ("BERT-base", self.base)):
            for long, count in enumerate(counts[title]):
                count *= 1 if self.on_cpu else 8
                work = f"{title}, {count:,} {('short', 'long')[long]} utterances"
                yield work, {"name": name, "count": count, "long": bool(long)}

    def encoders(self) -> Iterator[Row]:
        for work, text in self._texts(ENCODED):
            work, ours = f"Encoding: {work}", Job("ours.encode", text)
            yield Row(work, "PyTorch", ours, Job("peers.encoders.encode", text))
            if not self.on_cpu:
                continue
            for kind in ("float32", "int8"):
                folder = self.scratch / f"{Path(text['name']).name}-{kind}"
                if not folder.exists():
                    export = {"name": text["name"], "int8": kind == "int8", "classifier": False}
                    isolated("peers.onnx_export.export", out=folder, **export)
                load = {"folder": folder, "count": text["count"], "long": text["long"]}
                yield Row(
                    work, f"ONNX Runtime, {kind}", ours, Job("peers.onnx_timings.encode", load)
                )

    def families(self) -> Iterator[Row]:
        for title, name in workloads.OTHER_FAMILIES.items():
            for count, long in ((192, False), (24, True)):
                text = {"name": name, "count": count, "long": long}
                work = f"Encoding: {title}, {count} {'long' if long else 'short'} utterances"
                sides = Job("ours.encode", text), Job("peers.encoders.encode", text)
                yield Row(work, "PyTorch", *sides)

    def _fine_tuning(self, work: str, text: dict[str, Any]) -> Row:
        same = {"tokens_per_step": self.machine["tokens_per_step"]}
        sides = Job("ours.fine_tune", text), Job("peers.encoders.fine_tune", text | same)
        return Row(work, self.torch, *sides)

    def fine_tuning(self) -> Iterator[Row]:
        for work, text in self._texts(FINE_TUNED):
            yield self._fine_tuning(f"Fine-tuning: {work}", text)

    def float32(self) -> Iterator[Row]:
        """What both sides do on a CPU that has no bfloat16."""
        exact = {"precision": "float32"}
        for work, text in self._texts(ENCODED):
            sides = Job("ours.encode", text | exact), Job("peers.encoders.encode", text | exact)
            yield Row(f"Encoding in float32: {work}", "PyTorch", *sides)
        for work, text in self._texts(FINE_TUNED):
            yield self._fine_tuning(f"Fine-tuning in float32: {work}", text | exact)
