"""Dialogues into padded batches of few shapes, since each shape costs a compilation."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jax import Array


class Batch(NamedTuple):
    features: np.ndarray | Array  # [rows, turns, width]: what the context model reads
    mask: np.ndarray
    speakers: np.ndarray | None
    targets: np.ndarray | None  # NaN where there is nothing to learn


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def power_of_two(count: int) -> int:
    return 1 << (int(count) - 1).bit_length()


def rows_per_batch(count: int, most: int, devices: int) -> int:
    """`most` or a power of four below it: the largest that `count` rows fill by more than half."""
    while most > 1 and 2 * count <= most:
        most = max(1, most // 4)
    return round_up(most, devices)


def best_fit(
    sizes: list[int], order: Iterable[int], narrowest: int, next_width: int = 0
) -> dict[int, list[list[int]]]:
    """Each item joins the fullest row with room for it. Gives the rows by their width.

    An item too large for `narrowest` opens a row of a power of two, and of `next_width` at least.
    """
    rows: dict[int, list[list[int]]] = {}
    by_room: dict[int, list[list[int]]] = defaultdict(list)  # rows by their free places
    rooms: list[int] = []  # the keys of `by_room` that have a row, in order
    for item in order:
        need = sizes[item]
        fitting = bisect_left(rooms, need)
        if fitting < len(rooms):
            room = rooms[fitting]
            row = by_room[room].pop()
            if not by_room[room]:
                del rooms[fitting]
        else:
            room = narrowest if need <= narrowest else max(next_width, power_of_two(need))
            row = []
            rows.setdefault(room, []).append(row)
        row.append(item)
        left = room - need
        if not by_room[left]:
            insort(rooms, left)
        by_room[left].append(row)
    return rows


def padded_lengths(lengths: np.ndarray, shape_cost: float) -> np.ndarray:
    """The lengths to pad to that cost least, where a shape costs as much as `shape_cost` turns."""
    values, counts = np.unique(lengths, return_counts=True)
    below = np.concatenate([[0], np.cumsum(counts)])
    cost, cut = np.zeros(len(values) + 1), np.zeros(len(values) + 1, int)
    for end, value in enumerate(values, 1):
        options = cost[:end] + (below[end] - below[:end]) * value + shape_cost
        cut[end], cost[end] = options.argmin(), options.min()
    chosen, end = [], len(values)
    while end:
        chosen.append(values[end - 1])
        end = cut[end]
    return np.array(chosen[::-1])


def turn_grid(starts: np.ndarray, lengths: np.ndarray, rows: int, turns: int) -> np.ndarray:
    """[rows, turns] positions of some dialogues' turns; -1 is padding."""
    grid, turn = np.full((rows, turns), -1), np.arange(turns)
    grid[: len(starts)] = np.where(turn < lengths[:, None], starts[:, None] + turn, -1)
    return grid


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """On a CPU, JAX reads an array in place only if it starts at a multiple of 64 bytes."""
    size = math.prod(shape) * dtype.itemsize
    spare = np.empty(size + 64, np.uint8)
    start = -spare.ctypes.data % 64
    return spare[start : start + size].view(dtype).reshape(shape)


def gather(
    grid: np.ndarray,
    features: np.ndarray,
    speakers: np.ndarray | None,
    targets: np.ndarray | None = None,
) -> Batch:
    """Fill a grid. Padding repeats some real turn, which the mask hides."""
    mask = grid >= 0
    if targets is not None:
        targets = targets[grid].astype(np.float32)
        targets[~mask] = np.nan
    rows = _aligned_empty((*grid.shape, features.shape[1]), features.dtype)
    np.take(features, grid, 0, out=rows, mode="wrap")
    return Batch(rows, mask, None if speakers is None else speakers[grid], targets)


def labelling_shapes(
    lengths: np.ndarray, budget: int, devices: int, shape_cost: int = 1
) -> list[tuple[int, int]]:
    """Shapes of about `budget` turns from a small fixed family, so that a stream of requests soon
    stops compiling. A further shape must save `shape_cost` batches."""
    rounded = 1 << np.ceil(np.log2(np.maximum(lengths, 8))).astype(int)
    if rounded.sum() > 2 * budget:  # enough work to be worth finer lengths
        step = np.maximum(4, rounded // 8)
        rounded = -(-lengths // step) * step
    turns = padded_lengths(rounded, shape_cost * budget)
    counts = np.bincount(np.searchsorted(turns, lengths)).tolist()
    return [
        (rows_per_batch(count, max(1, budget // length), devices), length)
        for count, length in zip(counts, turns.tolist(), strict=True)
    ]


def labelling_grids(
    starts: np.ndarray, lengths: np.ndarray, shapes: list[tuple[int, int]]
) -> Iterator[np.ndarray]:
    """Every dialogue once, in the shortest shape that holds it."""
    bucket = np.searchsorted([turns for _, turns in shapes], lengths)
    for index, (rows, turns) in enumerate(shapes):
        members = np.flatnonzero(bucket == index)
        for start in range(0, len(members), rows):
            chosen = members[start : start + rows]
            yield turn_grid(starts[chosen], lengths[chosen], rows, turns)
