"""The same turns as each program would export them, for timing the readers."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from bieru_jax.data.tables import write_table

BEGINNING, SECONDS_APART = datetime(2026, 1, 13, tzinfo=UTC), 3


class Turn(NamedTuple):
    number: int
    speaker: str
    text: str

    @property
    def seconds(self) -> int:
        return SECONDS_APART * self.number

    @property
    def time(self) -> datetime:
        return BEGINNING + timedelta(seconds=self.seconds)

    def cue(self, point: str) -> str:
        start = f"{self.seconds // 3600:02}:{self.time:%M:%S}{point}"
        return f"{start}000 --> {start}900"


def turns_of(texts: list[str]) -> list[Turn]:
    return [Turn(i, ("Ann", "Bob")[i % 2], text) for i, text in enumerate(texts)]


def _telegram(turns: list[Turn]) -> Any:
    messages = [
        {"id": t.number, "date": t.time.isoformat(), "from_id": t.speaker, "text": t.text}
        for t in turns
    ]
    return {"id": 1, "name": "chat", "messages": messages}


def _discord(turns: list[Turn]) -> Any:
    messages = [
        {"timestamp": t.time.isoformat(), "author": {"name": t.speaker}, "content": t.text}
        for t in turns
    ]
    return {"channel": {"id": "1"}, "messages": messages}


def _messenger(turns: list[Turn]) -> Any:
    messages = [
        {"sender_name": t.speaker, "timestamp_ms": 1000 * t.time.timestamp(), "content": t.text}
        for t in reversed(turns)
    ]
    return {"participants": [], "title": "chat", "messages": messages}


def _whisper(turns: list[Turn]) -> Any:
    return {"segments": [{"start": t.seconds, "speaker": t.speaker, "text": t.text} for t in turns]}


def _transcribe(turns: list[Turn]) -> Any:
    segments = [
        {"start_time": str(t.seconds), "speaker_label": t.speaker, "transcript": t.text}
        for t in turns
    ]
    return {"results": {"transcripts": [], "audio_segments": segments}}


def _call_analytics(turns: list[Turn]) -> Any:
    segments = [
        {"BeginOffsetMillis": 1000 * t.seconds, "ParticipantRole": t.speaker, "Content": t.text}
        for t in turns
    ]
    return {"Transcript": segments}


def _openai(turns: list[Turn]) -> Any:
    roles = "user", "assistant"
    return {"messages": [{"role": roles[t.number % 2], "content": t.text} for t in turns]}


def _sharegpt(turns: list[Turn]) -> Any:
    roles = "human", "gpt"
    return [{"conversations": [{"from": roles[t.number % 2], "value": t.text} for t in turns]}]


_JSON: dict[str, Callable[[list[Turn]], Any]] = {
    "Telegram": _telegram,
    "Discord": _discord,
    "Messenger": _messenger,
    "Whisper": _whisper,
    "Amazon Transcribe": _transcribe,
    "Call Analytics": _call_analytics,
    "OpenAI messages": _openai,
    "ShareGPT": _sharegpt,
}
# Each format's file name, its opening, and a turn's lines.
_TEXT: dict[str, tuple[str, str, Callable[[Turn], str]]] = {
    "Typed transcript": ("typed.txt", "", lambda t: f"{t.speaker}: {t.text}"),
    "WhatsApp": ("chat.txt", "", lambda t: f"{t.time:%d/%m/%Y, %H:%M} - {t.speaker}: {t.text}"),
    "WebVTT": ("a.vtt", "WEBVTT\n\n", lambda t: f"{t.cue('.')}\n<v {t.speaker}>{t.text}</v>\n"),
    "SRT": ("a.srt", "", lambda t: f"{t.number + 1}\n{t.cue(',')}\n{t.speaker}: {t.text}\n"),
}


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _slack(folder: Path, turns: list[Turn]) -> Path:
    _write(folder / "channels.json", "[]")
    for day, posts in groupby(turns, lambda t: t.time.date()):
        messages = [
            {"ts": str(t.time.timestamp()), "user": t.speaker, "text": t.text} for t in posts
        ]
        _write(folder / "general" / f"{day}.json", json.dumps(messages))
    return folder


def _typed_files(folder: Path, turns: list[Turn]) -> Path:
    for number, some in groupby(turns, lambda t: t.number // 10):
        _write(folder / f"{number}.txt", "".join(f"{t.speaker}: {t.text}\n" for t in some))
    return folder


def write_all(folder: Path, turns: list[Turn]) -> Iterator[tuple[str, Path]]:
    """Each format's name, and the file or folder that now holds the turns in it."""
    folder.mkdir()
    rows = [{"dialogue_id": t.number // 10, "speaker": t.speaker, "text": t.text} for t in turns]
    tables = {"CSV": "csv", "JSON lines": "jsonl", "Parquet": "parquet", "Excel": "xlsx"}
    for name, suffix in tables.items():
        write_table(folder / f"table.{suffix}", rows)
        yield name, folder / f"table.{suffix}"
    for name, (file, opening, lines) in _TEXT.items():
        yield name, _write(folder / file, opening + "".join(f"{lines(t)}\n" for t in turns))
    for name, document in _JSON.items():
        yield name, _write(folder / f"{name}.json", json.dumps(document(turns)))
    yield "Slack", _slack(folder / "slack", turns)
    yield "Transcripts of ten turns, in a folder", _typed_files(folder / "typed", turns)
