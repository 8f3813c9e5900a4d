"""The inputs that both sides are timed on: real text and real lengths, with random vectors."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bieru_jax.data.benchmarks import LABELS, PUBLISHED, load_benchmark
from bieru_jax.data.conversations import Conversations

MINILM, BASE = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
OTHER_FAMILIES = {
    "MPNet-base": "sentence-transformers/all-mpnet-base-v2",
    "ModernBERT-base": "answerdotai/ModernBERT-base",
}
MELD_LABELS = LABELS["meld", "emotion"]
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


def utterances(count: int, long: bool = False) -> list[str]:
    """Distinct texts: MELD's, of about 15 tokens, or eight at a time, of about 100."""
    texts = list(dict.fromkeys(load_benchmark("meld").train.texts))
    if long:
        texts = [" ".join(texts[i : i + 8]) for i in range(0, len(texts), 8)]
    return texts[:count]


def rows_of(data: Conversations) -> list[dict[str, Any]]:
    ids = np.repeat(data.ids, data.lengths)
    return [
        {"dialogue_id": str(dialogue), "speaker": speaker, "text": text}
        for dialogue, speaker, text in zip(ids, data.speakers, data.texts, strict=True)
    ]


def distinct_rows(count: int, benchmarks: Sequence[str] = ("dailydialog",)) -> list[dict[str, Any]]:
    """The training conversations, less each utterance that came before."""
    rows: dict[str, dict[str, Any]] = {}
    for name in benchmarks:
        for row in rows_of(load_benchmark(name).train):
            rows.setdefault(row["text"], row)
    return list(rows.values())[:count]


def long_rows(count: int) -> list[dict[str, Any]]:
    """Turns of about 120 tokens, each made of eight of DailyDialog's, in dialogues of ten."""
    texts = [row["text"] for row in distinct_rows(8 * count)]
    return [
        {
            "dialogue_id": str(i // 10),
            "speaker": "AB"[i % 2],
            "text": " ".join(texts[8 * i : 8 * i + 8]),
        }
        for i in range(count)
    ]


def weighted_f1(true: np.ndarray, predicted: np.ndarray) -> float:
    """The same few lines score both sides, and add no import to a peer's process."""
    score = 0.0
    for label in np.unique(true):
        wanted, given = true == label, predicted == label
        score += wanted.mean() * 2 * (wanted & given).sum() / (wanted.sum() + given.sum())
    return float(score)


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
