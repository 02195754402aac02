"""What the benchmarks share: the generated minute, timing, and the check of the books."""

import json
import re
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.support.books import Books
from wanledger.core.records import encode
from wanledger.lab.fleet import CONFIG, Fleet

HOSTS, FLOWS, RUNS = 10_000, 100, 3


def flooded(hosts, windows=1):
    """The fleet's lines in the flood, so that each Chicago host has two NFS requesters."""
    fleet = Fleet(hosts=hosts, flows=FLOWS, windows=windows, flood=range(windows), unwatched=range(0))
    return map(encode, fleet.records())


@cache
def lines_of(hosts=HOSTS, windows=1):
    return list(flooded(hosts, windows))


@contextmanager
def scratch_books(more=""):
    with tempfile.TemporaryDirectory() as folder:
        books = Books(Path(folder), CONFIG + more)
        try:
            yield books
        finally:
            for running in books._started:
                running.kill()


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def resident(pid, field="VmRSS"):
    """In MiB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def show(what, values, unit, digits=2):
    """Prints the median with the least and the most, and gives the median."""
    middle = statistics.median(values)
    spread = f" ({min(values):,.{digits}f} to {max(values):,.{digits}f})" if len(values) > 1 else ""
    print(f"  {what:<52} {middle:,.{digits}f} {unit}{spread}", flush=True)
    return middle


def judge(what, figure, *, at_most=None, at_least=None):
    met = figure <= at_most if at_least is None else figure >= at_least
    aim = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
    print(f"  {what:<52} {figure:,.2f}, for {aim}: {'met' if met else 'MISSED'}", flush=True)


def counted_bytes(lines):
    """Every host of the fleet has a sensor, so each byte is in exactly one client's flow."""
    flows = (flow for line in lines for flow in json.loads(line).get("flows", ()))
    return sum(flow["sent_bytes"] + flow["received_bytes"] for flow in flows if flow["role"] == "client")


def is_booked(books, total, windows=1):
    """Whether ClickHouse has all the bytes, and they equal the switch's in each window and direction."""
    [booked], [covered] = books.queries(
        "SELECT sum(bytes) AS n FROM attribution",
        "SELECT count() AS n FROM coverage WHERE attributed_bytes = switch_bytes",
    )
    return (booked["n"], covered["n"]) == (total, 2 * windows)
