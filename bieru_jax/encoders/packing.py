"""Utterances share rows of tokens, so that next to no arithmetic is spent on padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from bieru_jax.data.batching import best_fit, power_of_two, round_up, rows_per_batch
from bieru_jax.data.conversations import spans
from bieru_jax.encoders.tokenizing import encode_in_chunks

ROW = 64  # the usual row; a longer utterance opens a wider one
ATTENTION_WIDTH = 1000  # in a row this wide, attention would cost as much as all the rest
WIDTH_COST = 400  # tokens, which a further width leaves unfilled in its last batch
SLOT = 4  # an utterance takes at least this many places, which bounds how many a row holds


class Packed(NamedTuple):
    """What an encoder reads. It gives a vector for each of a row's `width // SLOT` slots."""

    ids: Any  # [rows, width]
    positions: Any  # [rows, width]: each token's place in its utterance, or in its passage
    slots: Any  # [rows, width]: its utterance's slot, or -1 for padding
    passages: Any = None  # [rows, width]: its passage, where utterances are read together


class PackedBatch(NamedTuple):
    packed: Packed
    utterances: np.ndarray  # [rows, slots]: which utterance each slot answers for, or -1


Plan = list[tuple[list[list[Any]], int, int]]  # the arguments of `pack` for each batch


def counting(lengths: np.ndarray) -> np.ndarray:
    """The ranges `0 .. length`, one after another."""
    return spans(np.zeros_like(lengths), lengths)


def fill_rows(
    lengths: list[int], order: Iterable[int], narrowest: int, next_width: int = 0
) -> dict[int, list[list[int]]]:
    return best_fit([max(length, SLOT) for length in lengths], order, narrowest, next_width)


def row_width(lengths: np.ndarray) -> int:
    """The cheapest width for the usual row. Long utterances fill narrow rows badly."""
    total = np.maximum(lengths, SLOT).sum()
    if total <= ROW:
        return max(16, power_of_two(total))
    widths = [width for width in (ROW, 128, 256, 512) if width == ROW or width < 4 * lengths.max()]
    stride = 1 + len(lengths) // 1000
    sample = np.sort(lengths)[::-stride].tolist()  # longest first

    def cost(usual: int) -> float:
        rows = fill_rows(sample, range(len(sample)), usual)
        work = sum(len(rows[width]) * width * (1 + width / ATTENTION_WIDTH) for width in rows)
        return work * len(lengths) / len(sample) + WIDTH_COST * len(rows)

    return min(widths, key=cost)


def _split(rows: list[list[int]], filled: int, count: int, width: int) -> Plan:
    return [(rows[i : i + filled], count, width) for i in range(0, len(rows), filled)]


def _split_with_small_tail(rows: list[list[int]], count: int, width: int, devices: int) -> Plan:
    """The last rows of a middling input are worth a second shape, a quarter of the size."""
    tail, quarter = len(rows) % count, count // 4
    middling = count < len(rows) < 8 * count
    if not middling or not 0 < tail <= 3 * quarter or quarter % devices:
        return _split(rows, count, count, width)
    return _split(rows[:-tail], count, count, width) + _split(rows[-tail:], quarter, quarter, width)


def plan_encoding(lengths: np.ndarray, budget: int, devices: int, one_shape: bool = False) -> Plan:
    """Every piece once, in batches of at most `budget` tokens from a small family of shapes.

    `one_shape` is for accelerators, where any padding costs less than another compilation.
    """
    usual = max(ROW, power_of_two(lengths.max())) if one_shape else row_width(lengths)
    order = np.argsort(-lengths, kind="stable")
    # Each shape is compiled, so what is a small part of the work gets no shape of its own.
    small_part = lengths.sum() / 20
    few_are_long = lengths[lengths > usual].sum() < small_part
    next_width = power_of_two(lengths.max()) if few_are_long else 0
    plan = []
    for width, rows in fill_rows(lengths.tolist(), order.tolist(), usual, next_width).items():
        count = rows_per_batch(len(rows), max(1, budget // width), devices)
        if one_shape or len(rows) * width <= small_part:
            plan += _split(rows, count, count, width)
        else:
            plan += _split_with_small_tail(rows, count, width, devices)
    return plan


def plan_training(
    lengths: np.ndarray, order: np.ndarray, budget: int, devices: int, narrowest: int = ROW
) -> Plan:
    """Batches of `budget` tokens, one shape for each row width. The devices only add empty rows."""
    plan = []
    for width, rows in fill_rows(lengths.tolist(), order.tolist(), narrowest).items():
        count = max(1, budget // width)
        plan += _split(rows, count, round_up(count, devices), width)
    return plan


@dataclass(frozen=True)
class Tokens:
    """Utterances that are each read alone."""

    ids: np.ndarray  # of all utterances, end to end
    lengths: np.ndarray
    cut: np.ndarray  # whether each was longer than the encoder's limit

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def encoding_plan(self, budget: int, devices: int, one_shape: bool = False) -> Plan:
        return plan_encoding(self.lengths, budget, devices, one_shape)

    def training_plan(
        self, rng: np.random.Generator, labelled: np.ndarray, budget: int, devices: int
    ) -> Plan:
        order = rng.permutation(np.flatnonzero(labelled))
        return plan_training(self.lengths, order, budget, devices, row_width(self.lengths))

    def pack(self, rows: list[list[Any]], count: int, width: int) -> PackedBatch:
        """Lay the given rows of utterances out as [count, width] tokens."""
        members = np.fromiter(chain.from_iterable(rows), int)
        sizes = np.array([len(row) for row in rows], int)
        # For each member: its length, its row, its slot, and the tokens before it in that row.
        lengths = self.lengths[members]
        row = np.repeat(np.arange(len(rows)), sizes)
        slot = counting(sizes)
        before = np.cumsum(lengths) - lengths
        opens_row = np.arange(len(members)) - slot
        places = spans(row * width + before - before[opens_row], lengths)

        ids, positions = np.zeros((2, count * width), np.int32)
        slots = np.full(count * width, -1, np.int32)
        ids[places] = self.ids[spans(self.starts[members], lengths)]
        positions[places] = counting(lengths)
        slots[places] = np.repeat(slot, lengths)
        utterances = np.full((count, width // SLOT), -1)
        utterances[row, slot] = members
        packed = Packed(*(array.reshape(count, width) for array in (ids, positions, slots)))
        return PackedBatch(packed, utterances)

    def batches(self, plan: Plan) -> Iterator[PackedBatch]:
        return (self.pack(*batch) for batch in plan)


def tokenize(tokenizer: Tokenizer, texts: Sequence[str]) -> Tokens:
    ids: list[np.ndarray] = []
    lengths: list[int] = []
    cut: list[bool] = []
    for encodings in encode_in_chunks(tokenizer, texts):
        ids.append(np.fromiter(chain.from_iterable(e.ids for e in encodings), np.int32))
        lengths += map(len, encodings)
        cut += [bool(e.overflowing) for e in encodings]
    return Tokens(np.concatenate(ids), np.array(lengths), np.array(cut))
