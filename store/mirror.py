"""ClickHouse follows Iceberg, batch by batch.

A batch is inserted under a token that names it, and then a cursor is raised. If the process dies in between, the
batch is inserted again and ClickHouse knows the token.
"""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import UnavailableError
from .clickhouse import Database
from .engine import Request
from .schemas import Spec
from .view import Cursor, View, microseconds

_ROWS_AT_ONCE = 1_000_000


class Position(NamedTuple):
    """A ClickHouse table's UUID, and how far it has followed the Iceberg table with each UUID."""

    target: str
    cursors: dict[str, dict[str, int]]

    def cursor(self, view: View) -> Cursor:
        return self.cursors.get(view.uuid, {})


def position(database: Database, table: str) -> Position:
    rows = database.rows("cursors", table=table)
    if not rows:
        raise UnavailableError(f"ClickHouse has no table {table}: run `wanledger rebuild`")
    cursors: dict[str, dict[str, int]] = {}
    for _, source, writer, batch in rows:
        if writer:
            cursors.setdefault(source, {})[writer] = batch
    return Position(rows[0][0], cursors)


def follow(database: Database, spec: Spec, look: Callable[[Spec], View]) -> None:
    """Loads the batches that ClickHouse lacks."""
    at = position(database, spec.mirror)
    # After the position, so that a cursor ahead of the view cannot be another loader's progress.
    view = look(spec)
    done = dict(at.cursor(view))
    if set(at.cursors) - {view.uuid} or any(batch > view.batches.get(writer, 0) for writer, batch in done.items()):
        raise UnavailableError(f"ClickHouse's {spec.mirror} has rows that Iceberg has not: run `wanledger rebuild`")
    for through in _steps(view, done):
        rows = view.concat(list(view.since(done, through, spec.mirrored)), spec.mirrored).select(spec.mirrored)
        # Reading takes time, in which another loader or a rebuild may have done the work.
        if position(database, spec.mirror) != Position(at.target, {view.uuid: done} if done else {}):
            follow(database, spec, look)
            return
        for token, block in _blocks(rows, spec):
            _insert(database, spec.mirror, block, token)
        _raise_cursor(database, at.target, view, through)
        done |= through


def refill(database: Database, view: View, advance: Callable[[int], None]) -> None:
    """Fills a new table beside the old one and exchanges the two, so that queries never see half a table."""
    spec, copy = view.spec, f"{view.spec.mirror}_refill"
    database.do("drop_table", table=copy)
    database.do("create_like", table=spec.mirror, copy=copy)
    held: list[pa.Table] = []
    files = sorted(view.files(view.horizon), key=lambda file: file.first)
    for piece in view.pieces(files, spec.mirrored):
        held.append(piece)
        if sum(map(len, held)) >= _ROWS_AT_ONCE:
            _insert(database, copy, pa.concat_tables(held), uuid.uuid4().hex)
            held = []
        advance(len(piece))
    if held:
        _insert(database, copy, pa.concat_tables(held), uuid.uuid4().hex)
    # The old table's cursor too, so that a live loader does not start on a batch that the new table has.
    for table in (copy, spec.mirror):
        _raise_cursor(database, position(database, table).target, view, view.batches)
    database.do("exchange", table=spec.mirror, copy=copy)
    database.do("drop_table", table=copy)


def read_mirror(database: Database, spec: Spec, start: int, stop: int) -> pa.Table:
    """ClickHouse's rows in a range of time, in Iceberg's types."""
    answer = database.fetch("rows", "ArrowStream", table=spec.mirror, time=spec.time, start=start, stop=stop)
    rows = pa.ipc.open_stream(answer).read_all()
    columns = {name: rows[name] for name in spec.mirrored}
    if pa.types.is_integer(rows[spec.time].type):
        columns[spec.time] = rows[spec.time].cast(pa.int64()).cast(pa.timestamp("s", "UTC"))
    return pa.table(columns).cast(pa.schema(map(spec.schema.field, spec.mirrored)))


def delete_before(database: Database, view: View) -> None:
    """Deletes what is past the table's horizon."""
    where: dict[str, Any] = {"table": view.spec.mirror, "time": view.spec.time, "horizon": view.horizon}
    if database.rows("count_before", **where)[0][0]:
        database.do("delete_before", **where)


def _steps(view: View, done: Cursor) -> Iterator[Cursor]:
    """Cursors on the way to the view's batches, with a bounded number of rows and batches between them."""
    sizes: Counter[tuple[int, str]] = Counter()
    for rows in view.since(done, view.batches, []):
        counted = rows.group_by(["batch", "writer"]).aggregate([([], "count_all")]).to_pylist()
        sizes.update({(row["batch"], row["writer"]): row["count_all"] for row in counted})
    through, size = {}, 0
    for (batch, writer), count in sorted(sizes.items()):
        through[writer] = batch
        if (size := size + count + _ROWS_AT_ONCE // 200) >= _ROWS_AT_ONCE:
            yield through
            through, size = {}, 0
    if any(batch > done.get(writer, 0) for writer, batch in view.batches.items()):
        yield view.batches


def _blocks(rows: pa.Table, spec: Spec) -> Iterator[tuple[str, pa.Table]]:
    """The rows by writer, batch and partition, which is the unit that ClickHouse inserts whole or not at all."""
    months = microseconds(rows[spec.time]).astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
    keys = pa.table({"writer": rows["writer"], "batch": rows["batch"], "month": months, "row": np.arange(len(rows))})
    groups = keys.group_by(["writer", "batch", "month"]).aggregate([("row", "list")])
    for number, key in enumerate(groups.drop_columns("row_list").to_pylist()):
        block = rows if len(groups) == 1 else pc.take(rows, groups["row_list"][number].values)
        yield "{writer}/{batch}/{month}".format(**key), block


def _insert(database: Database, table: str, rows: pa.Table, token: str) -> None:
    # Names repeat, so as dictionaries they take a fraction of the memory on both sides.
    packed = (pc.dictionary_encode(column) if column.type == pa.string() else column for column in rows.columns)
    rows = pa.table([column.combine_chunks() for column in packed], rows.column_names)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    database.engine.run(Request(sql=table, rows=sink.getvalue().to_pybytes(), columns=rows.column_names, token=token))


def _raise_cursor(database: Database, target: str, view: View, cursor: Cursor) -> None:
    database.do("add_cursors", target=target, source=view.uuid, writers=list(cursor), batches=list(cursor.values()))
