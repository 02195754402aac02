"""ClickHouse's answers as a table, as JSON Lines or as CSV. What people named stays text in each."""

import csv
import io
import json
import re
import unicodedata
from enum import StrEnum
from typing import Annotated, Any

import typer

from ..core.errors import UsageError
from ..core.text import printable

_NUMERIC = re.compile(r"(LowCardinality\(|Nullable\()*(U?Int|Float|Decimal)")
# A spreadsheet runs a cell that starts with one of these.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"

    @property
    def asked_of_clickhouse(self) -> str:
        return "JSONEachRow" if self is Format.JSON else "JSONCompactEachRowWithNamesAndTypes"


FormatOption = Annotated[Format, typer.Option("--format", help="json is one object a line.")]


def render(answer: bytes, output: Format) -> bytes:
    if output is Format.JSON or not answer:
        return answer
    try:
        names, types, *rows = (json.loads(line) for line in answer.splitlines())
        numeric = [bool(_NUMERIC.match(kind)) for kind in types]
    except (ValueError, TypeError):
        raise UsageError("give one query at a time, and choose its format with --format") from None
    return (_csv if output is Format.CSV else _table)(names, numeric, rows).encode()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _csv(names: list[str], _numeric: list[bool], rows: list[list[Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str) and value.startswith(_FORMULA):
            return f"'{value}"
        return "" if value is None else _text(value)

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in (names, *rows))
    return text.getvalue()


def _table(names: list[str], numeric: list[bool], rows: list[list[Any]]) -> str:
    lines = [[printable("NULL" if value is None else _text(value)) for value in row] for row in (names, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, right: bool) -> str:
        space = " " * (width - _width(cell))
        return space + cell if right else cell + space

    return "".join("  ".join(map(padded, line, widths, numeric)).rstrip() + "\n" for line in lines)


def _width(text: str) -> int:
    """The cells that the text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
