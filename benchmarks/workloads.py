"""The inputs that both sides are timed on: real text and real lengths, with random vectors."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from bieru_jax.data.benchmarks import PUBLISHED, load_benchmark
from bieru_jax.data.conversations import Conversations, Dataset

MINILM, BASE = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
CHAT = [
    {"speaker": "customer", "text": "My order still has not arrived."},
    {"speaker": "agent", "text": "I am sorry about that. Let me look it up."},
    {"speaker": "customer", "text": "Fine."},
]


def dialogue_lengths(name: str | list[int]) -> np.ndarray:
    if isinstance(name, list):
        return np.array(name)
    if name == "uneven":
        return np.clip(np.random.default_rng(0).lognormal(2.3, 1.4, 150).astype(int), 1, 1000)
    data = load_benchmark(name)
    return np.concatenate([data.train.lengths, data.validation.lengths])[:1200]


def dialogues(lengths: str | list[int], width: int = 100, classes: int = 6) -> Conversations:
    """Two speakers and random vectors; one class stands for regression."""
    rng, sizes = np.random.default_rng(0), dialogue_lengths(lengths)
    turns = int(sizes.sum())
    return Conversations(
        ids=list(map(str, range(len(sizes)))),
        lengths=sizes,
        features=0.3 * np.abs(rng.standard_normal((turns, width), np.float32)),
        speakers=rng.choice(["F", "M"], turns).tolist(),
        targets=rng.random(turns)
        if classes == 1
        else rng.integers(classes, size=turns).astype(float),
    )


def as_dataset(data: Conversations, classes: int) -> Dataset:
    labels = None if classes == 1 else tuple(map(str, range(classes)))
    return Dataset("timing", "label", labels, data, data.take([0]), data.take([0]))


def utterances(count: int, long: bool = False) -> list[str]:
    """Distinct texts: MELD's, of about 15 tokens, or eight at a time, of about 100."""
    texts = list(dict.fromkeys(load_benchmark("meld").train.texts))
    if long:
        texts = [" ".join(texts[i : i + 8]) for i in range(0, len(texts), 8)]
    return texts[:count]


def distinct_rows(count: int) -> list[dict[str, Any]]:
    """DailyDialog's conversations, less each utterance that came before."""
    data, rows = load_benchmark("dailydialog").train, {}
    for dialogue, speaker, text in zip(
        np.repeat(data.ids, data.lengths), data.speakers, data.texts, strict=True
    ):
        rows.setdefault(text, {"dialogue_id": str(dialogue), "speaker": speaker, "text": text})
    return list(rows.values())[:count]


def write_features(folder: Path) -> list[int]:
    """A stand-in for IEMOCAP's published features, so that the command runs the paper's recipe.

    Gives the lengths of the dialogues that the command will train on.
    """
    real = load_benchmark("iemocap")
    lengths = np.concatenate([real.train.lengths, real.validation.lengths, real.test.lengths])
    data = dialogues(lengths.tolist())

    def column(values: Any) -> dict[str, Any]:
        return {
            key: values[at : at + n]
            for key, at, n in zip(data.ids, data.starts, lengths, strict=True)
        }

    words, cut = column(["."] * data.turn_count), len(data) - len(real.test)
    columns = (
        column(data.speakers),
        column(data.targets.astype(int).tolist()),
        column(data.features),
    )
    path = folder / PUBLISHED["iemocap", "emotion"]
    path.parent.mkdir(parents=True)
    path.write_bytes(
        pickle.dumps((words, *columns, {}, {}, words, data.ids[:cut], data.ids[cut:]), 3)
    )
    return load_benchmark("iemocap", published=True, data_dir=folder).train.lengths.tolist()
