"""`wanledger ingest` of the same minute, as a whole process into both stores, against a bare `json.loads` loop."""

import subprocess
import sys
import time

from bench.measuring import HOSTS, RUNS, counted_bytes, is_booked, judge, lines_of, scratch_books, show

LOOP = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
# A child's peak counts its parent's memory at the fork, so a small process stands between.
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"


def run(command):
    """Its seconds, and its peak resident GiB."""
    start = time.perf_counter()
    peak = subprocess.run([sys.executable, "-Sc", PEAK, *command], check=True, capture_output=True).stdout
    return time.perf_counter() - start, int(peak) / 2**20


def measure(hosts=HOSTS):
    """For each run: our seconds, our memory, the loop's seconds, and Iceberg's bytes for reports and attribution."""
    total, runs = counted_bytes(lines_of(hosts)), []
    for _ in range(RUNS):
        with scratch_books() as books:
            file = books.file(lines_of(hosts))
            seconds, memory = run(books.command("ingest", file))
            assert is_booked(books, total), "the books are wrong"
            sizes = [
                sum(p.stat().st_size for p in books.data.glob(f"iceberg/*/{name}/data/*"))
                for name in ("reports", "attribution")
            ]
            rows = books.query("SELECT count() AS n FROM attribution")[0]["n"]
            runs.append(
                (seconds, memory, run([sys.executable, "-Sc", LOOP, file])[0], sizes[0] / hosts / 100, sizes[1] / rows)
            )
    return zip(*runs, strict=True)


def main():
    ours, memory, theirs, reports, attribution = measure()
    judge("times the loop", show("wanledger", ours, "s") / show("json.loads", theirs, "s"), at_most=6)
    judge("peak GiB", show("peak resident", memory, "GiB"), at_most=1.5)
    show("Iceberg's reports", reports, "bytes a flow", 1)
    show("Iceberg's attribution", attribution, "bytes a row", 1)
