"""Conversations with their turns nested, laid out as one row a turn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bieru_jax.data.tables.columns import SPLITS, Columns, simple
from bieru_jax.errors import BieruError

_TURNS = {"turns", "messages", "utterances", "conversation", "conversations", "dialogue", "dialog"}
_OF_A_TURN = ("text", "features", "label", "speaker", "order")
_LISTS = (list, tuple, np.ndarray)


def _objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def unwrap(document: Any, columns: Columns) -> list[Any]:
    """The rows or conversations of a JSON document, which may have an object around them."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        lists = {key: value for key, value in document.items() if _objects(value)}
        main = {key: items for key, items in lists.items() if simple(key) in _TURNS} or lists
        if len(main) == 1:
            [(key, items)] = main.items()
            are_turns = simple(key) in _TURNS and not any(is_nested(i, columns) for i in items)
            return [document] if are_turns else items
        if lists and all(simple(key) in SPLITS for key in lists):
            return [
                {"split": key, **(item if isinstance(item, dict) else {"turns": item})}
                for key, items in lists.items()
                for item in items
            ]
        if _turns_key(document, columns) is not None:
            return [document]
        if lists and all(isinstance(value, list) for value in document.values()):
            return [{"dialogue_id": key, "turns": turns} for key, turns in document.items()]
        if any(columns.could_be(key, "text", "features") for key in document):
            return [document]
    raise BieruError('expected a list of rows or conversations, such as [{"text": "Hello"}].')


def _turns_key(item: Mapping[str, Any], columns: Columns) -> str | None:
    for key, value in item.items():
        if isinstance(value, _LISTS) and simple(key) in _TURNS:
            if len(value) and isinstance(value[0], dict):
                return key
            # A row with its own text may carry earlier texts as context; they are not its turns.
            has_text = any(k != key and columns.could_be(k, "text", "features") for k in item)
            return None if has_text else key
    return None


def is_nested(item: Any, columns: Columns) -> bool:
    """Whether an item is a conversation, and not a turn."""
    if isinstance(item, dict):
        return _turns_key(item, columns) is not None
    return isinstance(item, _LISTS)


def as_row(turn: Any, columns: Columns) -> dict[str, Any]:
    """A turn as a row; a bare string is its text."""
    if isinstance(turn, dict):
        return turn
    if isinstance(turn, str):
        return {columns.text or "text": turn}
    if isinstance(turn, Mapping):
        return dict(turn)
    raise BieruError(
        f'a turn is {type(turn).__name__}. Give its text, or an object such as {{"text": "Hello"}}.'
    )


def flatten(conversation: Any, number: int, columns: Columns) -> list[dict[str, Any]]:
    """A row for each turn, with the conversation's own fields; its number is the default id."""
    outer = dict(conversation) if isinstance(conversation, dict) else {"turns": conversation}
    turns = outer.pop(_turns_key(outer, columns))
    rows = [dict(as_row(turn, columns)) for turn in turns]
    inner = {key for row in rows for key in row}
    shared: dict[str, Any] = {}
    if not any(columns.could_be(key, "dialogue") for key in (*outer, *inner)):
        ids = [value for key, value in outer.items() if simple(key) == "id"]
        shared["dialogue_id"] = ids[0] if ids else number
    for key, value in outer.items():
        per_turn = key not in inner and columns.could_be(key, *_OF_A_TURN)
        if per_turn and isinstance(value, _LISTS) and len(value) == len(rows):
            for row, own in zip(rows, value, strict=True):
                row[key] = own
        elif key in inner or per_turn:
            # What is said of a whole conversation must not pass for a turn's label or speaker.
            shared[f"{key} (conversation)"] = value
        else:
            shared[key] = value
    return [shared | row for row in rows]
