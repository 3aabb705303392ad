"""Prints rows as a table for people, or as JSON or CSV for programs."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from sealspan.text import csv_cell, json_printable, printable

if TYPE_CHECKING:
    from sealspan.lake.connection import Connection

Row = Sequence[Any]

TABLE_PAGE_ROWS = 2000
_encode_json = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def print_result(result: Connection, output_format: str, out: TextIO | None = None) -> int:
    """Print the rows of the query just executed, and return how many there were."""
    is_json = [str(column[1]) == "JSON" for column in result.description]

    def rows() -> Iterator[Row]:
        while chunk := result.fetchmany(TABLE_PAGE_ROWS):
            if output_format == "json" and any(is_json):
                yield from (
                    [_parsed(cell) if j else cell for cell, j in zip(row, is_json, strict=True)] for row in chunk
                )
            else:
                yield from chunk

    return print_rows([column[0] for column in result.description], rows(), output_format, out)


def print_rows(columns: Sequence[str], rows: Iterable[Row], output_format: str, out: TextIO | None = None) -> int:
    """Print in constant memory, and return how many rows there were."""
    write = {"table": _write_table, "json": _write_json, "csv": _write_csv}[output_format]
    return write(columns, iter(rows), out or sys.stdout)


def _write_table(columns: Sequence[str], rows: Iterator[Row], out: TextIO) -> int:
    from tabulate import tabulate

    count = 0
    while (page := list(islice(rows, TABLE_PAGE_ROWS))) or not count:
        cells = [[printable(_as_text(cell, for_people=True)) for cell in row] for row in page]
        numeric = [all(_is_number(cell) or cell is None for cell in column) for column in zip(*page, strict=True)]
        alignment = ["right" if is_numeric else "left" for is_numeric in numeric]
        table = tabulate(cells, list(map(printable, columns)), disable_numparse=True, colalign=alignment or None)
        out.write(("\n" if count else "") + table + "\n")
        if not page:
            out.write("(no rows)\n")
            break
        count += len(page)
    return count


def _write_json(columns: Sequence[str], rows: Iterator[Row], out: TextIO) -> int:
    names, count = _distinct(columns), 0
    for count, row in enumerate(rows, 1):
        encoded = _encode_json(dict(zip(names, row, strict=True))).decode()
        out.write(("[\n" if count == 1 else ",\n") + json_printable(encoded))
    out.write("\n]\n" if count else "[]\n")
    return count


def _write_csv(columns: Sequence[str], rows: Iterator[Row], out: TextIO) -> int:
    writer, count = csv.writer(out, lineterminator="\n"), 0
    writer.writerow(map(csv_cell, columns))
    for row in rows:
        writer.writerow([cell if cell is None or _is_number(cell) else csv_cell(_as_text(cell)) for cell in row])
        count += 1
    return count


def _as_text(cell: Any, *, for_people: bool = False) -> str:
    match cell:
        case None:
            return ""
        case str():
            return cell
        case datetime() if for_people:
            return cell.isoformat(" ", "milliseconds").replace("+00:00", "Z")
        case datetime():
            return cell.isoformat().replace("+00:00", "Z")
        case bytes():
            return cell.hex()
        case bool() | list() | tuple() | dict():
            return _encode_json(cell).decode()
        case _:
            return str(cell)


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float, Decimal)


def _parsed(json: str | None) -> Any:
    try:
        return json and msgspec.json.decode(json)
    except ValueError:  # DuckDB's JSON allows NaN and other things that JSON does not.
        return json


def _distinct(names: Sequence[str]) -> list[str]:
    """A join can give two columns one name, and an object would keep only one of them."""
    distinct: list[str] = []
    for name in names:
        candidate, copy = name, 0
        while candidate in distinct:
            copy += 1
            candidate = f"{name}_{copy}"
        distinct.append(candidate)
    return distinct
