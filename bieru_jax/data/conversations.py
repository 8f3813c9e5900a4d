"""Conversations, stored a column at a time so that a million turns stay cheap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges `start .. start + length`, one after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Conversations:
    """Dialogues laid end to end: `ids` and `lengths` are per dialogue, the rest per turn."""

    ids: list[str]
    lengths: np.ndarray
    texts: list[str] | None = None
    features: np.ndarray | None = None  # float32 [turns, width]
    speakers: list[str] | None = None
    targets: np.ndarray | None = None  # float64 class index or rating; NaN where unlabelled

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def turn_count(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each dialogue's first turn is."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def speaker_codes(self) -> np.ndarray | None:
        """Speakers numbered by first appearance in their dialogue, so names never matter."""
        if self.speakers is None:
            return None
        codes: list[int] = []
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            seen: dict[str, int] = {}
            codes += [seen.setdefault(s, len(seen)) for s in self.speakers[start : start + length]]
        return np.array(codes, np.int32)

    @cached_property
    def labelled_dialogues(self) -> np.ndarray:
        """The positions of the dialogues with at least one labelled turn."""
        assert self.targets is not None
        return np.flatnonzero(np.add.reduceat(~np.isnan(self.targets), self.starts))

    def take(self, dialogues: Sequence[int] | np.ndarray) -> "Conversations":
        """The dialogues at these positions, in this order."""
        chosen = np.asarray(dialogues, np.int64)
        turns = spans(self.starts[chosen], self.lengths[chosen])

        def pick(column: list[str] | None) -> list[str] | None:
            return None if column is None else [column[i] for i in turns.tolist()]

        return Conversations(
            ids=[self.ids[i] for i in chosen.tolist()],
            lengths=self.lengths[chosen],
            texts=pick(self.texts),
            features=None if self.features is None else self.features[turns],
            speakers=pick(self.speakers),
            targets=None if self.targets is None else self.targets[turns],
        )

    def hold_out(self, share: float = 0.1) -> tuple["Conversations", "Conversations"]:
        """Split into the rest and a share of the labelled dialogues, whatever the run's seed."""
        labelled = self.labelled_dialogues
        # RandomState, because NumPy promises that its stream never changes.
        shuffled = np.random.RandomState(0).permutation(labelled)
        held = np.sort(shuffled[: max(1, round(share * len(labelled)))])
        return self.take(np.setdiff1d(np.arange(len(self)), held)), self.take(held)


@dataclass(frozen=True)
class Dataset:
    """Three labelled splits, and what their targets mean."""

    name: str  # a benchmark's name, or a file's name without its folder
    attr: str
    labels: tuple[str, ...] | None  # the classes to learn; None for regression
    train: Conversations
    validation: Conversations
    test: Conversations
    unseen_labels: tuple[str, ...] = ()  # absent from training; their indices follow `labels`
    background_label: str | None = None  # left out of micro-F1, as DailyDialog's neutral is
