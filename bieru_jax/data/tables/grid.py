"""From the cells of a CSV file or a sheet to named rows: titles, the header and empty rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from bieru_jax.data.tables.cells import located
from bieru_jax.data.tables.columns import OPTIONS, Columns, no_column
from bieru_jax.errors import BieruError

Notice = Callable[[str], None]
Cells = tuple[int, Sequence[Any]]  # a row's number, and its values
TITLE_ROWS = 50  # how far down a header is looked for


def _filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def find_header(rows: Sequence[Sequence[Any]], columns: Columns) -> int | None:
    """The first row that names a text or features column."""
    naming = [
        at
        for at, cells in enumerate(rows)
        if any(columns.could_be(str(cell)[:200], "text", "features") for cell in cells[:20_000])
    ]
    # A lone cell, such as "Transcript", is a title if a fuller header follows.
    return min(naming, key=lambda at: sum(map(_filled, rows[at])) < 2, default=None)


def column_names(header: Iterable[Any], columns: Columns, source: str) -> list[str]:
    """Distinct names, so that no column hides another. A blank name stays blank."""
    names: list[str] = []
    uses: dict[str, int] = {}
    for cell in header:
        name = base = "" if cell is None else str(cell).strip()
        if name in uses and columns.could_be(name, "features", *OPTIONS):
            raise BieruError(f"{source}: two columns are called {name!r}. Rename one.")
        while name and name in uses:
            uses[base] += 1
            name = f"{base} ({uses[base]})"
        uses[name] = 1
        names.append(name)
    return names


def named_rows(
    grid: Iterable[Cells], columns: Columns, source: str, notice: Notice, *, ragged: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows under the header. Only a `ragged` grid may leave out a row's last, empty cells."""
    rows = (row for row in grid if any(map(_filled, row[1])))
    opening = list(islice(rows, TITLE_ROWS))
    if not opening:
        return
    at = find_header([cells for _, cells in opening], columns)
    if at is None:
        fullest = max(([c for c in cells if _filled(c)] for _, cells in opening), key=len)
        with located(source):
            columns.find("text", fullest)  # has its own message for a name that the user gave
        raise no_column(source, "text", fullest)
    header_row, header = opening[at]
    if at:
        notice(f"{source}: the header is row {header_row}; the rows above it are taken as a title.")
    names = column_names(header, columns, source)
    width, all_named = len(names), all(names)
    repeated, short = [], []
    for number, cells in chain(opening[at + 1 :], rows):
        if cells == header and width > 1:
            repeated.append(number)
            continue
        if len(cells) == width and all_named:
            yield number, dict(zip(names, cells, strict=True))
            continue
        if not ragged and any(map(_filled, cells[width:])):
            raise BieruError(
                f"{source}, row {number}: it has {len(cells)} cells and the header has {width}. "
                "Put double quotes around any text or number that contains the separator."
            )
        if not ragged and any(names[len(cells) :]):
            short.append(number)
        row = dict.fromkeys(filter(None, names), None if ragged else "")
        for place, cell in enumerate(cells):
            if place < width and names[place]:
                row[names[place]] = cell
            elif _filled(cell):
                row[f"(column {place + 1})"] = cell
        yield number, row
    for numbers, what in (
        (repeated, "repeat the header and are skipped"),
        (short, "have fewer cells than the header; the last ones are taken as empty"),
    ):
        if numbers:
            notice(f"{source}: {len(numbers):,} row(s), from row {numbers[0]}, {what}.")
