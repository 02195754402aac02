"""The console's Who view on 100 million rows over 30 days, against a scan of the raw table; and their size.

ClickHouse makes the rows itself, a day at a time: 2,315 flows in each minute, with heavy-tailed sizes. Each keeps its
names for an hour, and then has another job and another peer.
"""

import time

from bench.measuring import judge, scratch_books, show, timed
from tests.support.records import T0
from wanledger.console.books import Books, Span
from wanledger.console.who import Choice, who
from wanledger.store.engine import Request

DAYS, FLOWS, RUNS = 30, 2315, 5
START = T0 // 86400 * 86400 - DAYS * 86400
ROWS = f"""
INSERT INTO attribution
    (window_start, src_site, dst_site, user, program, workflow, job, source, host, role, proto, peer,
    port, bytes, packets, writer, batch, booked_at)
WITH
    intDiv(number, {FLOWS}) AS minute, number % {FLOWS} AS flow, cityHash64(flow, intDiv(minute, 60)) AS hourly,
    toUInt32(pow((cityHash64(flow) % 100000 + 1) / 100000, -1 / 0.7)) % 200 AS team,
    toInt64(20000 * pow((cityHash64(number) % 1000000 + 1) / 1000000, -1 / 1.3)) AS size
SELECT
    {START} + 60 * minute AS start, ['ny', 'chi', 'chi', 'ny'][flow % 4 + 1], ['chi', 'ny', 'chi', 'ny'][flow % 4 + 1],
    concat('user', team), concat('tool', team % 20), concat('flow', team, '-', flow % 3), toString(hourly % 1000000),
    ['socket', 'socket', 'nfs'][flow % 3 + 1], concat('ch', flow % 500), 'client', 'tcp',
    concat('10.1.', hourly % 20, '.', hourly % 251), 9000 + flow % 50, size, intDiv(size, 1500) + 1,
    concat('book-', minute % 12), minute + 1, toDateTime(start + 75)
FROM numbers({{first:UInt64}}, {1440 * FLOWS})
"""
SCAN = """
SELECT toStartOfInterval(window_start, INTERVAL 2 HOUR) AS step, user, workflow, sum(bytes) AS moved, sum(packets)
FROM attribution WHERE src_site = 'ny' AND dst_site = 'chi' GROUP BY ALL SETTINGS optimize_use_projections = 0
"""
SIZE = """
SELECT sum(bytes_on_disk) / sum(rows) AS size, sum(rows) AS n FROM system.parts WHERE table = 'attribution' AND active
"""


def main():
    with scratch_books() as books, books.pipeline() as pipeline:
        pipeline.prepare()
        database, end = pipeline.database, START + DAYS * 86400
        for day in range(DAYS):
            database.engine.run(Request(sql=ROWS, parameters={"first": day * 1440 * FLOWS}))
        while books.query("SELECT count() AS n FROM system.merges")[0]["n"]:
            time.sleep(2)
        asking, choice = Books(books.config, database, end), Choice(link="ny-chi", from_site="ny")
        for name, seconds in (("an hour", 3600), ("a day", 86400), ("the month", DAYS * 86400)):
            span = Span(end - seconds, end)
            ours = show(name, [1000 * timed(lambda: who(asking, choice, span, 10)) for _ in range(RUNS)], "ms", 0)  # noqa: B023
            judge(f"{name}, ms", ours, at_most=300)
        show("the books' extent, which each page asks for", [1000 * timed(asking.extent) for _ in range(RUNS)], "ms", 0)
        theirs = show(
            "a scan for the month", [1000 * timed(lambda: database.query(SCAN, "Null")) for _ in range(3)], "ms", 0
        )
        judge("times faster than the scan", theirs / ours, at_least=10)
        [total], [stored] = books.queries(f"SELECT sum(moved) AS n FROM ({SCAN})", SIZE)
        assert who(asking, choice, span, 10)["bytes"] == total["n"], "the view differs from the scan"
        judge(f"bytes a row in ClickHouse, of {stored['n']:,}", stored["size"], at_most=16)
