"""A model's answers as the columns of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def answer_rows(outputs: np.ndarray, labels: tuple[str, ...] | None) -> Iterator[dict[str, Any]]:
    names = [f"p_{label}" for label in labels or ()]
    for start in range(0, len(outputs), 4096):
        block = outputs[start : start + 4096]
        if labels is None:
            yield from ({"prediction": float(f"{value:.7g}")} for value in block[:, 0].tolist())
            continue
        # More digits would be rounding noise, and are slow to write.
        for best, row in zip(block.argmax(1).tolist(), block.round(7).tolist(), strict=True):
            yield {
                "prediction": labels[best],
                "confidence": row[best],
                **dict(zip(names, row, strict=True)),
            }


def with_answer(row: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    """The row and then its answer. A column of the same name is kept, as `input_<name>`."""
    if row.keys().isdisjoint(answer):
        return row | answer

    def free(name: str) -> str:
        return free(f"input_{name}") if name in row else name

    return {free(name) if name in answer else name: value for name, value in row.items()} | answer
