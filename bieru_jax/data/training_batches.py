"""Which dialogues each training step gets, as grids of their turns' positions; -1 is padding.

Each shape costs seconds of compilation, so dialogues share rows of one shape wherever they can.
"""

import math

import numpy as np

from bieru_jax.data.batching import best_fit, padded_lengths, round_up, turn_grid
from bieru_jax.data.conversations import spans

SHAPE_COST = 600  # padded turns an epoch that take as long, over a run, as one more compilation
MOST_TURNS = 16_384  # a batch of very long dialogues takes fewer of them
SPARE_ROW = 0.25  # the part of a row that a step may add as padding, to keep its rows short
OUTLIER = 8  # times the mean length; such a dialogue would lengthen every packed row


class _Padded:
    """A row for each dialogue, in batches of like length."""

    def __init__(
        self, starts: np.ndarray, lengths: np.ndarray, batch_size: int, like: np.ndarray
    ) -> None:
        self.starts, self.lengths = starts, lengths
        self.batch_size = min(batch_size, len(like))
        longest = np.sort(like)[::-1][:: self.batch_size]  # of each batch
        if self._rows(longest[0]) < self.batch_size:
            longest = like
        self.turns = padded_lengths(longest, SHAPE_COST / self.batch_size)
        self.shapes = [(self._rows(turns), turns) for turns in self.turns.tolist()]

    def _rows(self, turns: int) -> int:
        return max(1, min(self.batch_size, MOST_TURNS // int(turns)))

    def grids(self, rng: np.random.Generator) -> list[np.ndarray]:
        bucket = np.searchsorted(self.turns, self.lengths)
        order = np.argsort(rng.random(len(bucket)) - bucket)
        grids, start = [], 0
        while start < len(order):
            rows, turns = self.shapes[bucket[order[start]]]
            chosen = order[start : start + rows]
            grids.append(turn_grid(self.starts[chosen], self.lengths[chosen], rows, turns))
            start += rows
        return grids


def _fill(sizes: list[int], width: int) -> list[list[int]]:
    return best_fit(sizes, range(len(sizes)), width).get(width, [])


def _packed_shape(sizes: list[int], batch_size: int) -> tuple[int, int]:
    """The rows and the least width that take `batch_size` of these to a step. Largest is first."""
    steps = math.ceil(max(len(sizes) / batch_size, sum(sizes) / MOST_TURNS))
    in_a_step = sum(sizes) / steps
    rows = max(1, int(in_a_step / sizes[0] + SPARE_ROW))
    width = max(sizes[0], math.ceil(in_a_step / rows))
    while len(_fill(sizes, width)) > steps * rows:
        width += 1 + width // 100
    return rows, width


class _Packed:
    """Dialogues end to end, `gap` turns apart, with `batch_size` to a step on average.

    The lengths are fitted into rows once, longest first, which leaves the least padding. Each
    epoch draws which dialogue takes each place of its length, and which rows share a step.
    """

    def __init__(
        self, starts: np.ndarray, lengths: np.ndarray, batch_size: int, like: np.ndarray, gap: int
    ) -> None:
        self.starts, self.lengths = starts, lengths
        self.rows, width = _packed_shape((np.sort(like)[::-1] + gap).tolist(), batch_size)
        self.turns = width - gap  # a row's last dialogue needs none after it
        self.shapes = [(self.rows, self.turns)]

        sizes = (np.sort(lengths)[::-1] + gap).tolist()
        self.row, self.offset = np.zeros((2, len(sizes)), int)
        for row, members in enumerate(_fill(sizes, width)):
            offset = 0
            for member in members:
                self.row[member], self.offset[member] = row, offset
                offset += sizes[member]

    def grids(self, rng: np.random.Generator) -> list[np.ndarray]:
        if not len(self.lengths):
            return []
        order = np.argsort(rng.random(len(self.lengths)) - self.lengths)
        starts, lengths = self.starts[order], self.lengths[order]
        used = self.row.max() + 1
        steps = math.ceil(used / self.rows)
        # Rows go round the steps, so that no step is left nearly empty.
        place, step = np.divmod(rng.permutation(used)[self.row], steps)
        first = (step * self.rows + place) * self.turns + self.offset
        grids = np.full(steps * self.rows * self.turns, -1)
        grids[spans(first, lengths)] = spans(starts, lengths)
        return list(grids.reshape(steps, self.rows, self.turns))


class TrainingBatches:
    """Shuffled batches that hold every dialogue once.

    Args:
        starts, lengths: of the dialogues.
        batch_size: dialogues in a step.
        devices: how many share a batch. They only ever add empty rows.
        like: lengths, these among them, for the shapes to suit, so that folds can share programs.
        gap: the model's `packing_gap`.
    """

    def __init__(
        self,
        starts: np.ndarray,
        lengths: np.ndarray,
        batch_size: int,
        devices: int = 1,
        like: np.ndarray | None = None,
        gap: int | None = None,
    ) -> None:
        like = lengths if like is None else like
        self.devices = devices
        self.parts: list[_Packed | _Padded] = []
        longest = 0.0  # that is packed
        if gap is not None and batch_size > 1 and like.min() <= MOST_TURNS / 2:
            longest = min(min(batch_size + SPARE_ROW, OUTLIER) * like.mean(), MOST_TURNS / 2)
            short, usual = lengths <= longest, like[like <= longest]
            self.parts.append(_Packed(starts[short], lengths[short], batch_size, usual, gap))
        if like.max() > longest:
            long, usual = lengths > longest, like[like > longest]
            # As many turns to a step as dialogues of the mean length would have.
            size = max(1, round(batch_size * like.mean() / usual.mean()))
            self.parts.append(_Padded(starts[long], lengths[long], size, usual))

    @property
    def rows(self) -> int:
        """In the usual batch, before the devices add any."""
        return self.parts[0].shapes[0][0]

    def shapes(self) -> list[tuple[int, int]]:
        shapes = [shape for part in self.parts for shape in part.shapes]
        return [(round_up(rows, self.devices), turns) for rows, turns in shapes]

    def epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        grids = [grid for part in self.parts for grid in part.grids(rng)]
        return [self._for_devices(grids[i]) for i in rng.permutation(len(grids))]

    def _for_devices(self, grid: np.ndarray) -> np.ndarray:
        spare = -len(grid) % self.devices
        return np.pad(grid, ((0, spare), (0, 0)), constant_values=-1) if spare else grid
