"""Time and peak memory on large inputs, through the command; with the TextCNN unless stated."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from benchmarks.measure import BIERU, command
from benchmarks.workloads import BASE, MINILM
from bieru_jax.data.benchmarks import load_benchmark
from bieru_jax.data.tables import write_table
from experiments.tables import hardware, markdown, save_json


def _turns(dialogues: Iterable[int], repeating: int = 0) -> Iterator[dict[str, Any]]:
    """A row for each dialogue number given: MELD's words, made distinct by the row's number.

    The first `repeating` rows go round a thousand texts, which spares an encoder the time.
    """
    texts = load_benchmark("meld").train.texts
    for row, dialogue in enumerate(dialogues):
        number = row % 1000 if row < repeating else row
        text = f"{texts[number % len(texts)]} {number}"
        yield {"dialogue_id": dialogue, "speaker": "AB"[row % 2], "text": text}


def _tens(count: int) -> list[int]:
    return [row // 10 for row in range(count)]


def _iemocap(copies: int = 1, longest: bool = False) -> Iterator[dict[str, Any]]:
    """Its training split; or its longest dialogue to train on, and two short ones to score."""
    data = load_benchmark("iemocap")
    by_length = np.argsort(data.train.lengths)
    splits = dict(zip(by_length[[-1, 0, 1]], ("train", "validation", "test"), strict=True))
    for copy, dialogue in product(range(copies), splits if longest else by_length):
        one = data.train.take([dialogue])
        for speaker, text, target in zip(one.speakers, one.texts, one.targets, strict=True):
            row = {"dialogue_id": f"{one.ids[0]}-{copy}", "speaker": speaker, "text": text}
            row["label"] = data.labels[int(target)]
            yield row | {"split": splits[dialogue]} if longest else row


def main(out: Path = Path("runs/benchmarks")) -> None:
    """Label and train on large inputs.

    Args:
        out: Where size.json goes.
    """
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def time(work: str, *arguments: Any) -> None:
            result = command([*BIERU, *arguments], scratch / "cache")
            results[work] = {key: result[key] for key in ("seconds", "peak_mb")}

        def train(work: str, dataset: Any, run: str, options: str) -> None:
            places = "--dataset", dataset, "--out", scratch / run
            time(work, "train", *places, *options.split(), "--epochs", 1)

        def predict(work: str, rows: Any, suffix: str = "csv", run: str = "daily") -> None:
            write_table(file := scratch / f"in.{suffix}", rows)
            time(f"Label {work}", "predict", scratch / run, file, "--out", file.with_stem("out"))

        write_table(longest := scratch / "longest.jsonl", _iemocap(longest=True))
        joint = f"--model seover-bieru --encoder {BASE} --finetune joint --encoder-epochs 1"
        train("Train BERT-base jointly on IEMOCAP's longest dialogue", longest, "joint", joint)
        passages = f"--encoder {BASE} --finetune passages --encoder-epochs 6 --checkpoint-every 0"
        train("The same on passages, with six checkpoints", longest, "passages", passages)
        write_table(ten := scratch / "ten.jsonl", _iemocap(10))
        each = "Train an epoch of each stage on"
        once = "--model bieru-lc --encoder textcnn --encoder-epochs 1"
        train(f"{each} DailyDialog", "dailydialog", "daily", once)
        train(f"{each} ten times IEMOCAP", ten, "ten", once)
        for count in (100_000, 1_000_000):
            predict(f"{count:,} turns, CSV, dialogues of 10", _turns(_tens(count)))
        frozen = f"--encoder {MINILM} --finetune none --seeds 1"
        train("Train `two-pass` on MiniLM-L6, on that longest dialogue", longest, "minilm", frozen)
        work = "1,000,000 turns with it; the last 50,000 distinct"
        predict(work, _turns(_tens(1_000_000), 950_000), run="minilm")
        for suffix in ("jsonl", "parquet"):
            interleaved = _turns(row % 10_000 for row in range(100_000))
            predict(f"100,000 turns, {suffix}, all interleaved", interleaved, suffix)
        for count in (25_000, 100_000):
            predict(f"one dialogue of {count:,} turns", _turns([0] * count))
        predict("that dialogue and 10,000 of 10 turns", _turns([-1] * 100_000 + _tens(100_000)))
    rows = [(work, f"{r['seconds']:.1f}", f"{r['peak_mb']:,.0f}") for work, r in results.items()]
    print(f"{hardware()}\n\n{markdown(['Work', 'Seconds', 'Peak MB'], rows)}")
    save_json(out / "size.json", {"hardware": hardware(), "results": results})


if __name__ == "__main__":
    tyro.cli(main)
