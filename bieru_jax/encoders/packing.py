"""Utterances share rows of tokens, so that next to no arithmetic is spent on padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from bieru_jax.data.batching import power_of_two, round_up, rows_per_batch
from bieru_jax.data.conversations import spans

ROW = 64  # the usual row; a longer utterance opens a wider one
SLOT = 4  # an utterance takes at least this many places, which bounds how many a row holds


@dataclass(frozen=True)
class Tokens:
    ids: np.ndarray  # of all utterances, end to end
    lengths: np.ndarray
    cut: np.ndarray  # whether each was longer than the encoder's limit

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths


def tokenize(tokenizer: Tokenizer, texts: Sequence[str]) -> Tokens:
    ids, lengths, cut = [], list[int](), list[bool]()
    for start in range(0, len(texts), 4096):  # an Encoding is large; hold few at a time
        encodings = tokenizer.encode_batch_fast(texts[start : start + 4096])
        ids.append(np.fromiter(chain.from_iterable(e.ids for e in encodings), np.int32))
        lengths += map(len, encodings)
        cut += [bool(e.overflowing) for e in encodings]
    return Tokens(np.concatenate(ids), np.array(lengths), np.array(cut))


class Packed(NamedTuple):
    """What an encoder reads. It gives a vector for each of a row's `width // SLOT` slots."""

    ids: Any  # [rows, width]
    positions: Any  # [rows, width]: each token's place in its utterance
    slots: Any  # [rows, width]: its utterance's slot, or -1 for padding


class PackedBatch(NamedTuple):
    packed: Packed
    utterances: np.ndarray  # [rows, slots]: which utterance each slot holds, or -1


def _fill_rows(lengths: list[int], order: list[int], narrowest: int) -> dict[int, list[list[int]]]:
    """Best fit: each utterance joins the fullest row with room for it. Gives rows by width."""
    rows: dict[int, list[list[int]]] = {}
    by_room: dict[int, list[list[int]]] = {}
    rooms = 0  # bit n is set while some row has exactly n free places
    for utterance in order:
        need = max(lengths[utterance], SLOT)
        if enough := rooms >> need:
            room = need + (enough & -enough).bit_length() - 1
            row = by_room[room].pop()
            rooms ^= (not by_room[room]) << room
        else:
            room, row = max(narrowest, power_of_two(need)), []
            rows.setdefault(room, []).append(row)
        row.append(utterance)
        by_room.setdefault(room - need, []).append(row)
        rooms |= 1 << (room - need)
    return rows


def pack(tokens: Tokens, rows: list[list[int]], count: int, width: int) -> PackedBatch:
    """Lay the given rows of utterances out as [count, width] tokens."""
    members = np.fromiter(chain.from_iterable(rows), int)
    sizes, lengths = np.array([len(row) for row in rows], int), tokens.lengths[members]
    row, slot = np.repeat(np.arange(len(rows)), sizes), spans(0 * sizes, sizes)
    before = np.cumsum(lengths) - lengths
    places = spans(row * width + before - before[np.arange(len(row)) - slot], lengths)
    ids, positions, slots = np.zeros((3, count * width), np.int32)
    ids[places] = tokens.ids[spans(tokens.starts[members], lengths)]
    positions[places] = spans(0 * lengths, lengths)
    slots[:], slots[places] = -1, np.repeat(slot, lengths)
    utterances = np.full((count, width // SLOT), -1)
    utterances[row, slot] = members
    return PackedBatch(
        Packed(*(a.reshape(count, width) for a in (ids, positions, slots))), utterances
    )


Plan = list[tuple[list[list[int]], int, int]]  # the arguments of `pack` for each batch


def batches(tokens: Tokens, plan: Plan) -> Iterator[PackedBatch]:
    return (pack(tokens, *batch) for batch in plan)


def encoding_plan(tokens: Tokens, budget: int, devices: int) -> Plan:
    """Every utterance once, in batches of at most `budget` tokens from a small family of shapes."""
    order = np.argsort(-tokens.lengths, kind="stable")
    narrowest = min(ROW, max(16, power_of_two(np.maximum(tokens.lengths, SLOT).sum())))
    plan = []
    for width, rows in _fill_rows(tokens.lengths.tolist(), order.tolist(), narrowest).items():
        count = rows_per_batch(len(rows), max(1, budget // width), devices)
        plan += [(rows[i : i + count], count, width) for i in range(0, len(rows), count)]
    return plan


def training_plan(tokens: Tokens, order: np.ndarray, budget: int, devices: int) -> Plan:
    """Batches of `budget` tokens, one shape for each row width. The devices only add empty rows."""
    plan = []
    for width, rows in _fill_rows(tokens.lengths.tolist(), order.tolist(), ROW).items():
        count = max(1, budget // width)
        plan += [
            (rows[i : i + count], round_up(count, devices), width)
            for i in range(0, len(rows), count)
        ]
    return plan
