"""One worker and two, on an hour's backlog of 200 hosts and then live. On two cores only the split counts."""

import json
import time

from bench.kafka import await_books, kafka_table, local_broker, publish
from bench.measuring import counted_bytes, judge, lines_of, scratch_books, show
from tests.support.books import KEYS
from tests.support.needs import eventually

HOSTS, WINDOWS, LIVE_WINDOWS = 200, 60, 12
SUMS = f"SELECT {', '.join(KEYS)}, sum(bytes) AS b FROM attribution GROUP BY ALL HAVING b != 0"
DIGEST = f"SELECT sum(cityHash64(*)) AS n FROM ({SUMS})"


def started(books, count):
    workers = [books.start("up").ready() for _ in range(count)]
    eventually(
        lambda: [len((up.events("assigned") or [{"book": ()}])[-1]["book"]) for up in workers], [12 // count] * count
    )
    return workers


def shares(workers):
    stored = [up.metric("wanledger_records_total", table="reports") for up in workers]
    return [count / sum(stored) for count in stored]


def main():
    lines, digests = lines_of(HOSTS, WINDOWS), set()
    with local_broker() as (address, _):
        for count in (1, 2):
            with scratch_books(kafka_table(address)) as books:
                workers, start = started(books, count), time.perf_counter()
                publish(books, lines)
                await_books(books, counted_bytes(lines), WINDOWS)
                show(f"the backlog with {count}, once", [time.perf_counter() - start], "s")
                digests.add(books.query(DIGEST)[0]["n"])
                split = shares(workers)
        assert len(digests) == 1, "one worker and two give different books"
        judge("the busier worker's share of the backlog", max(split), at_most=0.55)
        for count in (1, 2):
            live(address, count)


def live(address, count):
    reports = [json.loads(line) for line in lines_of(HOSTS) if b'"report"' in line[:20]]
    with scratch_books(kafka_table(address)) as books:
        books.configure('window = "3s"\n' + books.config_file.read_text())
        workers, first, total = started(books, count), time.time() // 3 * 3, 0
        for start in range(int(first), int(first) + 3 * LIVE_WINDOWS, 3):
            lines = [json.dumps(report | {"window_start": start, "window_seconds": 3}).encode() for report in reports]
            time.sleep(max(start + 3 - time.time(), 0))
            publish(books, lines)
            total += counted_bytes(lines)
        # With no logs, the services' payload is not booked to anyone but DupeDog.
        unlogged = "SELECT sum(measured_bytes - unclaimed_bytes) FROM service_check"
        booked = f"SELECT sum(bytes) + ({unlogged}) AS n FROM attribution"
        eventually(lambda: books.query(booked)[0]["n"], total)
        judge(f"live with {count}: the busier worker's share", max(shares(workers)), at_most=1 / count + 0.05)
